// Sending forms without leaving the page, and keeping what is typed until the server has taken it.

import { all, parse } from "./dom.js";
import { FROM_SCRIPT, errorIn, refresh, showTrouble } from "./live.js";

const fields = (within) => all("form textarea[name]", within);
const draftKey = ({ form, name }) => `draft ${form.getAttribute("action")} ${form.elements.path?.value ?? name}`;

async function send(form) {
  const body = new URLSearchParams(new FormData(form));
  const response = await fetch(form.getAttribute("action"), { method: "POST", headers: FROM_SCRIPT, body });
  if (!response.ok) return showTrouble(errorIn(parse(await response.text())));
  const { done, next } = await response.json();
  if (done) form.dispatchEvent(new Event("sent", { bubbles: true }));
  if (!next) return refresh();
  location.assign(next);
  await new Promise((resolve) => addEventListener("pagehide", resolve)); // the form stays busy until then
}

addEventListener("submit", async (event) => {
  const form = event.target;
  if (event.defaultPrevented || form.getAttribute("method") !== "post") return;
  event.preventDefault();
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  await send(form).catch(() => showTrouble("The server did not answer, so that may not have been done. What you typed is kept."));
  form.ariaBusy = null;
});

addEventListener("input", ({ target }) => {
  if (fields().includes(target)) sessionStorage.setItem(draftKey(target), target.value);
});

addEventListener("sent", ({ target }) => {
  for (const field of fields(target)) {
    sessionStorage.removeItem(draftKey(field));
    field.value = "";
  }
});

function restoreDrafts() {
  for (const field of fields()) {
    const draft = sessionStorage.getItem(draftKey(field));
    if (draft !== null && draft !== field.value) field.value = draft;
  }
}

document.addEventListener("refreshed", restoreDrafts);
restoreDrafts();
