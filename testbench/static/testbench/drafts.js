// What is typed into a form survives a reload, and a switch to another tool.

import { elementOf, memory, on, replace, request, whenShown } from "./page.js";
import { indexOf, reload, sideOf } from "./panes.js";

const keyOf = (form) => `draft ${form.dataset.draft}${sideOf(form)}`;

function save(form) {
  memory.set(keyOf(form), new URLSearchParams(new FormData(form)).toString());
}

/** A form from a schema has rows and variants, so the server draws it again. */
async function redraw(form, draft) {
  form.inert = true;
  const editor = await elementOf(await request(form.dataset.draft, { method: "POST", body: draft }));
  if (editor?.matches(".editor")) replace(form.querySelector(".editor"), editor);
  form.inert = false;
}

function refill(form, draft) {
  for (const input of form.querySelectorAll("input[name]:not([type=file]), select[name], textarea[name]")) {
    if (input.type === "checkbox") input.checked = draft.has(input.name);
    else if (draft.has(input.name)) input.value = draft.get(input.name);
    if (input.value && input.closest("details")) input.closest("details").open = true;
  }
}

whenShown("form[data-draft]", (form) => {
  const draft = memory.get(keyOf(form));
  if (draft !== null) ("redraws" in form.dataset ? redraw : refill)(form, new URLSearchParams(draft));
});

on("input", "form[data-draft]", save);

// After a preset, or a switch to or from raw JSON.
on("htmx:afterSettle", "form[data-draft]", (form) => {
  save(form);
  if (document.activeElement === document.body) form.querySelector("[data-refocus]")?.focus();
});

on("click", "[data-reset]", (button) => {
  memory.forget(keyOf(button.form));
  reload(indexOf(button), ".subject");
});
