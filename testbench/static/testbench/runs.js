// Sending a form, what the server has to say against it, and watching the run that follows.

import { elementOf, memory, on, pause, replace, request, root, whenShown } from "./page.js";
import { indexOf, reload, sideOf } from "./panes.js";

const resultKey = (outcome) => `result ${outcome.dataset.remembers}${sideOf(outcome)}`;

async function watch(run) {
  while (run.isConnected && run.dataset.phase !== "ended") {
    const fresh = await elementOf(await request(`${run.dataset.run}?seen=${run.dataset.version}`));
    if (fresh && run.isConnected && fresh.dataset.phase !== run.dataset.phase) return replace(run, fresh);
    if (fresh && run.isConnected && fresh.dataset.version !== run.dataset.version) {
      // Only this part, so that a half-typed answer and the Cancel button stay as they are.
      replace(run.querySelector(".live"), fresh.querySelector(".live"));
      run.dataset.version = fresh.dataset.version;
    }
    await pause(fresh ? 50 : 2000);
  }
}

whenShown(".run", (run) => {
  const outcome = run.parentElement;
  // A new run takes the place of those that have ended. One that has not can still be cancelled.
  if (outcome.matches(".outcome") && run === outcome.firstElementChild) {
    for (const earlier of outcome.querySelectorAll(".run ~ :is(.empty, [data-phase=ended])")) earlier.remove();
  }
  if (outcome.dataset.remembers) memory.set(resultKey(outcome), [...outcome.children].map((each) => each.dataset.run).join(" "));
  run.querySelector(".question .control > :not([type=hidden])")?.focus();
  watch(run);
});

whenShown("[data-remembers]", async (outcome) => {
  const urls = memory.get(resultKey(outcome))?.split(" ").filter(Boolean) ?? [];
  const runs = await Promise.all(urls.map(async (url) => elementOf(await request(url))));
  if (!outcome.isConnected || outcome.querySelector(".run")) return;
  for (const run of runs.filter((each) => each?.matches(".run")).reverse()) {
    replace(outcome.insertAdjacentElement("afterbegin", document.createElement("div")), run);
  }
});

whenShown("[data-panel=suites] .run[data-is-news]", async (run) => {
  for (const part of [".recent", ".entries"]) if (run.isConnected) await reload(indexOf(run), part);
});
whenShown("[data-panel=history] .run[data-phase=ended]", (replay) => reload(indexOf(replay), ".calls"));

// In a narrow pane the result is below the form.
on("htmx:afterSettle", ".outcome", (outcome, { target }) => {
  if (target === outcome) outcome.firstElementChild?.scrollIntoView({ block: "nearest" });
});

function clearVerdict(form) {
  form.nextElementSibling?.replaceChildren();
  for (const mark of form.querySelectorAll(".fault")) mark.remove();
}

on("htmx:beforeRequest", "form[data-runs]", clearVerdict);
on("input", "form[data-runs]", (form) => form.parentElement.querySelector(":scope > .verdict > [role=alert]")?.remove());
on("click", "[data-dismiss]", (button) => clearVerdict(button.closest(".verdict").previousElementSibling));

whenShown(".verdict > .notice", (notice) => {
  const form = notice.parentElement.previousElementSibling;
  const headers = [...form.querySelectorAll("[data-header]:enabled")];
  for (const fault of notice.querySelectorAll("[data-position]:not([data-position=''])")) {
    const mark = Object.assign(document.createElement("p"), { className: "fault", textContent: fault.textContent });
    headers[fault.dataset.position]?.parentElement.append(mark);
  }
  notice.scrollIntoView({ block: "nearest" });
});

on("click", "[data-confirms]", (button) => {
  const form = button.closest(".verdict").previousElementSibling;
  const consent = Object.assign(document.createElement("input"), { type: "hidden", name: "confirmed", value: button.dataset.confirms });
  form.append(consent);
  form.requestSubmit();
  consent.remove();
  form.querySelector("[type=submit]").focus();
});

whenShown("[data-copies-itself]", (copyable) => {
  copyable.querySelector("[data-copy]").click();
  copyable.scrollIntoView({ block: "nearest" });
});

document.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
  if (event.target.closest(".terminal, [name=filter]")) return;
  const form = event.target.closest("form[data-runs], form[data-keeps]") ?? (event.target.closest(".slot") ?? root).querySelector("form[data-runs]");
  event.preventDefault();
  if (!form?.inert) form?.querySelector("[type=submit]")?.click();
});
