// Behaviour that every page shares: copy buttons and tabs.

// How long a copy button shows its outcome.
const FEEDBACK_MS = 1500;

async function copy(button) {
  const source = button.closest(".copyable").querySelector("code");
  button.dataset.label ??= button.textContent;
  try {
    await navigator.clipboard.writeText(source.textContent);
    button.textContent = "Copied";
  } catch {
    // A page served over plain HTTP has no clipboard.
    getSelection().selectAllChildren(source);
    button.textContent = "Press Ctrl+C";
  }
  setTimeout(() => (button.textContent = button.dataset.label), FEEDBACK_MS);
}

function selectTab(tab) {
  const panels = tab.closest("[data-tabs]").querySelectorAll(":scope > [role=tabpanel]");
  [...tab.parentElement.children].forEach((other, index) => {
    other.setAttribute("aria-selected", other === tab);
    panels[index].hidden = other !== tab;
  });
}

document.addEventListener("click", ({ target }) => {
  if (target.matches("[data-copy]")) copy(target);
  if (target.matches("[data-tabs] [role=tab]")) selectTab(target);
});

document.addEventListener("keydown", ({ key, target }) => {
  if (!target.matches("[data-tabs] [role=tab]")) return;
  if (key !== "ArrowLeft" && key !== "ArrowRight") return;
  const tab = key === "ArrowLeft" ? target.previousElementSibling : target.nextElementSibling;
  tab?.focus();
  tab?.click();
});
