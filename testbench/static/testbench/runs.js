// Sending a form, showing what the server refuses in it, and watching the run that follows.

import { createElement, elementOf, on, pause, replace, request, root, storage, whenShown } from "./page.js";
import { indexOf, keySuffixOf, reload } from "./panes.js";

// The server holds each request until the run changes, so this only limits the rate of redrawing.
const REDRAW_MS = 50;
const RETRY_MS = 2000;

// By panel. The portal itself keeps only so many runs.
const MAX_REMEMBERED = 30;

const resultKey = (outcome) => `runs ${outcome.dataset.remembers}${keySuffixOf(outcome)}`;
/** A panel's runs, newest first. Each has its URL, the subject of the form that started it, and whether it has ended. */
const rememberedRuns = (outcome) => JSON.parse(storage.get(resultKey(outcome)) ?? "[]");

function remember(outcome, run) {
  let runs = rememberedRuns(outcome);
  let entry = runs.find(({ url }) => url === run.dataset.run);
  if (!entry) {
    entry = { url: run.dataset.run, subject: outcome.dataset.subject };
    runs = [entry, ...runs.filter(({ subject, hasEnded }) => subject !== entry.subject || !hasEnded)];
  }
  entry.hasEnded = run.dataset.phase === "ended";
  storage.set(resultKey(outcome), JSON.stringify(runs.slice(0, MAX_REMEMBERED)));
  if (entry.subject !== outcome.dataset.subject && !run.querySelector(".elsewhere")) {
    run.prepend(createElement("p", { className: "elsewhere muted", textContent: "Started from another form:" }));
  }
}

async function watch(run) {
  while (run.isConnected && run.dataset.phase !== "ended") {
    const response = await request(`${run.dataset.run}?seen=${run.dataset.version}`);
    const fresh = await elementOf(response);
    if (fresh && run.isConnected) update(run, fresh);
    await pause(fresh ? REDRAW_MS : RETRY_MS);
  }
}

function update(run, fresh) {
  if (fresh.dataset.phase !== run.dataset.phase) {
    replace(run, fresh);
  } else if (fresh.dataset.version !== run.dataset.version) {
    // Only this part, so that a half-typed answer and the Cancel button stay as they are.
    replace(run.querySelector(".live"), fresh.querySelector(".live"));
    run.dataset.version = fresh.dataset.version;
  }
}

whenShown(".run", (run) => {
  const outcome = run.parentElement;
  // A new run takes the place of those that have ended. One that has not can still be cancelled.
  if (outcome.matches(".outcome") && run === outcome.firstElementChild) {
    for (const earlier of outcome.querySelectorAll(".run ~ :is(.empty, [data-phase=ended])")) earlier.remove();
  }
  if (outcome.dataset.remembers) remember(outcome, run);
  run.querySelector(".question .control > :not([type=hidden])")?.focus();
  watch(run);
});

// Shows again this form's last result, and each call of the panel that can still be cancelled.
whenShown("[data-remembers]", async (outcome) => {
  const isOwn = (entry) => entry.subject === outcome.dataset.subject;
  const wanted = rememberedRuns(outcome).filter((entry) => isOwn(entry) || !entry.hasEnded);
  const runs = await Promise.all(wanted.map(async ({ url }) => elementOf(await request(url))));
  if (!outcome.isConnected) return;
  const hasNewRun = outcome.querySelector(".run") !== null;
  runs.forEach((run, index) => {
    if (!run?.matches(".run")) return;
    if (run.dataset.phase === "ended" && (hasNewRun || !isOwn(wanted[index]))) {
      remember(outcome, run);
      return;
    }
    // After the others, since a run that comes first takes the place of those that have ended.
    outcome.querySelector(":scope > .empty")?.remove();
    replace(outcome.appendChild(createElement("div")), run);
  });
});

whenShown("[data-panel=suites] .run[data-is-news]", async (run) => {
  for (const part of [".recent", ".entries"]) {
    if (run.isConnected) await reload(indexOf(run), part);
  }
});

whenShown("[data-panel=history] .run[data-phase=ended]", (replay) => reload(indexOf(replay), ".calls"));

// In a narrow pane the result is below the form.
on("htmx:afterSettle", ".outcome", (outcome, { target }) => {
  if (target === outcome) outcome.firstElementChild?.scrollIntoView({ block: "nearest" });
});

function clearVerdict(form) {
  form.nextElementSibling?.replaceChildren();
  for (const mark of form.querySelectorAll(".fault:not(.draft-mark *)")) mark.remove();
}

on("htmx:beforeRequest", "form[data-runs]", clearVerdict);
on("input", "form[data-runs]", (form) => form.parentElement.querySelector(":scope > .verdict > [role=alert]")?.remove());
on("click", "[data-dismiss]", (button) => clearVerdict(button.closest(".verdict").previousElementSibling));

// Repeats each fault at the field that it is about.
whenShown(".verdict > .notice", (notice) => {
  const form = notice.parentElement.previousElementSibling;
  const headers = [...form.querySelectorAll("[data-header]:enabled")];
  for (const fault of notice.querySelectorAll("[data-position]:not([data-position=''])")) {
    const mark = createElement("p", { className: "fault", textContent: fault.textContent });
    headers[fault.dataset.position]?.parentElement.append(mark);
  }
  notice.scrollIntoView({ block: "nearest" });
});

on("click", "[data-confirms]", (button) => {
  const form = button.closest(".verdict").previousElementSibling;
  const consent = createElement("input", { type: "hidden", name: "confirmed", value: button.dataset.confirms });
  form.append(consent);
  form.requestSubmit();
  consent.remove();
  form.querySelector("[type=submit]").focus();
});

whenShown("[data-copies-itself]", (copyable) => {
  copyable.querySelector("[data-copy]").click();
  copyable.scrollIntoView({ block: "nearest" });
});

// Ctrl+Enter sends the form that has the focus, or else the pane's own.
document.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
  if (event.target.closest(".terminal, [name=filter]")) return;
  event.preventDefault();
  const pane = event.target.closest(".slot") ?? root;
  const form = event.target.closest("form[data-runs], form[data-keeps]") ?? pane.querySelector("form[data-runs]");
  if (form && !form.inert) form.querySelector("[type=submit]")?.click();
});
