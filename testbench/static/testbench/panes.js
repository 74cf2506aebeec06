// Navigation within one or two panes. The address is the left pane's URL, with the right one's as `beside`.

import { UNREACHABLE, createElement, elementOf, on, pause, replace, request, root, storage, toast, whenShown } from "./page.js";

// How often something that sends no event is looked at again.
const POLL_MS = 20;

const panelPaths = [...root.querySelectorAll(".panel-links a")].map((link) => link.pathname);
// By pane: the URL that it shows, and its newest load that has not ended.
const urls = [];
const pendingLoads = [];

export const slots = () => [...root.children];
export const indexOf = (element) => slots().indexOf(element.closest(".slot"));

/** Ends a storage key, so that two panes on one tab do not share what is typed. */
export function keySuffixOf(element) {
  const [leftTab, rightTab] = slots().map((slot) => slot.querySelector(".strip")?.dataset.tab);
  return indexOf(element) === 1 && leftTab === rightTab ? " beside" : "";
}

/** Returns a panel's path and query. Returns null for any other page, which must not get into a pane. */
function panelUrl(text) {
  const url = URL.parse(text, location.href);
  const isPanel = url?.origin === location.origin && panelPaths.includes(url.pathname.replace(/\/$/, ""));
  if (!text || !isPanel) return null;
  if (url.searchParams.has("beside")) url.searchParams.delete("beside");
  return url.pathname + url.search;
}

/** Records what a pane shows, so that a link to its tab or its panel comes back to it. */
function rememberUrl(index, url) {
  const slot = slots()[index];
  urls[index] = url;
  storage.set(`resume tab ${slot.querySelector(".strip").dataset.tab}`, url);
  storage.set(`resume ${slot.querySelector(".panel").dataset.resumes}`, url);
  document.title = `${root.querySelector(".panel").dataset.title} · Test Bench · Toolwharf`;
}

const rememberedUrl = (link) => storage.get(`resume ${link.dataset.resume}`);

function writeAddress(addsToHistory) {
  const [left, right] = urls;
  let address = left;
  if (right) {
    const separator = left.includes("?") ? "&" : "?";
    address += `${separator}beside=${encodeURIComponent(right)}`;
  }
  if (address === location.pathname + location.search) return;
  if (addsToHistory) history.pushState(null, "", address);
  else history.replaceState(null, "", address);
}

/** Replaces only the part, if both have it, so that the rest keeps its scroll, focus and typing. */
function replacePart(slot, fresh, part) {
  const oldPart = part && slot.querySelector(part);
  const freshPart = part && fresh.querySelector(part);
  if (oldPart && freshPart) replace(oldPart, freshPart);
  else replace(slot, fresh);
}

/** Loads a URL into a pane. Returns false if it failed, or if a newer load took its place. */
async function load(index, url = urls[index], { part, addsToHistory = false } = {}) {
  const thisLoad = { url };
  pendingLoads[index] = thisLoad;
  slots()[index].ariaBusy = true;
  const response = await request(url);
  const fresh = await elementOf(response);
  // The response to a form needs the form's place to land in.
  while (slots()[index]?.querySelector("form.htmx-request")) await pause(POLL_MS);
  const slot = slots()[index];
  if (pendingLoads[index] !== thisLoad || !slot) return false;
  slot.ariaBusy = null;
  pendingLoads[index] = null;
  if (!fresh) {
    toast(UNREACHABLE);
    return false;
  }
  const hadFocus = slot.contains(document.activeElement);
  replacePart(slot, fresh, response.redirected ? null : part);
  if (hadFocus && document.activeElement === document.body) {
    slots()[index].querySelector(".panel-links [aria-current]").focus();
  }
  rememberUrl(index, panelUrl(response.url));
  writeAddress(addsToHistory);
  return true;
}

/** Draws a pane or a part of it again, without undoing a load that is under way. */
export function reload(index, part) {
  const pending = pendingLoads[index];
  return pending ? load(index, pending.url) : load(index, urls[index], { part });
}

const go = (element, url, part) => load(indexOf(element), url, { part, addsToHistory: true });

function addSlot() {
  root.append(createElement("div", { className: "slot" }));
}

function followAddress() {
  const beside = new URLSearchParams(location.search).get("beside");
  const wanted = [location.href, beside].map(panelUrl).filter(Boolean);
  if (wanted.length < slots().length) root.lastElementChild.remove();
  if (wanted.length > slots().length) addSlot();
  const shown = urls.splice(0, 2, ...wanted);
  wanted.forEach((url, index) => {
    if (url !== shown[index]) load(index);
  });
}

function urlOf(form) {
  const url = new URL(form.getAttribute("action"), location.href);
  for (const [name, value] of new FormData(form)) {
    if (value) url.searchParams.append(name, value);
  }
  return url.pathname + url.search;
}

on("click", ".slot a[href]", async (link, event) => {
  const url = panelUrl(link.href);
  if (!url || link.target || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const resumedUrl = link.dataset.resume && !link.ariaCurrent ? rememberedUrl(link) : null;
  const list = link.closest(".entries");
  const hasLoaded = await go(link, resumedUrl || url, link.dataset.part);
  if (!hasLoaded || !list) return;
  list.querySelector("[aria-current]")?.removeAttribute("aria-current");
  link.ariaCurrent = true;
});

on("change", "select[data-go]", async (select) => {
  const index = indexOf(select);
  const query = select.form?.querySelector("[name=query]")?.value;
  const url = new URL(select.value, location.href);
  if (query) url.searchParams.set("query", query);
  await go(select, url.pathname + url.search, ".panel");
  slots()[index].querySelector("select[data-go]")?.focus();
});

on("submit", ".slot form[action]", (form, event) => {
  event.preventDefault();
  go(form, urlOf(form), form.dataset.part);
});

on("input", "form[data-as-you-type]", (form, { target }) => {
  if (target.name) load(indexOf(form), urlOf(form), { part: form.dataset.part });
});

on("change", "form[data-compares]", (form) => {
  form.querySelector("[type=submit]").disabled = form.querySelectorAll(":checked").length !== 2;
});

// The server sends this event to have a pane load a URL, or itself again.
on("bench:go", ".slot", async (slot, { detail }) => {
  const index = indexOf(slot);
  if (detail.url) await go(slot, detail.url);
  else await reload(index);
  const otherIndex = 1 - index;
  if (slots().length > 1) reload(otherIndex, ".strip");
  if (detail.news) toast(detail.news);
});

on("click", "[data-split]", () => {
  const otherTab = root.querySelector(".tab a:not([aria-current])");
  let url = urls[0];
  if (otherTab) url = rememberedUrl(otherTab) ?? panelUrl(otherTab.href);
  addSlot();
  load(1, url, { addsToHistory: true });
});

on("click", "[data-unsplit]", (button) => {
  const index = indexOf(button);
  slots()[index].remove();
  urls.splice(index, 1);
  pendingLoads.length = 0;
  if (urls[0]) writeAddress(true);
});

on("keydown", ".chooser", (chooser, event) => {
  if (event.key !== "ArrowDown" && event.key !== "ArrowUp") return;
  const stops = [...chooser.querySelectorAll("[type=search], .entries a")];
  const position = stops.indexOf(event.target);
  if (position < 0) return;
  event.preventDefault();
  const step = event.key === "ArrowDown" ? 1 : -1;
  stops[position + step]?.focus();
});

// Arrow keys move within a list, so Tab may leave it.
on("keydown", ".chooser > .entries", (list, event) => {
  const controls = ".subject :is(button, textarea, select, input:not([type=hidden]))";
  const firstControl = list.closest(".browser").querySelector(controls);
  if (event.key !== "Tab" || event.shiftKey || !firstControl) return;
  event.preventDefault();
  firstControl.focus();
});

on("htmx:afterRequest", "[name=filter]", (filter, { detail }) => {
  filter.dataset.listed = detail.requestConfig.parameters.filter;
});

const listMatches = (filter) => (filter.dataset.listed ?? filter.defaultValue) === filter.value;

// Enter opens the first entry, once the list has caught up with what was typed.
on("keydown", "[name=filter]", async (filter, { key, ctrlKey, metaKey }) => {
  if (key !== "Enter" || ctrlKey || metaKey) return;
  while (filter.isConnected && !listMatches(filter)) await pause(POLL_MS);
  filter.parentElement.querySelector(".entries a")?.click();
});

// Keeps the current tab in view when the strip of tabs changes its size.
const stripObserver = new ResizeObserver((entries) => {
  for (const { target: strip } of entries) {
    if (strip.isConnected) strip.querySelector("[aria-current]")?.parentElement.scrollIntoView({ block: "nearest" });
    else stripObserver.unobserve(strip);
  }
});
whenShown(".strip nav", (strip) => stripObserver.observe(strip));

addEventListener("popstate", followAddress);
rememberUrl(0, panelUrl(location.href));
followAddress();
root.querySelector(".entries [aria-current]")?.scrollIntoView({ block: "nearest" });
