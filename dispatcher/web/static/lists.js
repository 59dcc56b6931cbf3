// The lists: a label filters as soon as it is chosen, and a menu closes once its move is made.

import { all } from "./dom.js";

document.querySelector("#search select")?.addEventListener("change", ({ target }) => target.form.requestSubmit());

// A sheet that is opened while the answer is awaited stays open.
addEventListener("sending", ({ detail: { onceTaken } }) => {
  for (const sheet of all(".sheet:popover-open")) onceTaken.push(() => sheet.isConnected && sheet.togglePopover(false));
});
