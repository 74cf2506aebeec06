// The host's side of MCP Apps: an app's frame, its handshake, its requests, and the list of its messages.

import { createElement, jsonOf, pause, replace, request, whenShown } from "./page.js";

const PROTOCOL_VERSION = "2026-01-26";
const SANDBOX_PREFIX = "ui/notifications/sandbox-";
const SERVER_METHODS = ["tools/call", "tools/list", "resources/read", "resources/list", "resources/templates/list"];

const START_SECONDS = 10;
const TEARDOWN_MS = 1000;
const MAX_HEIGHT = 800;
const MIN_HEIGHT = 40;
// A browser has only six connections to the portal, and the bench needs some.
const MAX_REQUESTS_AT_ONCE = 3;
const MAX_REQUESTS_A_MINUTE = 200;
const MAX_LISTED = 200;
const MAX_LISTED_CHARACTERS = 20_000;
const MAX_NOTICES = 3;

const INVALID_PARAMS = -32602;
const METHOD_NOT_FOUND = -32601;
const INTERNAL_ERROR = -32603;

// The specification's names for the portal's own colours and fonts.
const STYLE_VARIABLES = {
  "--color-background-primary": "--card",
  "--color-background-secondary": "--inset",
  "--color-text-primary": "--body-fg",
  "--color-text-secondary": "--muted",
  "--color-text-danger": "--bad",
  "--color-text-success": "--good",
  "--color-text-warning": "--warn",
  "--color-border-primary": "--line",
  "--color-ring-primary": "--accent",
  "--font-sans": "--sans",
  "--font-mono": "--mono",
};

const darkScheme = matchMedia("(prefers-color-scheme: dark)");

const failure = (code, message) => ({ error: { code, message } });

function elementIn(html) {
  return createElement("template", { innerHTML: html }).content.firstElementChild;
}

class App {
  constructor(view) {
    this.view = view;
    this.setup = JSON.parse(view.dataset.setup);
    delete view.dataset.setup;
    // It is "starting", "running", "stopping" or "stopped".
    this.state = "starting";
    this.ended = new AbortController();
    this.messageCount = 0;
    this.requestTimes = [];
    this.waitingRequests = [];
    this.activeRequests = 0;
    this.cancelUrls = new Set();

    this.frame = createElement("iframe", { title: "App sandbox", src: view.dataset.frame });
    this.frame.sandbox = "allow-scripts allow-forms";
    this.part("frame").append(this.frame);

    const options = { signal: this.ended.signal };
    addEventListener("message", (event) => event.source === this.frame.contentWindow && this.take(event.data), options);
    addEventListener("pagehide", () => this.stop(), options);
    darkScheme.addEventListener("change", () => this.tellContext(), options);
    this.part("stop").addEventListener("click", () => this.stopPolitely(), options);
    // This also fires when the view is taken off the page.
    this.sizes = new ResizeObserver(() => (view.isConnected ? this.tellContext() : this.stop()));
    this.sizes.observe(this.part("frame"));
    setTimeout(() => {
      if (this.state === "starting") this.stop(`It did not finish its handshake within ${START_SECONDS} seconds.`);
    }, START_SECONDS * 1000);
  }

  part(name) {
    return this.view.querySelector(`.app-${name}`);
  }

  setState(state, label, badge) {
    this.state = this.view.dataset.state = state;
    Object.assign(this.part("state"), { textContent: label, className: `badge app-state ${badge}` });
  }

  get context() {
    return {
      theme: darkScheme.matches ? "dark" : "light",
      containerDimensions: { width: this.frame.clientWidth, maxHeight: MAX_HEIGHT },
    };
  }

  tellContext() {
    const context = JSON.stringify(this.context);
    if (this.state !== "running" || context === this.toldContext) return;
    this.toldContext = context;
    this.send({ method: "ui/notifications/host-context-changed", params: this.context });
  }

  send(message) {
    if (this.state === "stopped") return;
    const whole = { jsonrpc: "2.0", ...message };
    this.list("host → app", whole);
    // An opaque origin cannot be named.
    this.frame.contentWindow?.postMessage(whole, "*");
  }

  take(message) {
    const method = typeof message?.method === "string" ? message.method : null;
    if (method?.startsWith(SANDBOX_PREFIX)) return this.takeFromSandbox(method.slice(SANDBOX_PREFIX.length), message.params);
    this.list("app → host", message);
    if (message?.jsonrpc !== "2.0") return;
    if (!method) {
      if (message.id === "teardown" && this.state === "stopping") this.stop();
    } else if (!("id" in message)) {
      this.takeNotification(method, message.params ?? {});
    } else if (SERVER_METHODS.includes(method)) {
      this.queue(message);
    } else {
      this.send({ id: message.id, ...this.answer(method, message.params ?? {}) });
    }
  }

  takeFromSandbox(name, params) {
    if (name === "stopped") return this.stop(params.reason);
    const loading = { jsonrpc: "2.0", method: `${SANDBOX_PREFIX}resource-ready`, params: { html: this.setup.html } };
    // A frame that was moved on the page loads again, and must not start the app a second time.
    if (this.hasLoaded) return this.stop("Its frame was loaded again.");
    this.hasLoaded = true;
    this.frame.contentWindow.postMessage(loading, "*");
  }

  takeNotification(method, params) {
    if (method === "ui/notifications/initialized" && this.state === "starting") {
      this.setState("running", "Running", "badge-ok");
      this.send({ method: "ui/notifications/tool-input", params: { arguments: this.setup.arguments } });
      this.send({ method: "ui/notifications/tool-result", params: this.setup.result });
      this.tellContext();
    } else if (method === "ui/notifications/size-changed" && Number.isFinite(params.height)) {
      this.frame.style.height = `${Math.min(Math.max(Math.ceil(params.height), MIN_HEIGHT), MAX_HEIGHT)}px`;
    }
  }

  answer(method, params) {
    switch (method) {
      case "ui/initialize":
        return { result: this.greeting() };
      case "ping":
        return { result: {} };
      case "ui/request-display-mode":
        return { result: { mode: "inline" } };
      case "ui/open-link":
        return this.offerLink(params.url);
      case "ui/message":
        return this.showMessage(params.content);
      default:
        return failure(METHOD_NOT_FOUND, `The Test Bench does not have ${method}`);
    }
  }

  greeting() {
    const styles = getComputedStyle(this.view);
    const variables = Object.entries(STYLE_VARIABLES).map(([name, own]) => [name, styles.getPropertyValue(own).trim()]);
    this.toldContext = JSON.stringify(this.context);
    return {
      protocolVersion: PROTOCOL_VERSION,
      hostInfo: this.setup.host,
      hostCapabilities: { openLinks: {}, message: { text: {} }, logging: {}, serverTools: {}, serverResources: {}, sandbox: { csp: this.setup.domains } },
      hostContext: {
        ...this.context,
        toolInfo: { tool: this.setup.tool },
        styles: { variables: Object.fromEntries(variables) },
        displayMode: "inline",
        availableDisplayModes: ["inline"],
        locale: navigator.language,
        timeZone: Intl.DateTimeFormat().resolvedOptions().timeZone,
        platform: "web",
      },
    };
  }

  /** Only the user opens it, after seeing where it leads. */
  offerLink(url) {
    if (typeof url !== "string" || !/^https?:\/\//i.test(url) || !URL.canParse(url)) return failure(INVALID_PARAMS, "Invalid URL");
    const { href } = new URL(url);
    this.notice("", "The app asks you to open ", createElement("a", { href, textContent: href, target: "_blank", rel: "noopener noreferrer" }));
    return { result: {} };
  }

  /** Only the user sends it to a model. */
  showMessage(content) {
    const text = [content].flat().map((block) => block?.text).filter((each) => typeof each === "string").join("\n");
    if (!text) return failure(INVALID_PARAMS, "The Test Bench takes only text in a message");
    const notice = this.notice("", `The app has a message for the model: ${text.slice(0, MAX_LISTED_CHARACTERS)} `);
    const box = this.view.closest(".chat")?.querySelector("[name=message]");
    if (box) {
      const onclick = () => {
        box.value = box.value ? `${box.value}\n${text}` : text;
        box.dispatchEvent(new Event("input", { bubbles: true }));
        box.focus();
      };
      notice.append(createElement("button", { type: "button", textContent: "Add to my message", onclick }));
    }
    return { result: {} };
  }

  notice(kind, ...contents) {
    const notices = this.part("notices");
    const notice = createElement("p", { className: `notice ${kind}`, role: kind === "bad" ? "alert" : "status" });
    notice.append(...contents);
    notices.append(notice);
    if (notices.children.length > MAX_NOTICES) notices.firstElementChild.remove();
    return notice;
  }

  queue(message) {
    const now = Date.now();
    this.requestTimes = [...this.requestTimes.filter((time) => now - time < 60_000), now];
    if (this.requestTimes.length > MAX_REQUESTS_A_MINUTE || this.waitingRequests.length > MAX_REQUESTS_A_MINUTE) {
      return this.stop(`It made over ${MAX_REQUESTS_A_MINUTE} requests of its server in a minute.`);
    }
    this.waitingRequests.push(message);
    if (this.activeRequests < MAX_REQUESTS_AT_ONCE) this.workOffRequests();
  }

  async workOffRequests() {
    this.activeRequests += 1;
    while (this.waitingRequests.length && this.state !== "stopped") {
      const { id, method, params } = this.waitingRequests.shift();
      const outcome = await this.askServer({ method, params });
      this.send({ id, ...(outcome ?? failure(INTERNAL_ERROR, "The portal gave no answer, and the outcome is unknown")) });
    }
    this.activeRequests -= 1;
  }

  async askServer(message) {
    const answer = await jsonOf(await request(this.view.dataset.requests, { method: "POST", body: new Blob([JSON.stringify(message)], { type: "application/json" }) }));
    if (!answer?.run) return answer;
    this.cancelUrls.add(answer.cancelUrl);
    if (this.state === "stopped") return this.cancelRequests();
    await this.showUntilEnded(elementIn(answer.run));
    this.cancelUrls.delete(answer.cancelUrl);
    return jsonOf(await request(answer.outcomeUrl, { method: "POST" }));
  }

  /** A request that takes long is shown as any run is, with its questions and its Cancel button. */
  async showUntilEnded(run) {
    const holder = this.part("calls").appendChild(createElement("div"));
    replace(holder.appendChild(createElement("div")), run);
    await new Promise((resolve) => {
      const check = () => holder.querySelector(".run:not([data-phase=ended])") ?? resolve();
      new MutationObserver(check).observe(holder, { childList: true });
      check();
    });
    holder.remove();
  }

  cancelRequests() {
    for (const url of this.cancelUrls) request(url, { method: "POST", keepalive: true });
    this.cancelUrls.clear();
  }

  list(direction, message) {
    const text = JSON.stringify(message, null, 2);
    const what = typeof message?.method === "string" ? message.method : message?.error ? "error" : "result" in Object(message) ? "result" : "not JSON-RPC";
    const details = createElement("details");
    details.append(
      createElement("summary", { className: "mono", textContent: `${direction} ${what.slice(0, 200)}` }),
      createElement("pre", { className: "code", textContent: text.length > MAX_LISTED_CHARACTERS ? `${text.slice(0, MAX_LISTED_CHARACTERS)}…` : text }),
    );
    const entries = this.part("messages");
    entries.appendChild(createElement("li", { value: ++this.messageCount })).append(details);
    if (entries.children.length > MAX_LISTED) entries.firstElementChild.remove();
    this.part("count").textContent = this.messageCount;
  }

  async stopPolitely() {
    if (this.state === "running") {
      this.setState("stopping", "Stopping", "");
      this.send({ id: "teardown", method: "ui/resource-teardown", params: { reason: "The user has stopped the app." } });
      await pause(TEARDOWN_MS);
    }
    this.stop();
  }

  /** `fault` is a sentence about the app, if it is not stopped at its user's wish. */
  stop(fault) {
    if (this.state === "stopped") return;
    const hadFocus = this.view.contains(document.activeElement);
    this.setState("stopped", "Stopped", fault ? "badge-failed" : "");
    if (fault) this.notice("bad", `The app was stopped. ${fault}`);
    this.ended.abort();
    this.sizes.disconnect();
    this.frame.remove();
    this.cancelRequests();
    if (hadFocus) this.view.closest(".app").querySelector(".app-starter button").focus();
  }
}

whenShown(".app-view", (view) => {
  view.closest(".app")?.querySelector(":scope > .verdict").replaceChildren();
  new App(view);
  view.querySelector(".app-stop").focus();
});
