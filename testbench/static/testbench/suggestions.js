// The server's completions for a prompt's or a template's arguments.

import { on, pause, request } from "./page.js";

let lists = 0;
let latest;

async function suggest(input) {
  const ticket = (latest = {});
  await pause(120);
  if (latest !== ticket || !input.isConnected) return;
  const body = new URLSearchParams(new FormData(input.form));
  body.set("argument", input.dataset.suggests);
  const response = await request(input.form.dataset.completes, { method: "POST", body });
  const { values = [] } = (await response?.json().catch(() => null)) ?? {};
  if (latest !== ticket || !input.isConnected) return;
  if (!input.list) {
    input.setAttribute("list", `suggestions-${++lists}`);
    input.after(Object.assign(document.createElement("datalist"), { id: input.getAttribute("list") }));
  }
  input.list.replaceChildren(...values.map((value) => new Option(value, value)));
}

on("focusin", "[data-suggests]", suggest);
on("input", "[data-suggests]", suggest);
