// How every page sends a form: after its question, if it has one, and only once.

const SENDS = "button:not([type=button]), input[type=submit], [hx-post]:is(button, a)";

// By the second click of a double click, the first one's request may have ended.
document.addEventListener(
  "click",
  (event) => {
    if (event.detail < 2 || !event.target.closest(SENDS)) return;
    event.preventDefault();
    event.stopPropagation();
  },
  { capture: true },
);

document.addEventListener(
  "submit",
  (event) => {
    const question = event.submitter?.dataset.confirm ?? event.target.dataset.confirm;
    if (question && !confirm(question)) event.preventDefault();
  },
  { capture: true },
);

// htmx would send it again as soon as the first request has ended.
document.addEventListener("htmx:confirm", (event) => {
  const { elt: element, verb, triggeringEvent } = event.detail;
  const isPressed = ["click", "submit"].includes(triggeringEvent?.type);
  if (verb === "post" && isPressed && element.matches(".htmx-request")) event.preventDefault();
});

// The Test Bench shows its own errors. Any other page stays as it is, and gets a notice.
document.addEventListener("htmx:responseError", ({ detail: { xhr } }) => {
  if (document.querySelector(".toast")) return;
  const isProblemDocument = xhr.getResponseHeader("Content-Type")?.includes("problem+json");
  const notice = document.querySelector(".request-error") ?? document.createElement("p");
  notice.className = "request-error";
  notice.role = "alert";
  notice.textContent = isProblemDocument
    ? JSON.parse(xhr.responseText).detail
    : `The portal answered HTTP ${xhr.status}. Reload the page.`;
  document.body.append(notice);
});

document.addEventListener("htmx:afterOnLoad", ({ detail }) => {
  if (detail.successful) document.querySelector(".request-error")?.remove();
});
