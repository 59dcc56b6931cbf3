// The line comments that have not been sent yet: where they are kept, and their place in the retry form.
// A comment is {id, path, line, text, address}. One on a removed line also has `removed`, which is that
// line's text, and `old`, the commit in which it has that number.

const unstored = new Map(); // what the browser has refused to store, by key

export function retryForm() {
  return document.querySelector("form#retry");
}

function keyOf(form) {
  // `form.action` would be the field of that name.
  return `comments ${form.getAttribute("action")} ${form.dataset.commit}`;
}

export function storedComments() {
  const form = retryForm();
  if (!form) return [];
  try {
    return unstored.get(keyOf(form)) ?? JSON.parse(sessionStorage.getItem(keyOf(form))) ?? [];
  } catch {
    return [];
  }
}

export function storeComments(comments, form = retryForm()) {
  if (!form) return;
  try {
    if (comments.length) sessionStorage.setItem(keyOf(form), JSON.stringify(comments));
    else sessionStorage.removeItem(keyOf(form));
    unstored.delete(keyOf(form));
  } catch {
    unstored.set(keyOf(form), comments);
  }
  showInForm();
}

// Store a comment in the place of the one with its id. Without any text, it is removed.
export function storeComment(comment) {
  const comments = storedComments();
  const place = comments.findIndex((each) => each.id === comment.id);
  comments.splice(place < 0 ? comments.length : place, 1, comment);
  storeComments(comments.filter((each) => each.text.trim()));
}

export function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

export function placeOf(comment) {
  return `${comment.path}:${comment.line}${"removed" in comment ? " (removed)" : ""}`;
}

// List the comments in the form, each with the hidden field that sends it.
export function showInForm() {
  const box = document.getElementById("line-comments");
  const comments = storedComments();
  const shown = JSON.stringify(comments);
  if (!box || (box.shown === shown && box.hasChildNodes())) return; // a refresh must not take the focus
  box.shown = shown;
  box.replaceChildren();
  if (!comments.length) return;
  const count = comments.length === 1 ? "1 line comment goes" : `${comments.length} line comments go`;
  box.append(element("p", { class: "muted" }, `${count} with the retry:`), element("ul", {}, ...comments.map(listed)));
}

function listed(comment) {
  const { id, path, line, text, removed } = comment;
  const label = `Remove the comment on ${placeOf(comment)}`;
  const shortPlace = placeOf(comment).split("/").pop();
  return element(
    "li",
    { "data-comment": id },
    element("input", { type: "hidden", name: "comment", value: JSON.stringify({ path, line, text, removed }) }),
    element("a", { href: `${comment.address}#comment-${id}`, "data-diff": "show" }, element("code", {}, shortPlace), ` ${text.slice(0, 200)}`),
    element("button", { type: "button", class: "quiet", "data-diff": "remove", "aria-label": label }, "Remove"),
  );
}
