// The server draws every page. This script only fetches them again, so that they stay current.
"use strict";

const root = document.documentElement;
const one = (selector, within = document) => within.querySelector(selector);
const pollEvery = 1000, pollAtLeast = 5000, toastFor = 3500;

// A cookie outlasts a change of port, which local storage does not.
root.dataset.theme = document.cookie.match(/\bchandler-theme=(light|dark)/)?.[1] ?? "";

function switchTheme() {
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = dark ? "light" : "dark";
  document.cookie = `chandler-theme=${root.dataset.theme}; path=/; max-age=31536000; samesite=strict`;
}

let toastTimer;
function toast(text) {
  const box = one("#toast");
  (one("dialog[open]") ?? document.body).append(box); // A dialog covers all else.
  box.textContent = text;
  box.className = "";
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (box.className = "faded"), toastFor);
}

function offline(text) {
  one("#offline").hidden = !text;
  if (one("#offline span").textContent !== text) one("#offline span").textContent = text;
}

async function copy(id) {
  try {
    await navigator.clipboard.writeText(document.getElementById(id).textContent);
    toast("Copied");
  } catch {
    toast("The browser did not allow copying. Select the text instead.");
  }
}

// load returns a page's main element, or null after it has shown an error.
async function load(url, options) {
  let response, text;
  try {
    response = await fetch(url, { ...options, headers: { "Console-Script": "1" } });
    text = await response.text();
  } catch {
    offline("The console has stopped, so this page is out of date. Run chandler console again.");
    return null;
  }
  const main = one("main", new DOMParser().parseFromString(text, "text/html"));
  if (!main) {
    toast(text);
  } else if (main.hasAttribute("data-offline") && !one("main[data-offline]")) {
    offline("The cluster does not answer" + (options ? ". Try again in a moment." : ", so this page may be out of date."));
  } else {
    offline("");
    return { main, movedTo: response.redirected && response.url };
  }
  return null;
}

// morph changes only what differs, so that focus, selection and open details stay.
function morph(node, fresh) {
  if (node.isEqualNode(fresh)) return;
  if (node.nodeName !== fresh.nodeName || node.id !== fresh.id || node.nodeType !== Node.ELEMENT_NODE) return node.replaceWith(fresh);
  for (const { name } of [...node.attributes]) if (name !== "open" && name !== "aria-busy" && !fresh.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  const old = [...node.childNodes], next = [...fresh.childNodes];
  next.forEach((child, i) => (old[i] ? morph(old[i], child) : node.append(child)));
  old.slice(next.length).forEach((child) => child.remove());
}

let latest = 0;
async function refresh() {
  const turn = ++latest, page = await load(location.href);
  if (!page || turn !== latest) return;
  if (page.movedTo) return location.replace(page.movedTo);
  const main = one("main");
  // The failure may be temporary.
  if (page.main.dataset.page === "problem") page.main.dataset.poll = "";
  if (page.main.dataset.page === main.dataset.page && one("#live", main)) morph(one("#live"), one("#live", page.main));
  else morph(main, page.main);
}

// poll asks less often when answers are slow, so that an open tab does not overload the cluster.
async function poll() {
  const began = performance.now();
  if (!document.hidden && one("main[data-poll]")) await refresh();
  const refused = one("main[data-page=problem]:not([data-offline])");
  setTimeout(poll, refused ? pollAtLeast : Math.min(Math.max(pollEvery, 3 * (performance.now() - began)), pollAtLeast));
}

// post sends a form without leaving the page, so that nothing entered is lost if it fails.
async function post(form, button) {
  if (form.ariaBusy === "true") return;
  const body = new URLSearchParams(new FormData(form, button));
  form.ariaBusy = "true";
  const page = await load(form.getAttribute("action") ?? location.href, { method: "POST", body });
  if (page?.movedTo) return location.assign(page.movedTo);
  form.ariaBusy = null;
  if (!page) return;
  if (page.main.dataset.page !== one("main").dataset.page) {
    one("#dialog").replaceChildren(page.main.lastElementChild);
    return one("#dialog").showModal();
  }
  one("main").replaceWith(page.main);
  guardConfirmation();
  const focus = one("#manifest, [data-fault], [aria-invalid]");
  focus?.focus({ preventScroll: true });
  focus?.scrollIntoView({ block: "center" });
  if (one("#yaml")) await copy("yaml");
}

function guardConfirmation() {
  const input = one("[data-expect]");
  if (input) one("#submit").disabled = input.value.trim() !== input.dataset.expect;
}

function checkJSON(editor) {
  editor.parentElement.querySelector(".syntax")?.remove();
  try {
    if (editor.value.trim()) JSON.parse(editor.value);
  } catch (error) {
    one(".notes", editor.parentElement).append(Object.assign(document.createElement("p"), { className: "error syntax", textContent: error.message }));
  }
}

addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  event.preventDefault();
  post(event.target, event.submitter);
});

let filterTimer;
addEventListener("input", ({ target }) => {
  guardConfirmation();
  one("#manifest")?.remove(); // It no longer matches the form.
  if (!target.form?.hasAttribute("data-filter")) return;
  clearTimeout(filterTimer);
  filterTimer = setTimeout(() => {
    const query = new URLSearchParams([...new FormData(target.form)].filter(([, value]) => value));
    history.replaceState(null, "", location.pathname + (query.size ? "?" + query : ""));
    refresh();
  }, 150);
});

addEventListener("change", ({ target }) => target.matches("[data-json]") && checkJSON(target));

addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  if (target.id === "dialog") target.close();
  if (!button) return;
  if (button.id === "theme") switchTheme();
  if (button.dataset.copy) copy(button.dataset.copy);
  if ("close" in button.dataset) one("#dialog").open ? one("#dialog").close() : history.back();
  const rows = button.closest("fieldset")?.querySelector(".rows");
  if ("add" in button.dataset) {
    const input = one("input", rows.appendChild(rows.firstElementChild.cloneNode(true)));
    input.value = input.placeholder = "";
    input.focus();
  }
  if ("remove" in button.dataset) {
    if (rows.children.length > 1) button.parentElement.remove();
    else one("input", rows).value = "";
    one("input", rows.lastElementChild).focus();
  }
});

addEventListener("keydown", (event) => {
  if (event.key === "/" && one("#search") && !event.target.matches("input, textarea, select")) {
    event.preventDefault();
    one("#search").focus();
  }
});

// The browser may restore a page from its cache while its form is still marked as submitting.
addEventListener("pageshow", () => document.querySelectorAll("form[aria-busy]").forEach((form) => (form.ariaBusy = null)));

addEventListener("DOMContentLoaded", () => {
  // Remove credentials from the page when their dialog closes.
  one("#dialog").addEventListener("close", ({ target }) => {
    document.body.append(one("#toast"));
    target.replaceChildren();
  });
  const url = new URL(location);
  if (url.searchParams.has("done")) {
    toast(one("#toast").textContent);
    url.searchParams.delete("done");
    history.replaceState(null, "", url);
  }
  guardConfirmation();
  setTimeout(poll, one("#loading") ? 0 : pollEvery);
});
