// The page works without this. It adds the keys, the choice of theme, and the refresh of what is live.
"use strict";

const root = document.documentElement;
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
if (localStorage.theme) root.dataset.theme = localStorage.theme;

function toggleTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  localStorage.theme = root.dataset.theme = (root.dataset.theme || system) === "dark" ? "light" : "dark";
}

// The selected row is remembered by its item, so a key never lands on one that has moved under it.
const rows = () => all("[data-item]");
const selected = () => rows().find((row) => row.dataset.item === sessionStorage.item);

function select(row) {
  rows().forEach((other) => other.classList.toggle("selected", other === row));
  if (row) sessionStorage.item = row.dataset.item;
}

function step(by) {
  const row = rows()[selected() ? rows().indexOf(selected()) + by : 0];
  if (!row) return;
  select(row);
  row.querySelector(".title").focus();
}

function onKey(event) {
  if (event.target.matches("textarea, select")) {
    if (event.key === "Escape") event.target.blur();
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) event.target.form.querySelector("[value=retry]").click();
    return;
  }
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (rows().length && ["j", "k"].includes(event.key)) return step(event.key === "j" ? 1 : -1);
  if (event.repeat) return; // a key that is held down must not decide one result after another
  if (event.key === "Enter" && event.target === document.body) return selected()?.querySelector(".title").click();
  const target = all("[data-key]").find(
    (element) => element.dataset.key === event.key && [null, selected()].includes(element.closest("[data-item]")),
  );
  if (!target) return;
  event.preventDefault();
  if (target.matches("textarea")) target.focus();
  else target.click();
}

function onSubmit(event) {
  const row = event.target.closest("[data-item]");
  if (row && row === selected()) sessionStorage.item = rows()[rows().indexOf(row) + 1]?.dataset.item ?? "";
  if (event.submitter?.value === "dismiss") {
    event.preventDefault();
    fetch(event.target.getAttribute("action"), { method: "POST", body: new URLSearchParams({ action: "dismiss" }), redirect: "manual" });
    event.target.remove();
  }
}

async function refresh() {
  for (const part of document.hidden ? [] : all("[data-refresh]")) {
    try {
      const page = new DOMParser().parseFromString(await (await fetch(part.dataset.refresh)).text(), "text/html");
      const fresh = page.getElementById(part.id);
      if (!fresh || fresh.outerHTML === part.served) continue;
      fresh.served = fresh.outerHTML;
      all("details[open]", part).forEach(({ id }) => page.getElementById(id)?.setAttribute("open", ""));
      part.replaceWith(fresh);
      select(selected());
    } catch {
      // The server is away for now.
    }
  }
  setTimeout(refresh, 1500);
}

addEventListener("DOMContentLoaded", () => {
  document.getElementById("theme").addEventListener("click", toggleTheme);
  addEventListener("keydown", onKey);
  addEventListener("submit", onSubmit);
  select(selected());
  if (location.hash === "#note") document.getElementById("note")?.focus();
  setTimeout(refresh, 700);
});
