// Has the form checked after each edit, and puts each warning below its field.

const findings = document.getElementById("findings");
const form = findings.closest("form");

const noteEdit = () => findings.dispatchEvent(new Event("edited"));
form.addEventListener("input", noteEdit);
document.addEventListener("formset:removed", noteEdit);
// A search box, and the pop-up that adds a related row, tell only jQuery of their change.
window.django?.jQuery(form).on("change", "select", noteEdit);

findings.addEventListener("htmx:afterSwap", () => {
  form.querySelectorAll(".field-warnings").forEach((list) => list.replaceChildren());
  for (const warning of findings.querySelectorAll("[data-warns]")) {
    const input = form.querySelector(`[name="${CSS.escape(warning.dataset.warns)}"]`);
    if (input) warningsOf(input.closest(".form-row")).append(warning);
  }
});

function warningsOf(row) {
  if (!row.querySelector(".field-warnings")) {
    const list = document.createElement("div");
    list.className = "field-warnings";
    list.role = "status";
    row.append(list);
  }
  return row.querySelector(".field-warnings");
}
