// The server draws every page. This script sends forms without leaving the page, and swaps in what comes back.
import { Idiomorph } from "./vendor/idiomorph.js";

const GONE = "The console does not answer. If you stopped it, run operon console again; this page keeps what you entered.";
const SIGNED_OUT = "The console was restarted. Open the address that it printed, and then reload this page.";

/** @type {EventSource | undefined} */
let stream;
/** The request in flight. Unless it is final, it gives way to anything that the user does.
 * @type {{ controller: AbortController, final: boolean } | undefined} */
let pending;
let unsaved = false;

/** @param {string} id */
function element(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {string} text */
function tell(text) {
  element("connection").textContent = text;
}

/**
 * @param {string} html a whole page
 * @param {boolean} keepTyping whether the focused input keeps its value
 */
function show(html, keepTyping) {
  const next = new DOMParser().parseFromString(html, "text/html");
  const page = next.getElementById("page");
  if (!page) return tell(html);
  document.title = next.title;
  Idiomorph.morph(element("page"), page, {
    ignoreActiveValue: keepTyping,
    callbacks: { beforeAttributeUpdated: (name) => name !== "open" },
  });
  numberLines();
  tell("");
}

// Browsers allow six connections to a server, so only a tab that is in sight holds one.
function follow() {
  stream?.close();
  if (document.hidden || pending || !element("page").hasAttribute("data-live")) return;
  const source = (stream = new EventSource(location.href));
  source.addEventListener("page", (event) => {
    show(JSON.parse(event.data), true);
    if (!element("page").hasAttribute("data-live")) source.close();
  });
  source.addEventListener("stale", (event) => tell(JSON.parse(event.data)));
  source.addEventListener("redirect", (event) => location.replace(JSON.parse(event.data)));
  source.addEventListener("error", () => tell(source.readyState === EventSource.CLOSED ? SIGNED_OUT : GONE));
}

/**
 * @param {string} url
 * @param {{ body?: URLSearchParams, casual?: boolean, final?: boolean }} options
 */
async function load(url, { body, casual = false, final = false }) {
  if (pending?.final) return; // A change that was asked for is neither sent twice nor abandoned.
  pending?.controller.abort();
  stream?.close();
  const request = (pending = { controller: new AbortController(), final });
  document.body.setAttribute("aria-busy", "true");
  try {
    const response = await fetch(url, { method: body ? "POST" : "GET", body, signal: request.controller.signal });
    if (response.redirected) {
      unsaved = false;
      return location.assign(response.url);
    }
    const html = await response.text();
    if (response.status === 401) tell(SIGNED_OUT);
    else if (body && !response.ok) tell(failure(html));
    else {
      if (!body) history.replaceState(null, "", url);
      show(html, casual);
      if (!casual) document.querySelector("[role=alert]")?.scrollIntoView({ block: "nearest" });
    }
  } catch {
    if (!request.controller.signal.aborted) tell(GONE);
  }
  if (pending === request) settle();
}

function settle() {
  pending = undefined;
  document.body.removeAttribute("aria-busy");
  follow();
}

/** Words an error page for the banner, so that the form under it is not lost. @param {string} html */
function failure(html) {
  const parts = new DOMParser().parseFromString(html, "text/html").querySelectorAll("main h1, main p");
  return Array.from(parts, (part) => part.textContent).join(" — ") || html;
}

/**
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} button null if the user only changed an input
 */
function send(form, button) {
  const fields = new URLSearchParams();
  const posts = (button?.getAttribute("formmethod") ?? form.method) === "post";
  for (const [name, value] of new FormData(form, button)) {
    if (posts || value !== "") fields.append(name, String(value));
  }
  const options = { casual: !button, final: button?.id === "confirm" };
  if (!posts) return load(location.pathname + (fields.size ? "?" + fields : ""), options);
  // A plan's options are in the form; those in the address may be older.
  return load(form.method === "post" ? location.href : location.pathname, { body: fields, ...options });
}

function numberLines() {
  const gutter = document.querySelector("[data-line-numbers]");
  const text = gutter?.nextElementSibling;
  if (gutter && text instanceof HTMLTextAreaElement) {
    gutter.textContent = text.value.split("\n").map((_, i) => i + 1).join("\n");
  }
}

/** @param {Event} event */
function inputOf(event) {
  const input = event.target;
  const isInput = input instanceof HTMLInputElement || input instanceof HTMLSelectElement || input instanceof HTMLTextAreaElement;
  return isInput ? input : undefined;
}

document.addEventListener("submit", (event) => {
  event.preventDefault();
  send(/** @type {HTMLFormElement} */ (event.target), event.submitter);
});

document.addEventListener("input", (event) => {
  const input = inputOf(event);
  if (!input?.form) return;
  unsaved ||= input.form.hasAttribute("data-guarded");
  if (pending && !pending.final) pending.controller.abort(); // Its answer would undo this input.
  if (input.hasAttribute("data-instant")) send(input.form, null);
  numberLines();
});

document.addEventListener("change", (event) => {
  const input = inputOf(event);
  if (input?.form?.hasAttribute("data-auto") && !input.matches("[data-instant], [data-manual]")) send(input.form, null);
});

document.addEventListener("click", async (event) => {
  const target = event.target instanceof Element ? event.target.closest("a, button") : null;
  if (target?.matches("[data-theme-switch]")) {
    const root = document.documentElement;
    const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    root.dataset.theme = dark ? "light" : "dark";
    document.cookie = `theme=${root.dataset.theme}; path=${new URL(document.baseURI).pathname}; max-age=31536000; samesite=lax`;
  } else if (target?.matches("[data-copy]")) {
    await navigator.clipboard.writeText(target.previousElementSibling?.textContent ?? "");
    target.textContent = "Copied";
    setTimeout(() => (target.textContent = "Copy"), 1500);
  } else if (target instanceof HTMLAnchorElement && !(event.metaKey || event.ctrlKey || event.shiftKey || target.target || target.hash)) {
    if (target.hasAttribute("data-discard")) unsaved = false;
    if (!unsaved) document.body.setAttribute("aria-busy", "true");
    if (target.hasAttribute("data-in-place")) {
      event.preventDefault();
      load(target.href, {});
    }
  }
});

document.addEventListener("keydown", (event) => {
  const search = document.getElementById("q");
  if (event.key === "/" && search && !inputOf(event)?.matches("select, [type=search]")) {
    event.preventDefault();
    search.focus();
  }
});

document.addEventListener("visibilitychange", follow);
addEventListener("beforeunload", (event) => unsaved && event.preventDefault());
addEventListener("pagehide", () => stream?.close());
addEventListener("pageshow", (event) => event.persisted && settle());
numberLines();
follow();
