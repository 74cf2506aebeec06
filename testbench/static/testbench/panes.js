// Moving about. The address is the left pane's URL, with the right one's as `beside`.

import { UNREACHABLE, elementOf, memory, on, pause, replace, request, root, toast, whenShown } from "./page.js";

const panelPaths = [...root.querySelectorAll(".panel-links a")].map((link) => link.pathname);
const urls = [];
const latest = [];

export const slots = () => [...root.children];
export const indexOf = (element) => slots().indexOf(element.closest(".slot"));

/** Ends a key of the memory, so that two panes on one tab do not share what is typed. */
export function sideOf(element) {
  const [left, right] = slots().map((slot) => slot.querySelector(".strip")?.dataset.tab);
  return indexOf(element) === 1 && left === right ? " beside" : "";
}

/** Null for anything but a panel, so that a link cannot put another page into a pane. */
function panelUrl(text) {
  const url = URL.parse(text, location.href);
  const isPanel = url?.origin === location.origin && panelPaths.includes(url.pathname.replace(/\/$/, ""));
  if (!text || !isPanel) return null;
  if (url.searchParams.has("beside")) url.searchParams.delete("beside");
  return url.pathname + url.search;
}

function note(index, url) {
  const slot = slots()[index];
  urls[index] = url;
  memory.set(`resume tab ${slot.querySelector(".strip").dataset.tab}`, url);
  memory.set(`resume ${slot.querySelector(".panel").dataset.resumes}`, url);
  document.title = `${root.querySelector(".panel").dataset.title} · Test Bench · Toolwharf`;
}

function writeAddress(how) {
  const [left, right] = urls;
  const address = right ? `${left}${left.includes("?") ? "&" : "?"}beside=${encodeURIComponent(right)}` : left;
  if (address !== location.pathname + location.search) history[how](null, "", address);
}

/** Replaces only the part, if one is named, so that the rest keeps its scroll, focus and typing. */
export async function load(index, url = urls[index], { part, how = "replaceState" } = {}) {
  const ticket = (latest[index] = { url });
  slots()[index].ariaBusy = true;
  const response = await request(url);
  const fresh = await elementOf(response);
  // The answer to a form needs the form's place to land in.
  while (slots()[index]?.querySelector("form.htmx-request")) await pause(20);
  const slot = slots()[index];
  if (latest[index] !== ticket || !slot) return;
  slot.ariaBusy = null;
  latest[index] = null;
  if (!fresh) return toast(UNREACHABLE);
  const hadFocus = slot.contains(document.activeElement);
  const pair = [slot, fresh].map((each) => (part && !response.redirected ? each.querySelector(part) : null));
  replace(...(pair.every(Boolean) ? pair : [slot, fresh]));
  if (hadFocus && document.activeElement === document.body) {
    slots()[index].querySelector(".panel-links [aria-current]").focus();
  }
  note(index, panelUrl(response.url));
  writeAddress(how);
  return true;
}

/** Draws a pane again, without undoing a move that is under way. */
export const reload = (index, part) => load(index, latest[index]?.url, { part: latest[index] ? null : part });

const go = (element, url, part) => load(indexOf(element), url, { part, how: "pushState" });

function addSlot() {
  root.append(Object.assign(document.createElement("div"), { className: "slot" }));
}

function followAddress() {
  const wanted = [location.href, new URLSearchParams(location.search).get("beside")].map(panelUrl).filter(Boolean);
  if (wanted.length < slots().length) root.lastElementChild.remove();
  if (wanted.length > slots().length) addSlot();
  const shown = urls.splice(0, 2, ...wanted);
  wanted.forEach((url, index) => url !== shown[index] && load(index));
}

function urlOf(form) {
  const url = new URL(form.getAttribute("action"), location.href);
  for (const [name, value] of new FormData(form)) if (value) url.searchParams.append(name, value);
  return url.pathname + url.search;
}

on("click", ".slot a[href]", async (link, event) => {
  const url = panelUrl(link.href);
  if (!url || link.target || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const resumed = link.dataset.resume && !link.ariaCurrent && memory.get(`resume ${link.dataset.resume}`);
  const list = link.closest(".entries");
  if (!(await go(link, resumed || url, link.dataset.part)) || !list) return;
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

on("bench:go", ".slot", async (slot, { detail: { url, news } }) => {
  const index = indexOf(slot);
  await (url ? go(slot, url) : reload(index));
  if (slots().length > 1) reload(1 - index, ".strip");
  if (news) toast(news);
});

on("click", "[data-split]", () => {
  const other = root.querySelector(".tab a:not([aria-current])");
  addSlot();
  load(1, other ? (memory.get(`resume ${other.dataset.resume}`) ?? panelUrl(other.href)) : urls[0], { how: "pushState" });
});

on("click", "[data-unsplit]", (button) => {
  const index = indexOf(button);
  slots()[index].remove();
  urls.splice(index, 1);
  latest.length = 0;
  if (urls[0]) writeAddress("pushState");
});

on("keydown", ".chooser", (chooser, event) => {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  const stops = [...chooser.querySelectorAll("[type=search], .entries a")];
  const place = stops.indexOf(event.target);
  if (!step || place < 0) return;
  event.preventDefault();
  stops[place + step]?.focus();
});

// Arrow keys move within a list, so Tab may leave it.
on("keydown", ".chooser > .entries", (list, event) => {
  const first = list.closest(".browser").querySelector(".subject :is(button, textarea, select, input:not([type=hidden]))");
  if (event.key !== "Tab" || event.shiftKey || !first) return;
  event.preventDefault();
  first.focus();
});

on("htmx:afterRequest", "[name=filter]", (filter, { detail }) => {
  filter.dataset.listed = detail.requestConfig.parameters.filter;
});

on("keydown", "[name=filter]", async (filter, { key, ctrlKey, metaKey }) => {
  if (key !== "Enter" || ctrlKey || metaKey) return;
  while (filter.isConnected && (filter.dataset.listed ?? filter.defaultValue) !== filter.value) await pause(20);
  filter.parentElement.querySelector(".entries a")?.click();
});

const showCurrentTab = (strip) => strip.querySelector("[aria-current]")?.parentElement.scrollIntoView({ block: "nearest" });
const strips = new ResizeObserver((entries) => entries.forEach(({ target }) => (target.isConnected ? showCurrentTab(target) : strips.unobserve(target))));
whenShown(".strip nav", (strip) => strips.observe(strip));

addEventListener("popstate", followAddress);
note(0, panelUrl(location.href));
followAddress();
root.querySelector(".entries [aria-current]")?.scrollIntoView({ block: "nearest" });
