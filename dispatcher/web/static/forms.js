// Sending forms without leaving the page.

import { parse } from "./dom.js";
import { sending } from "./drafts.js";
import { leaveFor } from "./guard.js";
import { FROM_SCRIPT, errorIn, refresh, showOwnRefusal, showOwnTrouble, showTrouble } from "./live.js";
import { carryUnsent, mayLeaveUnsent } from "./unsent.js";

async function send(form) {
  // These are read first, since a refresh can change or remove the form while a question or the answer is awaited.
  const address = form.getAttribute("action");
  const body = new URLSearchParams(new FormData(form));
  const onceTaken = [sending(form), carryUnsent(address, body)]; // the functions to call if the server takes it
  form.dispatchEvent(new CustomEvent("sending", { bubbles: true, detail: { address, body, onceTaken } }));
  if (!(await mayLeaveUnsent(form, body))) return;

  const response = await fetch(address, { method: "POST", headers: FROM_SCRIPT, body });
  if (!response.ok) return showOwnTrouble(errorIn(parse(await response.text())));
  const { done, next, refusal } = await response.json();
  showOwnTrouble("");
  showOwnRefusal(refusal);
  if (!done) return void refresh(); // not awaited, so that the form can be sent again as soon as the refusal is shown
  for (const action of onceTaken) action();
  if (next) leaveFor(next);
  else await refresh();
}

addEventListener("submit", async (event) => {
  const form = event.target;
  if (event.defaultPrevented || form.getAttribute("method") !== "post") return;
  event.preventDefault();
  if (form.ariaBusy || document.body.inert) return;
  form.ariaBusy = "true";
  await send(form).catch(() => showTrouble("The server did not answer, so that may not have been done. What you typed is kept."));
  form.ariaBusy = null;
});
