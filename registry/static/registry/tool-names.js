// The route form offers the names of a bundle's tools, for its globs and its overrides.

const list = document.getElementById("tool-names");
const form = list.closest("form");

form.addEventListener("focusin", async ({ target }) => {
  if (!target.matches("[data-adds-tool], [name$=-overrides_0]")) return;
  target.setAttribute("list", list.id);
  const bundle = target.closest(".inline-related").querySelector("[name$=-bundle]").value;
  if (list.dataset.bundle === bundle) return;
  list.dataset.bundle = bundle;
  list.replaceChildren();
  const response = await fetch(`${list.dataset.url}?${new URLSearchParams({ bundle })}`);
  if (list.dataset.bundle !== bundle) return;
  if (response.ok && !response.redirected) {
    const { names } = await response.json();
    list.replaceChildren(...names.map((name) => new Option("", name)));
  } else {
    delete list.dataset.bundle;
  }
});

function addTool(input) {
  const globs = input.parentElement.querySelector("textarea");
  globs.value = [globs.value.trim(), input.value.trim()].filter(Boolean).join("\n");
  input.value = "";
  globs.dispatchEvent(new Event("input", { bubbles: true }));
}

form.addEventListener("change", ({ target }) => {
  if (target.matches("[data-adds-tool]")) addTool(target);
});

form.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !event.target.matches("[data-adds-tool]")) return;
  event.preventDefault();
  addTool(event.target);
});
