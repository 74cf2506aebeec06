// The live log. It asks for what follows its last line, so a reconnect loses and repeats nothing.

import { localTime, memory, on, request, toast, UNREACHABLE } from "./page.js";

const MOST_LINES = 2000;
const NO_LONGER_ALLOWED = 4401;

const terminal = document.querySelector(".terminal");
const [lines, link, search, scrolls, freeze, fold] = [
  ".log-lines", "[data-link]", "[type=search]", "[data-scrolls]", "[data-freeze]", "[data-fold]",
].map((selector) => terminal.querySelector(selector));

let level = "ALL";
let lastId = memory.get("log cleared at") ?? 0;
let waiting = [];
let drawing = null;

function filter(line) {
  const hasText = line.textContent.toLowerCase().includes(search.value.trim().toLowerCase());
  line.hidden = !hasText || (level !== "ALL" && line.dataset.level !== level);
}

function lineOf(entry) {
  const line = document.createElement("div");
  line.dataset.level = entry.level;
  for (const text of [localTime(entry.timestamp).slice(11), entry.level, entry.category, entry.message]) {
    line.append(Object.assign(document.createElement("span"), { textContent: text }), " ");
  }
  filter(line);
  return line;
}

function draw() {
  drawing = null;
  waiting = waiting.slice(-MOST_LINES);
  const isFrozen = freeze.ariaPressed === "true";
  freeze.textContent = isFrozen ? `Frozen (${waiting.length} new)` : "Freeze";
  if (isFrozen) return;
  lines.append(...waiting.splice(0).map(lineOf));
  while (lines.childElementCount > MOST_LINES) lines.firstElementChild.remove();
  follow();
}

function follow() {
  if (scrolls.checked && freeze.ariaPressed !== "true") lines.scrollTop = lines.scrollHeight;
}

function refilter() {
  for (const line of lines.children) filter(line);
  follow();
}

function showLink(text, tint) {
  link.textContent = text;
  link.className = `badge badge-${tint}`;
}

function connect(delay) {
  const socket = new WebSocket(`${location.origin.replace("http", "ws")}${terminal.dataset.socket}?after=${lastId}`);
  socket.onopen = () => {
    delay = 500;
    showLink("live", "ok");
  };
  socket.onmessage = ({ data }) => {
    const entry = JSON.parse(data);
    lastId = entry.id;
    waiting.push(entry);
    drawing ??= setTimeout(draw, 30);
  };
  socket.onclose = ({ code }) => {
    showLink(code === NO_LONGER_ALLOWED ? "signed out" : "reconnecting", "degraded");
    if (code !== NO_LONGER_ALLOWED) setTimeout(connect, delay, Math.min(delay * 2, 5000));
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
  memory.set("log is open", (fold.ariaExpanded = fold.ariaExpanded !== "true"));
});

on("click", "[data-clear-log]", async () => {
  memory.set("log cleared at", lastId);
  waiting = [];
  lines.replaceChildren();
  draw();
  const { clears } = terminal.dataset;
  if (clears && !(await request(clears, { method: "DELETE" }))) toast(UNREACHABLE);
});

search.addEventListener("input", refilter);
scrolls.addEventListener("change", follow);
new ResizeObserver(follow).observe(lines);
fold.ariaExpanded = memory.get("log is open") ?? true;
connect(500);
