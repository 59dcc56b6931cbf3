// The keys. Each works the element whose `data-key` names it, if that is in the selected row or in no row.

import { all, isOnScreen } from "./dom.js";
import { holdKey } from "./guard.js";
import { goTo, rows, selected, step } from "./selection.js";

function focus(field) {
  if (!field.checkVisibility()) field.form.showPopover();
  field.focus();
}

function press(element) {
  const row = element.closest("[data-item]");
  if (element.matches("textarea")) return focus(element);
  if (element.dataset.guarded === "changed") return;
  // Nothing is decided out of sight. The key brings it into view instead.
  if ((row || element.form) && !isOnScreen(row ?? element)) return (row ?? element).scrollIntoView({ block: "center" });
  element.click();
  if (!("advances" in element.dataset) || document.querySelector("dialog[open]")) return;
  goTo(rows().slice(rows().indexOf(row) + 1).find((next) => !next.matches(".decided")));
  holdKey(element.dataset.key);
}

addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.defaultPrevented || document.body.inert || document.querySelector("dialog[open]")) return;
  if (target.matches("textarea, select, input")) {
    if (key === "Escape") target.blur();
    if (key === "Enter" && (event.ctrlKey || event.metaKey)) target.form?.requestSubmit();
    return;
  }
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (document.querySelector(":popover-open") && key !== "?") return;
  if (rows().length && ["j", "k"].includes(key)) return step(key === "j" ? 1 : -1);
  if (event.repeat) return; // a key that is held down must not decide one result after another
  const element =
    key === "Enter" && target === document.body
      ? selected()?.querySelector(".title")
      : all("[data-key]").find((each) => each.dataset.key === key && [null, selected()].includes(each.closest("[data-item]")));
  if (!element) return;
  event.preventDefault();
  press(element);
});

const note = document.getElementById("note");
if (note && location.hash === "#note") focus(note);

// A phone raises its keyboard only for a field that is focused within the tap itself.
addEventListener("click", (event) => {
  if (event.target.id !== "open-retry") return;
  event.preventDefault();
  focus(document.getElementById("note"));
});
