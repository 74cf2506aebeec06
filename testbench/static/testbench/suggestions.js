// The server's completions for a prompt's or a template's arguments.

import { createElement, fieldsOf, jsonOf, on, pause, request } from "./page.js";

// The server is asked only once the user stops typing.
const TYPING_PAUSE_MS = 120;

let listCount = 0;
let newestRequest = 0;

function addList(input) {
  listCount += 1;
  const id = `suggestions-${listCount}`;
  input.setAttribute("list", id);
  input.after(createElement("datalist", { id }));
}

async function suggest(input) {
  newestRequest += 1;
  const thisRequest = newestRequest;
  const isStillWanted = () => newestRequest === thisRequest && input.isConnected;
  await pause(TYPING_PAUSE_MS);
  if (!isStillWanted()) return;
  const body = fieldsOf(input.form);
  body.set("argument", input.dataset.suggests);
  const completion = await jsonOf(await request(input.form.dataset.completes, { method: "POST", body }));
  if (!isStillWanted()) return;
  if (!input.list) addList(input);
  const values = completion?.values ?? [];
  input.list.replaceChildren(...values.map((value) => new Option(value, value)));
}

on("focusin", "[data-suggests]", suggest);
on("input", "[data-suggests]", suggest);
