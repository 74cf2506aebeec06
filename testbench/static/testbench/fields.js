// A form's rows, switches, variants and menus. Values stay the text that was typed: only the server reads JSON.

import { on, whenShown } from "./page.js";

export const dispatchInput = (element) => element.dispatchEvent(new Event("input", { bubbles: true }));

/** The select that says whether a blank field is sent. */
const modeOf = (field) => field.querySelector(":scope > .head > [data-if-blank]");

on("click", "[data-add-row]", (button) => {
  const template = button.previousElementSibling;
  template.before(template.content.cloneNode(true));
  template.previousElementSibling.querySelector("input:not([type=hidden]), textarea, select:not(.if-blank)")?.focus();
  dispatchInput(button);
});

on("click", "[data-remove-row]", (button) => {
  const rows = button.closest(".rows");
  button.closest(".row").remove();
  rows.lastElementChild?.focus();
  const mode = modeOf(rows.parentElement);
  if (!rows.querySelector(".row") && mode?.querySelector("[value=omit]")) mode.value = "omit";
  dispatchInput(rows.parentElement);
});

on("click", "[data-toggle], [data-clear]", (button) => {
  const [input, toggle] = button.parentElement.children;
  input.value = button === toggle ? String(input.value !== "true") : "";
  toggle.ariaChecked = input.value === "true";
  toggle.focus();
  dispatchInput(input);
});

on("input", "[data-variant]", (select) => {
  select.closest(".field").querySelectorAll(":scope > fieldset").forEach((variant, index) => {
    variant.hidden = index !== select.selectedIndex;
    variant.disabled = variant.hidden;
  });
});

const isOmitted = (control) => control.value === "" || (control.matches("[data-if-blank]") && control.value === "omit");

function isFilledIn(inner) {
  const values = [...inner.querySelectorAll("[data-untouched]:enabled")];
  const optionalModes = [...inner.querySelectorAll("[data-if-blank]:enabled:has([value=omit])")];
  return (
    inner.querySelector(".row:not(:disabled *)") !== null ||
    values.some((control) => !isOmitted(control) && control.value !== control.dataset.untouched) ||
    !optionalModes.every(isOmitted)
  );
}

// An optional object is sent once any part of it is filled in, and left out again once it is emptied.
on("input", ".field", (field, { target }) => {
  field.querySelector(":scope > .fault")?.remove();
  if (target.matches("[data-if-blank]")) target.dataset.whenEmpty = target.value;
  // The target is the field itself when one of its rows was removed.
  const wasEmptied = target === field || (target.name && isOmitted(target));
  for (let inner = target.closest(".inner"); inner; inner = inner.parentElement.closest(".inner")) {
    const mode = modeOf(inner.parentElement);
    if (!mode) continue;
    if (mode.value !== "send" || mode.querySelector("[value=omit]")) {
      mode.dataset.whenEmpty ??= mode.value === "send" ? "omit" : mode.value;
    }
    mode.value = wasEmptied && !isFilledIn(inner) ? (mode.dataset.whenEmpty ?? "send") : "send";
  }
});

on("click", ".field > .head > .name", (name) => {
  name.closest(".field").querySelector(":scope > .control > :not([type=hidden])")?.focus();
});

on("keydown", "[data-enter-clicks]", (input, event) => {
  if (event.key !== "Enter") return;
  event.preventDefault();
  input.nextElementSibling.click();
});

document.addEventListener("click", ({ target }) => {
  for (const menu of document.querySelectorAll(".menu[open]")) menu.open = menu.contains(target);
});

on("keydown", ".menu", (menu, { key }) => {
  if (key !== "Escape") return;
  menu.open = false;
  menu.querySelector("summary").focus();
});

// The answer to a button in it may be shown where the menu is.
on("htmx:afterRequest", ".bar .menu", (menu) => (menu.open = false));

// What scrolls and has no control must take the focus, or a keyboard cannot scroll it.
whenShown(".description, .hint, .bar .notice", (text) => {
  if (text.scrollHeight > text.clientHeight) text.tabIndex = 0;
});
