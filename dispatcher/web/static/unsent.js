// A result's note and line comments, when the decision is not a retry. Resolve carries them, and the others ask first.
// What a decision does not carry stays stored, and the item's page goes on showing it.

import { commentField, commentsKey, placeOf } from "./diff-comments.js";
import { counted, element } from "./dom.js";
import { draftKey, forgetDraft } from "./drafts.js";
import { guard } from "./guard.js";
import { load, save } from "./storage.js";

const LEAVING_THEM = { accept: "Accept", "accept-last-green": "Accept", approve: "Approve", discard: "Discard" };

const noteKey = (address) => draftKey(address, "retry", "note");
const notesOf = (address) => load(noteKey(address)).filter(({ text }) => text.trim());

/** Add to a Resolve what was typed on the version that it is about. Return a function that forgets this. */
export function carryUnsent(address, body) {
  if (body.get("action") !== "resolve") return () => {};
  const version = `${body.get("run")} ${body.get("commit")}`; // as in decide.html
  const comments = load(commentsKey(address)).filter(({ commit }) => commit === body.get("commit"));
  const note = notesOf(address).find((draft) => draft.version === version);
  for (const comment of comments) body.append(...commentField(comment, body.get("commit")));
  if (note) body.append("note", note.text);
  return () => {
    forgetDraft(noteKey(address), version);
    save(commentsKey(address), load(commentsKey(address)).filter(({ id }) => !comments.some((sent) => sent.id === id)));
  };
}

function unsentText(address) {
  const counts = [[load(commentsKey(address)).length, "line comment"], [notesOf(address).length, "note"]];
  return counts.filter(([count]) => count).map(([count, noun]) => counted(count, noun)).join(" and ");
}

/** Return whether to go on with a form. If it would leave something unsent, the person is asked. */
export async function mayLeaveUnsent(form, body) {
  const isBulk = form.id === "accept-verified";
  const verb = isBulk ? "Accept" : LEAVING_THEM[body.get("action")];
  const addresses = isBulk ? body.getAll("item").map((id) => `/items/${encodeURIComponent(id)}`) : [form.getAttribute("action")];
  const unsent = addresses.filter(unsentText);
  if (!verb || !unsent.length) return true;

  const itemOf = (address) => decodeURIComponent(address.slice("/items/".length));
  const buttons = [element("button", { autofocus: "" }, "Go back"), element("button", { value: "yes" }, `${verb} anyway`)];
  const dialog = element(
    "dialog",
    { "aria-label": "Not sent" },
    ...unsent.map((address) => element("p", {}, `You wrote ${unsentText(address)} on item ${itemOf(address)}.`)),
    element("p", {}, `${verb} sends none of that to the engine. Retry does.`),
    element("form", { method: "dialog", class: "buttons" }, ...buttons),
  );
  document.body.append(dialog);
  dialog.showModal();
  for (const button of buttons) guard(button, "moved");
  await new Promise((resolve) => dialog.addEventListener("close", resolve));
  dialog.remove();
  return dialog.returnValue === "yes";
}

/** Show what was typed on an item whose page has no retry form now. */
function showUnsent() {
  const box = document.getElementById("unsent");
  if (!box) return;
  const { address } = box.dataset;
  const comments = load(commentsKey(address)).map((comment) => `${placeOf(comment)}: ${comment.text}`);
  const text = [...notesOf(address).map((note) => note.text), ...comments].join("\n");
  if (text === (box.querySelector("pre")?.textContent ?? "")) return;
  const forget = element("button", { type: "button" }, "Forget it");
  forget.addEventListener("click", () => {
    for (const key of [noteKey(address), commentsKey(address)]) save(key, []);
    showUnsent();
  });
  const summary = element("summary", {}, `Not sent: ${unsentText(address)}`);
  box.replaceChildren(text && element("details", { class: "drafts" }, summary, element("pre", {}, text), forget));
}

document.addEventListener("refreshed", showUnsent);
showUnsent();
