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

// A select and the boxes after it may share a name, and then its value comes first.
const isNameOfSelect = (box) => Number(box.form.querySelector(`select[name='${box.name}']`) !== null);

function refill(form, draft) {
  for (const input of form.querySelectorAll("input[name]:not([type=file]), select[name], textarea[name]")) {
    if (input.type === "checkbox") input.checked = draft.getAll(input.name).slice(isNameOfSelect(input)).includes(input.value);
    else if (draft.has(input.name)) input.value = draft.get(input.name);
    // An option may have gone since.
    if (input.selectedIndex === -1) input.selectedIndex = 0;
    if (input.value && input.closest("details:not(.menu)")) input.closest("details").open = true;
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

// It has been sent or stored.
on("bench:go", "form[data-draft]", (form, { target }) => target === form && memory.forget(keyOf(form)));

on("click", "[data-reset]", (button) => {
  memory.forget(keyOf(button.form));
  reload(indexOf(button), ".subject");
});
