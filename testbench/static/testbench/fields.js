// A form's rows, switches, variants and menus. Values stay the text that was typed: only the server reads JSON.

import { on } from "./page.js";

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

// An optional object is sent once any part of it is filled in.
on("input", ".field", (field, { target }) => {
  field.querySelector(":scope > .fault")?.remove();
  for (let inner = target.closest(".inner"); inner; inner = inner.parentElement.closest(".inner")) {
    const mode = modeOf(inner.parentElement);
    if (mode) mode.value = "send";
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
  if (key === "Escape") menu.open = false;
});
