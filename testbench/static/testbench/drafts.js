// Drafts: what is entered into a form survives leaving its panel, a reload and an expired session.
//
// <form data-draft="KEY">   KEY names what is edited, such as "suite 7" or "suite new". Leave the row's
//                           version out of it. Every named control is kept, hidden ones too, and so
//                           are the `.row` children of each `.rows` element, as they were added or removed.
//   data-draft-afresh       The form was filled from a starting point, such as a recorded call. Following
//                           a link to it shows that, and only offers the earlier draft.
//   data-draft-basis        For a form that saves itself. A draft is dropped once this has another value.
//   data-redraws            The server draws the form's `.editor` again, from a POST of the draft to KEY.
//
// Within the form:
//   data-draft-mark         Gets the "Unsaved" mark and its Discard button. By default the last `.actions` does.
//   data-draft-ends         A button whose successful request ends the draft, as the form's own does.
//   data-secret             A control that is never stored, like a password or a file. See secrets.js.
//   name="stamp"            The stamp of the row that the draft was begun on. See pages/stale.py.
//
// A draft ends when the server answers with `load_in_pane`, `reload_pane` or `mark_saved`. While there is
// one, the form has `data-unsaved`, its panel shows `data-if-unsaved` elements and hides `data-if-saved`
// ones, and `visit.has_unsaved_edits` is true for the panel's htmx requests. The form gets the event
// `bench:draft` after each change and after it was restored. A script that changes a control calls
// `dispatchInput`.

import { controlsOf, entriesOf, refill, restoreRows, rowsOf } from "./controls.js";
import { createElement, elementOf, on, replace, request, storage, whenShown } from "./page.js";
import { indexOf, keySuffixOf, reload, wasReachedByLink } from "./panes.js";
import { withoutSecrets } from "./secrets.js";

const STAMP = "stamp";

// By form, what it held when it was drawn or last saved.
const savedContents = new WeakMap();

const keyOf = (form) => `draft ${form.dataset.draft}${keySuffixOf(form)}`;

/** The value in a row goes by that row's name. */
function labelOf(control) {
  const rowName = control.dataset.secret === "row" && control.closest(".row")?.querySelector("input").value;
  return rowName || (control.ariaLabel ?? control.labels?.[0]?.textContent.trim() ?? control.name);
}

/** What the form holds, secrets included, as a text to compare. It is never stored. */
export function contentOf(form) {
  return JSON.stringify(entriesOf(controlsOf(form).filter((control) => control.name !== STAMP)));
}

function draftOf(form) {
  return {
    basis: form.dataset.draftBasis,
    entries: entriesOf(controlsOf(form), withoutSecrets),
    rows: "redraws" in form.dataset ? [] : rowsOf(form),
  };
}

/** Shows a mark with these children, or none if there are none. */
function showMark(form, ...children) {
  let mark = form.querySelector(".draft-mark");
  if (!mark) {
    mark = createElement("span", { className: "draft-mark" });
    const place = form.querySelector("[data-draft-mark]") ?? [...form.querySelectorAll(".actions")].at(-1) ?? form;
    place.insertBefore(mark, place.querySelector(":scope > span.grow"));
  }
  // A button that is replaced while it is being pressed gets no click.
  const text = children.map((child) => child.textContent).join("");
  if (mark.textContent !== text) mark.replaceChildren(...children);
}

const markButton = (textContent, onclick) => createElement("button", { type: "button", className: "quiet", textContent, onclick });

function showUnsaved(form) {
  const children = [createElement("span", { className: "badge badge-degraded", textContent: "Unsaved" })];
  if (!form.querySelector("[data-reset]")) children.push(markButton("Discard", () => discard(form)));
  const missing = new Set([...form.querySelectorAll("[data-withheld]")].map(labelOf));
  if (missing.size) {
    const textContent = `A draft keeps no secret and no file. Enter again: ${[...missing].join(", ")}.`;
    children.push(createElement("span", { className: "fault", role: "status", textContent }));
  }
  showMark(form, ...children);
}

function update(form) {
  if (!savedContents.has(form) || form.inert) return;
  const isUnsaved = contentOf(form) !== savedContents.get(form);
  form.toggleAttribute("data-unsaved", isUnsaved);
  if (isUnsaved) {
    storage.set(keyOf(form), JSON.stringify(draftOf(form)));
    showUnsaved(form);
  } else {
    storage.remove(keyOf(form));
    showMark(form);
  }
  form.dispatchEvent(new Event("bench:draft", { bubbles: true }));
}

/** Records that the server has the given content of the form, by default all that it holds now. */
export function markSaved(form, content = contentOf(form)) {
  savedContents.set(form, content);
  update(form);
}

function end(form) {
  savedContents.set(form, contentOf(form));
  storage.remove(keyOf(form));
  form.removeAttribute("data-unsaved");
  showMark(form);
}

function discard(form) {
  end(form);
  savedContents.delete(form);
  reload(indexOf(form), form.closest(".subject") ? ".subject" : undefined);
}

/** A form from a schema has nested rows and variants, so the server draws it. Returns whether it did. */
async function redraw(form, entries) {
  const sent = entries.filter(({ checked }) => checked !== false);
  const body = new URLSearchParams(sent.map(({ name, value }) => [name, value]));
  form.inert = true;
  const editor = await elementOf(await request(form.dataset.draft, { method: "POST", body }));
  form.inert = false;
  if (!form.isConnected || !editor?.matches(".editor")) return false;
  replace(form.querySelector(".editor"), editor);
  const withheld = entries.filter(({ isWithheld }) => isWithheld).map(({ label }) => label);
  for (const control of editor.querySelectorAll("[data-secret]:enabled")) {
    const hasGap = !control.value || control.dataset.secret === "json";
    control.toggleAttribute("data-withheld", hasGap && withheld.includes(control.ariaLabel));
  }
  return true;
}

async function restore(form, { entries, rows }) {
  const stampInput = form.querySelector(`[name=${STAMP}]`);
  const presentStamp = stampInput?.value;
  if ("redraws" in form.dataset) {
    if (!(await redraw(form, entries))) return;
  } else {
    restoreRows(form, rows);
    refill(controlsOf(form), entries);
  }
  update(form);
  // The draft equals the row as it is stored now, so the form needs the present stamp.
  if (stampInput && !("unsaved" in form.dataset)) stampInput.value = presentStamp;
}

function storedDraft(form) {
  const text = storage.get(keyOf(form));
  // An earlier release kept a query string here.
  return text?.startsWith("{") ? JSON.parse(text) : null;
}

whenShown("form[data-draft]", (form) => {
  savedContents.set(form, contentOf(form));
  const draft = storedDraft(form);
  if (!draft) return;
  if (draft.basis !== form.dataset.draftBasis) {
    storage.remove(keyOf(form));
  } else if ("draftAfresh" in form.dataset && wasReachedByLink(form)) {
    storage.remove(keyOf(form));
    showMark(form, markButton("Bring back my earlier edits", () => restore(form, draft)));
  } else {
    restore(form, draft);
  }
});

// On the window, so that it comes after the handlers that set other controls to match.
addEventListener("input", ({ target }) => {
  const form = target.closest("form[data-draft]");
  if (!form) return;
  target.removeAttribute("data-withheld");
  update(form);
});

on("htmx:afterSwap", "form[data-draft]", update);

// After a preset, or a switch to or from raw JSON.
on("htmx:afterSettle", "form[data-draft]", (form) => {
  if (document.activeElement === document.body) form.querySelector("[data-refocus]")?.focus();
});

for (const type of ["bench:go", "bench:saved"]) {
  on(type, "form[data-draft]", (form, { target }) => {
    if (target === form || target.matches("[data-draft-ends]")) end(form);
  });
}

// The user has now seen the newer state, so the next Save overwrites it.
on("bench:stale", "form", (form, { detail }) => {
  form.querySelector(`[name=${STAMP}]`).value = detail.stamp;
  update(form);
});

on("htmx:configRequest", ".panel", (panel, { detail }) => {
  if (panel.querySelector("form[data-unsaved]")) detail.headers["Bench-Unsaved"] = "true";
});

on("click", "[data-reset]", (button) => discard(button.form));
