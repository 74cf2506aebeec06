// What the bench's scripts share: requests, storage, and behaviour for elements as they appear.

export const root = document.querySelector(".panes");

export const UNREACHABLE = "The portal does not answer. What you typed is kept.";

const TOAST_MS = 4000;
const HEADERS = { "HX-Request": "true", "X-CSRFToken": root.dataset.csrf };

const behaviours = [];

/** Calls the function once for each element that matches, now or later. */
export function whenShown(selector, handle) {
  behaviours.push({ selector, handle, seen: new WeakSet() });
}

function activate(element) {
  for (const { selector, handle, seen } of behaviours) {
    const candidates = [element, ...element.querySelectorAll(selector)];
    for (const match of candidates.filter((each) => each.matches(selector) && !seen.has(each))) {
      seen.add(match);
      handle(match);
    }
  }
}

/** Handles an event within any element that matches, now or later. */
export function on(type, selector, handle) {
  document.addEventListener(type, (event) => {
    const element = event.target.closest?.(selector);
    if (element) handle(element, event);
  });
}

export function createElement(tag, properties) {
  return Object.assign(document.createElement(tag), properties);
}

export function replace(old, fresh) {
  old.replaceWith(fresh);
  htmx.process(fresh);
  activate(fresh);
}

/** Sends a request to the portal. Returns null if there was no usable response. */
export async function request(url, options = {}) {
  const response = await fetch(url, { headers: HEADERS, ...options }).catch(() => null);
  if (response?.headers.has("HX-Refresh")) {
    location.reload();
    return null;
  }
  return response?.ok ? response : null;
}

/** Parses a response as HTML. Returns its first element, or null if it has none. */
export async function elementOf(response) {
  if (!response) return null;
  const template = document.createElement("template");
  template.innerHTML = await response.text().catch(() => "");
  return template.content.firstElementChild;
}

/** Parses a response as JSON. Returns null if that fails. */
export async function jsonOf(response) {
  return response ? response.json().catch(() => null) : null;
}

export const fieldsOf = (form) => new URLSearchParams(new FormData(form));

export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

const storageKey = (key) => `bench ${root.dataset.user} ${key}`;

/** Storage that lasts as long as the browser's tab, and is each user's own. */
export const storage = {
  get: (key) => sessionStorage.getItem(storageKey(key)),
  remove: (key) => sessionStorage.removeItem(storageKey(key)),
  set(key, value) {
    try {
      sessionStorage.setItem(storageKey(key), value);
    } catch {
      this.remove(key);
      toast("The browser has no room to keep this through a reload.");
    }
  },
};

let toastTimer;

export function toast(text) {
  const element = document.querySelector(".toast");
  element.textContent = text;
  element.hidden = false;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (element.hidden = true), TOAST_MS);
}

// The Swedish locale writes dates as ISO 8601 does.
export const localTime = (stamp) => new Date(stamp).toLocaleString("sv");

function showResponseError(xhr) {
  const isProblemDocument = xhr.getResponseHeader("Content-Type")?.includes("problem+json");
  if (isProblemDocument) toast(JSON.parse(xhr.responseText).detail);
  else toast(`The portal answered HTTP ${xhr.status}. Reload the page.`);
}

export function start() {
  document.addEventListener("htmx:configRequest", ({ detail }) => Object.assign(detail.headers, HEADERS));
  document.addEventListener("htmx:beforeSwap", ({ detail }) => {
    // A refusal says where it is to be shown.
    if (detail.xhr.getResponseHeader("HX-Retarget")) {
      detail.shouldSwap = true;
      detail.isError = false;
    }
  });
  document.addEventListener("htmx:sendError", () => toast(UNREACHABLE));
  document.addEventListener("htmx:responseError", ({ detail }) => showResponseError(detail.xhr));
  whenShown("time[datetime]", (time) => (time.textContent = localTime(time.dateTime)));
  htmx.onLoad(activate);
  activate(document.body);
}
