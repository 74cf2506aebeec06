// Names the controls that Django's admin leaves without a label.

// A row that is added later is a copy of the hidden one, and so has its labels.
for (const table of document.querySelectorAll(".tabular table")) {
  const columns = [...table.tHead.rows[0].cells].map((cell) => cell.textContent.trim());
  for (const control of table.querySelectorAll("td :is(input, select, textarea)")) {
    control.ariaLabel ??= columns[control.closest("td").cellIndex];
  }
}

for (const [selector, part] of [[".vDateField", "date"], [".vTimeField", "time"]]) {
  for (const input of document.querySelectorAll(selector)) {
    const label = input.closest(".form-row").querySelector("label").textContent;
    input.ariaLabel = `${label} ${part}`;
  }
}

// Django builds its two-list selectors once the page has loaded.
addEventListener("load", () =>
  setTimeout(() => {
    for (const icon of document.querySelectorAll("span.help-tooltip")) icon.role = "img";
  }),
);
