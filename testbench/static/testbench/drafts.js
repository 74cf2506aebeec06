// Drafts: what is typed into a form survives a reload, and a switch to another tool.

import { elementOf, fieldsOf, on, replace, request, storage, whenShown } from "./page.js";
import { indexOf, keySuffixOf, reload } from "./panes.js";

const keyOf = (form) => `draft ${form.dataset.draft}${keySuffixOf(form)}`;

function save(form) {
  storage.set(keyOf(form), fieldsOf(form).toString());
}

/** A form from a schema has rows and variants, so the server draws it again. */
async function redraw(form, draft) {
  form.inert = true;
  const response = await request(form.dataset.draft, { method: "POST", body: draft });
  const editor = await elementOf(response);
  if (editor?.matches(".editor")) replace(form.querySelector(".editor"), editor);
  form.inert = false;
}

function wasChecked(checkbox, draft) {
  const values = draft.getAll(checkbox.name);
  // A select and the checkboxes after it may share a name, and then its value comes first.
  if (checkbox.form.querySelector(`select[name='${checkbox.name}']`)) values.shift();
  return values.includes(checkbox.value);
}

function refill(form, draft) {
  for (const input of form.querySelectorAll("input[name]:not([type=file]), select[name], textarea[name]")) {
    if (input.type === "checkbox") input.checked = wasChecked(input, draft);
    else if (draft.has(input.name)) input.value = draft.get(input.name);
    // An option may have gone since.
    if (input.selectedIndex === -1) input.selectedIndex = 0;
    if (input.value && input.closest("details:not(.menu)")) input.closest("details").open = true;
  }
}

whenShown("form[data-draft]", (form) => {
  const saved = storage.get(keyOf(form));
  if (saved === null) return;
  const draft = new URLSearchParams(saved);
  if ("redraws" in form.dataset) redraw(form, draft);
  else refill(form, draft);
});

on("input", "form[data-draft]", save);

// After a preset, or a switch to or from raw JSON.
on("htmx:afterSettle", "form[data-draft]", (form) => {
  save(form);
  if (document.activeElement === document.body) form.querySelector("[data-refocus]")?.focus();
});

// The form has been sent or stored, so its draft is no longer needed.
on("bench:go", "form[data-draft]", (form, { target }) => {
  if (target === form) storage.remove(keyOf(form));
});

on("click", "[data-reset]", (button) => {
  storage.remove(keyOf(button.form));
  reload(indexOf(button), ".subject");
});
