// The selected row of the inbox or of a list, and coming back to the same place after a visit to another page.

import { all, isOnScreen } from "./dom.js";

export const rows = () => all("[data-item]");
export const selected = () => document.querySelector("[data-selected]");
const rowOf = (item) => rows().find((row) => row.dataset.item === item);
const stored = () => JSON.parse(sessionStorage.place ?? "{}");

export function select(row) {
  selected()?.removeAttribute("data-selected");
  row.toggleAttribute("data-selected", true);
}

export function goTo(row) {
  if (!row) return;
  select(row);
  row.querySelector(".title").focus({ preventScroll: true });
  row.scrollIntoView({ block: "nearest" });
}

/** Move the selection. If it is out of sight, start again from the first row on the screen. */
export function step(by) {
  if (selected() && isOnScreen(selected())) goTo(rows()[rows().indexOf(selected()) + by]);
  else goTo(rows().find(isOnScreen) ?? rows()[0]);
}

function remember() {
  const row = [selected(), ...rows()].find((each) => each && isOnScreen(each));
  sessionStorage.place = JSON.stringify({
    order: rows().map(({ dataset }) => dataset.item),
    item: row?.dataset.item,
    top: row && scrollY ? row.getBoundingClientRect().top : null,
    isSelected: row === selected(),
  });
}

/** Go back to the remembered row or, if that has been decided, to the nearest one that has not. */
function restore() {
  const { order = [], item, top, isSelected } = stored();
  const place = order.indexOf(item);
  const nearest = place < 0 ? [item] : [...order.slice(place), ...order.slice(0, place).reverse()];
  const row = nearest.map(rowOf).find(Boolean);
  if (!row) return;
  if (typeof top === "number") scrollBy(0, row.getBoundingClientRect().top - top);
  if (isSelected) goTo(row);
}

const { visits } = document.querySelector("main").dataset;
if (visits) sessionStorage.place = JSON.stringify({ ...stored(), item: visits, isSelected: true });

if (document.getElementById("inbox")) {
  history.scrollRestoration = "manual";
  if (!location.hash) restore();
  addEventListener("pagehide", remember);
}

for (const type of ["click", "focusin"]) {
  addEventListener(type, ({ target }) => target.closest?.("[data-item]") && select(target.closest("[data-item]")));
}

// An undo selects what it has brought back, and a move in the queue follows its item.
addEventListener("sending", ({ target, detail: { onceTaken } }) => {
  const item = target.querySelector("[data-selects]")?.dataset.selects;
  if (item) onceTaken.push(() => document.addEventListener("refreshed", () => goTo(rowOf(item)), { once: true }));
});
