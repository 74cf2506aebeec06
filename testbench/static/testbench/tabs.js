// Connection tabs: showing their state as it changes, which also tells the portal that they are in use.

import { contentOf, markSaved } from "./drafts.js";
import { fieldsOf, jsonOf, on, pause, request, root, whenShown } from "./page.js";
import { reload, slots } from "./panes.js";

const POLL_MS = 2000;
// Someone is watching a connection that is being made.
const CONNECTING_POLL_MS = 150;

let pollNow = () => {};

function showStates(states) {
  for (const tab of root.querySelectorAll("[data-tab-state]")) {
    const current = states[tab.dataset.tabState];
    tab.dataset.state = current?.state ?? "closed";
    if (current) tab.querySelector("a").textContent = current.title;
  }
  slots().forEach((slot, index) => {
    const bar = slot.querySelector(".bar");
    if (!bar || slot.ariaBusy) return;
    const current = states[slot.querySelector(".strip").dataset.tab];
    if (current?.version !== bar.dataset.version) reload(index);
  });
}

async function pollStates() {
  while (true) {
    if (root.querySelector("[data-tab-state]")) {
      const shown = slots();
      const states = await jsonOf(await request(root.dataset.states));
      // A pane that was drawn meanwhile is newer than this response.
      if (states && shown.every((slot) => slot.isConnected)) showStates(states);
    }
    const isConnecting = root.querySelector("[data-state=connecting]");
    const askedToPoll = new Promise((resolve) => (pollNow = resolve));
    await Promise.race([pause(isConnecting ? CONNECTING_POLL_MS : POLL_MS), askedToPoll]);
  }
}

whenShown("[data-state=connecting]", () => pollNow());

whenShown(".bar", (bar) => {
  const address = bar.querySelector("[name=url]");
  if (!address.value && !bar.querySelector("[name=command]").value) address.focus();
});

/** Stores the bar's settings in its tab. Those that the portal refuses stay a draft. */
async function saveSettings(form) {
  if (!form.dataset.isEdited || !("unsaved" in form.dataset)) return;
  delete form.dataset.isEdited;
  const content = contentOf(form);
  const saved = await jsonOf(await request(form.dataset.keeps, { method: "POST", body: fieldsOf(form), keepalive: true }));
  if (!saved || !form.isConnected) return;
  form.dataset.draftBasis = saved.stamp;
  markSaved(form, content);
}

on("input", "form[data-keeps]", (form) => (form.dataset.isEdited = true));
on("change", "form[data-keeps] select", (select) => saveSettings(select.form));
on("focusout", "form[data-keeps]", (form, { relatedTarget }) => {
  if (!relatedTarget?.closest(".draft-mark")) saveSettings(form);
});
addEventListener("beforeunload", () => root.querySelectorAll("form[data-keeps]").forEach(saveSettings));

// Both panes use one environment.
on("change", ".strip [name=environment]", ({ value }) => {
  for (const select of root.querySelectorAll(".strip [name=environment]")) select.value = value;
});

pollStates();
