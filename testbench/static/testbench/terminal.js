// The live log. It asks for what follows its last line, so a reconnect loses and repeats nothing.

import { UNREACHABLE, createElement, localTime, on, request, storage, toast } from "./page.js";

const MAX_LINES = 2000;
// The code with which the portal closes the socket of a user who has lost access.
const NO_LONGER_ALLOWED = 4401;
// Entries that arrive within this time are drawn together.
const DRAW_DELAY_MS = 30;
const FIRST_RECONNECT_MS = 500;
const MAX_RECONNECT_MS = 5000;

const terminal = document.querySelector(".terminal");
const lines = terminal.querySelector(".log-lines");
const status = terminal.querySelector("[data-link]");
const search = terminal.querySelector("[type=search]");
const autoScroll = terminal.querySelector("[data-scrolls]");
const freeze = terminal.querySelector("[data-freeze]");
const fold = terminal.querySelector("[data-fold]");

let level = "ALL";
let lastId = storage.get("log cleared at") ?? 0;
let waiting = [];
let drawTimer = null;

function filter(line) {
  const hasText = line.textContent.toLowerCase().includes(search.value.trim().toLowerCase());
  line.hidden = !hasText || (level !== "ALL" && line.dataset.level !== level);
}

function lineOf(entry) {
  const line = document.createElement("div");
  line.dataset.level = entry.level;
  const timeOfDay = localTime(entry.timestamp).split(" ")[1];
  for (const text of [timeOfDay, entry.level, entry.category, entry.message]) {
    line.append(createElement("span", { textContent: text }), " ");
  }
  filter(line);
  return line;
}

function draw() {
  drawTimer = null;
  waiting = waiting.slice(-MAX_LINES);
  const isFrozen = freeze.ariaPressed === "true";
  freeze.textContent = isFrozen ? `Frozen (${waiting.length} new)` : "Freeze";
  if (isFrozen) return;
  lines.append(...waiting.splice(0).map(lineOf));
  while (lines.childElementCount > MAX_LINES) lines.firstElementChild.remove();
  scrollToEnd();
}

function scrollToEnd() {
  if (autoScroll.checked && freeze.ariaPressed !== "true") lines.scrollTop = lines.scrollHeight;
}

function refilter() {
  for (const line of lines.children) filter(line);
  scrollToEnd();
}

function showStatus(text, tint) {
  status.textContent = text;
  status.className = `badge badge-${tint}`;
}

function connect(delay) {
  const socket = new WebSocket(`${location.origin.replace("http", "ws")}${terminal.dataset.socket}?after=${lastId}`);
  socket.onopen = () => {
    delay = FIRST_RECONNECT_MS;
    showStatus("live", "ok");
  };
  socket.onmessage = ({ data }) => {
    const entry = JSON.parse(data);
    lastId = entry.id;
    waiting.push(entry);
    drawTimer ??= setTimeout(draw, DRAW_DELAY_MS);
  };
  socket.onclose = ({ code }) => {
    if (code === NO_LONGER_ALLOWED) {
      showStatus("signed out", "degraded");
      return;
    }
    showStatus("reconnecting", "degraded");
    setTimeout(() => connect(Math.min(delay * 2, MAX_RECONNECT_MS)), delay);
  };
}

on("click", ".levels button", (chosen) => {
  level = chosen.textContent;
  for (const button of chosen.parentElement.children) button.ariaPressed = button === chosen;
  refilter();
});

on("click", "[data-freeze]", () => {
  freeze.ariaPressed = freeze.ariaPressed !== "true";
  draw();
});

on("click", "[data-fold]", () => {
  fold.ariaExpanded = fold.ariaExpanded !== "true";
  storage.set("log is open", fold.ariaExpanded);
});

function clearView() {
  storage.set("log cleared at", lastId);
  waiting = [];
  lines.replaceChildren();
  draw();
}

on("click", "[data-clear-log]", clearView);

on("click", "[data-delete-log]", async () => {
  if (!confirm("Clear the live log for everyone? Its lines cannot be brought back.")) return;
  clearView();
  const response = await request(terminal.dataset.clears, { method: "DELETE" });
  if (!response) toast(UNREACHABLE);
});

search.addEventListener("input", refilter);
autoScroll.addEventListener("change", scrollToEnd);
new ResizeObserver(scrollToEnd).observe(lines);
fold.ariaExpanded = storage.get("log is open") ?? true;
connect(FIRST_RECONNECT_MS);
