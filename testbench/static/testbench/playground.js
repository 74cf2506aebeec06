// The Playground: the transcript, the composer, and the switches for tools.

import { dispatchInput } from "./fields.js";
import { on, whenShown } from "./page.js";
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
  new MutationObserver(follow).observe(transcript, { childList: true, subtree: true });
  follow();
});

whenShown(".composer", (composer) => composer.elements.message.focus());

// The turn may have added to the totals, or turned an option off.
whenShown(".transcript .run[data-phase=ended]", async (run) => {
  for (const part of [".totals", ".at-once"]) {
    if (run.isConnected) await reload(indexOf(run), part);
  }
});

on("keydown", "[name=message]", (message, event) => {
  if (event.key !== "Enter" || event.shiftKey || event.ctrlKey || event.metaKey || event.isComposing) return;
  event.preventDefault();
  message.form.requestSubmit();
});

whenShown(".composer .insertion", (insertion) => {
  insertion.closest(".chat").querySelector(".inserting").replaceChildren();
  insertion.closest("form").elements.message.focus();
});

on("click", "[data-closes-inserting]", (button) => button.closest(".inserting").replaceChildren());

on("input", "[data-filters-switches]", (filter) => {
  for (const label of filter.closest(".popup").querySelectorAll("label")) {
    label.hidden = !label.textContent.toLowerCase().includes(filter.value.trim().toLowerCase());
  }
});

on("keydown", "[data-filters-switches]", (filter, event) => {
  if (event.key === "Enter") event.preventDefault();
});

on("click", "[data-switches]", (button) => {
  for (const box of button.closest(".popup").querySelectorAll("label:not([hidden]) input")) {
    box.checked = button.dataset.switches === "on";
  }
  dispatchInput(button);
});
