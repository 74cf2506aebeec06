// The Playground: the transcript, the composer, and the switches for tools.

import { markSaved } from "./drafts.js";
import { dispatchInput } from "./fields.js";
import { createElement, on, toast, whenShown } from "./page.js";
import { indexOf, reload } from "./panes.js";

const NEAR_END_PIXELS = 40;

// The transcript follows what streams in, unless the reader has scrolled up.
whenShown(".transcript", (transcript) => {
  let follows = true;
  const follow = () => {
    if (follows) transcript.scrollTop = transcript.scrollHeight;
  };
  transcript.addEventListener("scroll", () => {
    follows = transcript.scrollHeight - transcript.scrollTop - transcript.clientHeight < NEAR_END_PIXELS;
  });
  // An app's messages are no reason to move it from under its user's pointer.
  const isNews = ({ target }) => !target.closest(".app");
  new MutationObserver((changes) => changes.some(isNews) && follow()).observe(transcript, { childList: true, subtree: true });
  // The composer takes room from it as it grows.
  new ResizeObserver(follow).observe(transcript);
  follow();
});

const focusMessage = (element) => element.closest(".chat").querySelector("[name=message]").focus();

whenShown(".composer", (composer) => {
  showControls(composer);
  focusMessage(composer);
});

// The turn may have added to the totals, or turned an option off.
whenShown(".transcript .run[data-phase=ended]", async (run) => {
  const composer = run.closest(".chat").querySelector(".composer");
  await reload(indexOf(run), ".totals");
  const atOnce = composer.elements.at_once;
  const wasTurnedOff = atOnce.defaultChecked && !("atOnce" in composer.querySelector(".totals").dataset);
  if (!run.isConnected || !wasTurnedOff) return;
  atOnce.checked = false;
  if ("unsaved" in composer.dataset) dispatchInput(atOnce);
  else markSaved(composer);
});

// A call stops waiting only once its approval is stored.
whenShown(".transcript .live", (live) => {
  const allowed = live.closest(".chat").querySelector(".allowed");
  const decided = String(live.querySelectorAll(".tool-card > .facts > .badge:not(.badge-waiting)").length);
  if (decided === (allowed.dataset.decided ?? "0")) return;
  allowed.dataset.decided = decided;
  // Later, since htmx may not have seen the page yet.
  setTimeout(() => htmx.trigger(allowed, "playground:approved"));
});

// These buttons go once they are pressed, and the focus must not go with them.
on("submit", ".chat :is(.allowed, .transcript) form", focusMessage);
on("click", ".chat .run > p > button", focusMessage);
on("input", ".composer", (composer) => {
  if (document.activeElement === document.body) focusMessage(composer);
});

on("playground:stale", ".composer", async (composer) => {
  await reload(indexOf(composer));
  toast("Nothing was sent, since this conversation went on elsewhere. Read its newer turns, and send again.");
});

on("keydown", "[name=message]", (message, event) => {
  if (event.key !== "Enter" || event.shiftKey || event.ctrlKey || event.metaKey || event.isComposing) return;
  event.preventDefault();
  message.form.requestSubmit();
});

whenShown(".composer .insertion", (insertion) => {
  insertion.closest(".chat").querySelector(".inserting").replaceChildren();
  focusMessage(insertion);
});

whenShown(".inserting > .question", (question) => question.querySelector("select").focus());

on("click", "[data-closes-inserting]", (button) => {
  focusMessage(button);
  button.closest(".inserting").replaceChildren();
});

// The field `off` has the names of the tools that are off. It is there before their menu has loaded.
const switchedOff = (composer) => new Set(JSON.parse(composer.elements.off.value));

/** Makes the switches, and the counts on the closed menus, show what the form will send. */
function showControls(composer) {
  const off = switchedOff(composer);
  for (const box of composer.querySelectorAll(".switches input")) box.checked = !off.has(box.value);
  composer.querySelector(".off-count").textContent = off.size ? ` (${off.size} off)` : "";
  const others = [...composer.querySelectorAll("[name=compare]:checked")].filter(({ value }) => value !== composer.elements.model.value);
  composer.querySelector(".compared-count").textContent = others.length ? ` (${others.length + 1} models)` : "";
}

on("bench:draft", ".composer", showControls);

function setSwitches(composer, boxes, isOn) {
  const off = switchedOff(composer);
  for (const { value } of boxes) {
    if (isOn) off.delete(value);
    else off.add(value);
  }
  composer.elements.off.value = JSON.stringify([...off].sort());
}

// In the capturing phase, so that the field is set before the draft is taken.
document.addEventListener(
  "input",
  ({ target }) => {
    if (target.matches(".switches input")) setSwitches(target.form, [target], target.checked);
  },
  { capture: true },
);

whenShown(".switches", (list) => {
  const composer = list.closest("form");
  const listed = new Set([...list.querySelectorAll("input")].map((box) => box.value));
  for (const name of switchedOff(composer)) {
    if (listed.has(name)) continue;
    const label = createElement("label", { className: "mono" });
    label.append(createElement("input", { type: "checkbox", role: "switch", value: name }), ` ${name} (not here now)`);
    list.append(label);
  }
  showControls(composer);
});

on("input", "[data-filters-switches]", (filter) => {
  for (const label of filter.closest(".popup").querySelectorAll("label")) {
    label.hidden = !label.textContent.toLowerCase().includes(filter.value.trim().toLowerCase());
  }
});

on("keydown", "[data-filters-switches]", (filter, event) => {
  if (event.key === "Enter") event.preventDefault();
});

on("click", "[data-switches]", (button) => {
  const shown = button.closest(".popup").querySelectorAll("label:not([hidden]) input");
  setSwitches(button.form, shown, button.dataset.switches === "on");
  dispatchInput(button);
});
