// A button with data-fills puts those values into its form's fields.

for (const button of document.querySelectorAll("[data-fills]")) {
  button.addEventListener("click", () => {
    for (const [name, value] of Object.entries(JSON.parse(button.dataset.fills))) {
      const field = button.form.elements[name];
      field.value = value;
      for (const type of ["input", "change"]) field.dispatchEvent(new Event(type, { bubbles: true }));
    }
  });
}
