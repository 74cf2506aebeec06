// What the bench's scripts share: requests, storage, and behaviour for elements as they appear.

export const root = document.querySelector(".panes");

const behaviours = [];
const headers = { "HX-Request": "true", "X-CSRFToken": root.dataset.csrf };

export const UNREACHABLE = "The portal does not answer. What you typed is kept.";

/** Runs once for each element that matches, now or later. */
export function whenShown(selector, behave) {
  behaviours.push({ selector, behave, seen: new WeakSet() });
}

function activate(element) {
  for (const { selector, behave, seen } of behaviours) {
    const matches = [element, ...element.querySelectorAll(selector)].filter((each) => each.matches(selector));
    for (const match of matches.filter((each) => !seen.has(each))) {
      seen.add(match);
      behave(match);
    }
  }
}

export function on(type, selector, handle) {
  document.addEventListener(type, (event) => {
    const element = event.target.closest?.(selector);
    if (element) handle(element, event);
  });
}

export function replace(old, fresh) {
  old.replaceWith(fresh);
  htmx.process(fresh);
  activate(fresh);
}

/** Null if there was no usable answer. */
export async function request(url, options = {}) {
  const response = await fetch(url, { headers, ...options }).catch(() => null);
  if (response?.headers.has("HX-Refresh")) location.reload();
  return response?.ok && !response.headers.has("HX-Refresh") ? response : null;
}

export async function elementOf(response) {
  const template = document.createElement("template");
  template.innerHTML = (await response?.text().catch(() => "")) ?? "";
  return template.content.firstElementChild;
}

export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/** Lasts as long as the browser's tab, and is each user's own. */
export const memory = {
  get: (key) => sessionStorage.getItem(`bench ${root.dataset.user} ${key}`),
  forget: (key) => sessionStorage.removeItem(`bench ${root.dataset.user} ${key}`),
  set(key, value) {
    try {
      sessionStorage.setItem(`bench ${root.dataset.user} ${key}`, value);
    } catch {
      this.forget(key);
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
  toastTimer = setTimeout(() => (element.hidden = true), 4000);
}

export const localTime = (stamp) => new Date(stamp).toLocaleString("sv");

export function start() {
  document.addEventListener("htmx:configRequest", ({ detail }) => Object.assign(detail.headers, headers));
  document.addEventListener("htmx:beforeSwap", ({ detail }) => {
    // A refusal says where it is to be shown.
    if (detail.xhr.getResponseHeader("HX-Retarget")) Object.assign(detail, { shouldSwap: true, isError: false });
  });
  document.addEventListener("htmx:sendError", () => toast(UNREACHABLE));
  document.addEventListener("htmx:responseError", ({ detail: { xhr } }) => {
    const isProblem = xhr.getResponseHeader("Content-Type")?.includes("problem+json");
    toast(isProblem ? JSON.parse(xhr.responseText).detail : `The portal answered HTTP ${xhr.status}. Reload the page.`);
  });
  whenShown("time[datetime]", (time) => (time.textContent = localTime(time.dateTime)));
  htmx.onLoad(activate);
  activate(document.body);
}
