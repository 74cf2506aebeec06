// Connections: showing their state as it changes, which also tells the portal that they are in use.

import { on, pause, request, root, whenShown } from "./page.js";
import { reload, slots } from "./panes.js";

let wake = () => {};

function show(states) {
  for (const tab of root.querySelectorAll("[data-tab-state]")) {
    const known = states[tab.dataset.tabState];
    tab.dataset.state = known?.state ?? "closed";
    if (known) tab.querySelector("a").textContent = known.title;
  }
  slots().forEach((slot, index) => {
    const bar = slot.querySelector(".bar");
    const known = bar && states[slot.querySelector(".strip").dataset.tab];
    if (bar && !slot.ariaBusy && known?.version !== bar.dataset.version) reload(index);
  });
}

async function follow() {
  for (;;) {
    if (root.querySelector("[data-tab-state]")) {
      const shown = slots();
      const states = await (await request(root.dataset.states))?.json().catch(() => null);
      // A pane that was drawn meanwhile is newer than this answer.
      if (states && shown.every((slot) => slot.isConnected)) show(states);
    }
    const isConnecting = root.querySelector("[data-state=connecting]");
    await Promise.race([pause(isConnecting ? 150 : 2000), new Promise((resolve) => (wake = resolve))]);
  }
}

whenShown("[data-state=connecting]", () => wake());

whenShown(".bar", (bar) => {
  const address = bar.querySelector("[name=url]");
  if (!address.value && !bar.querySelector("[name=command]").value) address.focus();
});

function keep(form) {
  if (!form.dataset.isEdited) return;
  delete form.dataset.isEdited;
  request(form.dataset.keeps, { method: "POST", body: new URLSearchParams(new FormData(form)), keepalive: true });
}

on("input", "form[data-keeps]", (form) => (form.dataset.isEdited = true));
on("change", "form[data-keeps]", keep);
addEventListener("beforeunload", () => root.querySelectorAll("form[data-keeps]").forEach(keep));

on("change", ".strip [name=environment]", ({ value }) => {
  for (const select of root.querySelectorAll(".strip [name=environment]")) select.value = value;
});

follow();
