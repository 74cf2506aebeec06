// Reading a form's controls and rows into plain data, and putting that back. Drafts are made of it.

import { createElement, replace } from "./page.js";

const CONTROLS = ":is(input, select, textarea)[name]:enabled:not([name=csrfmiddlewaretoken])";

const isTickable = (control) => control.type === "checkbox" || control.type === "radio";
const rowLists = (form) => [...form.querySelectorAll(".rows")].filter((list) => !list.closest(".row"));

export const controlsOf = (element) => [...element.querySelectorAll(CONTROLS)];

/** Whether a control holds something else than it was drawn with. */
function isChanged(control) {
  if (isTickable(control)) return control.checked !== control.defaultChecked;
  if (!control.options) return control.value !== control.defaultValue;
  const drawn = [...control.options].findLast((option) => option.defaultSelected) ?? control.options[0];
  return Boolean(drawn) && !drawn.selected;
}

/** Describes each control. An entry is withheld if `valueOf` leaves out some of the value. */
export function entriesOf(controls, valueOf = (control) => control.value) {
  return controls.map((control) => {
    const entry = { name: control.name, value: valueOf(control) };
    if (isTickable(control)) entry.checked = control.checked;
    const isWithheld = entry.value !== control.value || "withheld" in control.dataset;
    return isWithheld ? { ...entry, isWithheld, label: control.ariaLabel } : entry;
  });
}

function fill(control, { value, checked, isWithheld }) {
  if (isTickable(control)) control.checked = checked;
  // An option may have gone since.
  else if (!control.options || [...control.options].some((option) => option.value === value)) control.value = value;
  control.toggleAttribute("data-withheld", Boolean(isWithheld));
  const section = control.closest("details:not(.menu)");
  if (section && (isWithheld || isChanged(control))) section.open = true;
}

/** Gives controls their entries: a checkbox by its name and value, and any other by its name and order. */
export function refill(controls, entries) {
  const keyOf = (name, value, isTicked) => JSON.stringify(isTicked ? [name, value] : [name]);
  const queues = Map.groupBy(entries, ({ name, value, checked }) => keyOf(name, value, checked !== undefined));
  for (const control of controls) {
    const entry = queues.get(keyOf(control.name, control.value, isTickable(control)))?.shift();
    if (entry) fill(control, entry);
  }
}

/** The markup of each list's rows. It has what the server drew, and nothing that was typed. */
export function rowsOf(form) {
  return rowLists(form).map((list) => [...list.querySelectorAll(":scope > .row")].map((row) => row.outerHTML));
}

export function restoreRows(form, markupByList) {
  rowLists(form).forEach((list, index) => {
    if (!markupByList[index]) return;
    for (const row of list.querySelectorAll(":scope > .row")) row.remove();
    for (const markup of markupByList[index]) {
      const placeholder = createElement("div");
      list.insertBefore(placeholder, list.querySelector(":scope > template"));
      replace(placeholder, createElement("template", { innerHTML: markup }).content.firstElementChild);
    }
  });
}
