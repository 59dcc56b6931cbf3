// The lists: a label filters as soon as it is chosen, and a menu closes once its move is made.

import { all } from "./dom.js";

document.querySelector("#search select")?.addEventListener("change", ({ target }) => target.form.requestSubmit());

// A sheet that is opened while the answer is awaited stays open.
const openAtSubmit = new WeakMap();
addEventListener("submit", ({ target }) => openAtSubmit.set(target, all(".sheet:popover-open")));
addEventListener("sent", ({ target }) => openAtSubmit.get(target).forEach((sheet) => sheet.togglePopover(false)));
