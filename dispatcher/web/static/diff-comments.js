// The line comments that have not been sent yet: where they are kept, and their place in the retry form.
// A comment is {id, path, line, text, quote, commit, address}. `quote` is the text of its line, and `commit` is the
// result's commit when it was written. One on a removed line also has `old`, the commit in which it has that number.

import { counted, element } from "./dom.js";
import { load, save } from "./storage.js";

const retryForm = () => document.querySelector("form#retry");

export const commentsKey = (address) => `comments ${decodeURIComponent(address)}`;
export const shownCommit = () => retryForm()?.dataset.commit;
export const placeOf = (comment) => `${comment.path}:${comment.line}${comment.old ? " (removed)" : ""}`;

export function storedComments() {
  return retryForm() ? load(commentsKey(retryForm().getAttribute("action"))) : [];
}

export function storeComments(comments) {
  if (retryForm()) save(commentsKey(retryForm().getAttribute("action")), comments);
  showInForm();
}

// Store a comment in the place of the one with its id. Without any text, it is removed.
export function storeComment(comment) {
  const comments = storedComments();
  const place = comments.findIndex((each) => each.id === comment.id);
  comments.splice(place < 0 ? comments.length : place, 1, comment);
  storeComments(comments.filter((each) => each.text.trim()));
}

// Return the name and value of the field that sends a comment with a decision on `commit`.
// On another commit its number may be another line's, so it goes in the note, with the line that it was about.
export function commentField(comment, commit) {
  const { path, line, text, quote, old } = comment;
  if (comment.commit !== commit) return ["note", `On ${placeOf(comment)} of an earlier version, which read "${quote.trim()}": ${text}`];
  return ["comment", JSON.stringify({ path, line, text, removed: old ? quote : undefined })];
}

// List the comments in the form, each with the hidden field that sends it.
export function showInForm() {
  const box = document.getElementById("line-comments");
  const comments = storedComments();
  const shown = JSON.stringify([comments, shownCommit()]);
  if (!box || (box.shown === shown && box.hasChildNodes())) return; // a refresh must not take the focus
  box.shown = shown;
  box.replaceChildren();
  const current = comments.filter(({ commit }) => commit === shownCommit());
  const earlier = comments.filter((each) => !current.includes(each));
  box.append(...list(current, "muted", "with the retry:"));
  box.append(...list(earlier, "warning", "in the retry's note, because the branch has changed:"));
}

function list(comments, tone, where) {
  if (!comments.length) return [];
  const heading = `${counted(comments.length, "line comment")} ${comments.length === 1 ? "goes" : "go"} ${where}`;
  return [element("p", { class: tone }, heading), element("ul", {}, ...comments.map(listed))];
}

function listed(comment) {
  const [name, value] = commentField(comment, shownCommit());
  const label = `Remove the comment on ${placeOf(comment)}`;
  const words = [element("code", {}, placeOf(comment).split("/").pop()), ` ${comment.text}`];
  const link = { href: `${comment.address}#comment-${comment.id}`, "data-diff": "show" };
  return element(
    "li",
    { "data-comment": comment.id },
    element("input", { type: "hidden", name, value }),
    name === "comment" ? element("a", link, ...words) : element("span", { title: comment.quote }, ...words),
    element("button", { type: "button", class: "quiet", "data-diff": "remove", "aria-label": label }, "Remove"),
  );
}

// Forget the comments that a retry has taken. One that was written or changed meanwhile stays.
addEventListener("sending", ({ detail: { address, body, onceTaken } }) => {
  const isSent = (comment) => body.has(...commentField(comment, body.get("commit")));
  onceTaken.push(() => save(commentsKey(address), load(commentsKey(address)).filter((comment) => !isSent(comment))));
});
