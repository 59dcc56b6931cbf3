// The lists: a label filters as soon as it is chosen, and a menu closes once its move is made.

import { all } from "./dom.js";

document.querySelector("#search select")?.addEventListener("change", ({ target }) => target.form.requestSubmit());

addEventListener("sent", () => all(".sheet:popover-open").forEach((sheet) => sheet.togglePopover(false)));
