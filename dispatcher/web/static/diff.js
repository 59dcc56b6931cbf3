// The diff: unfolding a long line, and writing a comment under a line.
// A comment is stored as it is typed, so neither a reload nor sending the form can lose it.

import { placeOf, showInForm, shownCommit, storeComment, storeComments, storedComments } from "./diff-comments.js";
import { element } from "./dom.js";

const LONGEST_COMMENT = 5000; // as in comments.py
const LONGEST_QUOTE = 300;
const LINE_BUTTON = ".diff .number button";

let editor = null; // {comment, line, row}. The comment is as it was when the editor opened

// Return what names a line of the diff in a comment.
function locate(line) {
  const place = { path: line.closest(".diff").dataset.path, line: Number(line.querySelector(".number").textContent) };
  const quote = [...line.querySelector("code").textContent].slice(0, LONGEST_QUOTE).join("");
  const old = line.matches(".removed") ? line.closest("#diff").dataset.old : undefined;
  return { ...place, quote, old, commit: shownCommit() };
}

// Return the line that a comment is about, if it is on this page.
function lineOf(comment) {
  const file = [...document.querySelectorAll(".diff[data-path]")].find((each) => each.dataset.path === comment.path);
  const isRemoved = Boolean(comment.old);
  if (!file || comment.commit !== shownCommit() || (isRemoved && comment.old !== file.closest("#diff").dataset.old)) return undefined;
  const numbers = file.querySelectorAll(`${isRemoved ? ".removed" : ":is(.added, .context)"} > .number`);
  return [...numbers].find((number) => Number(number.textContent) === comment.line)?.parentElement;
}

function button(action, label, attributes = {}) {
  return element("button", { type: "button", "data-diff": action, ...attributes }, label);
}

function commentRow(comment, content, buttons) {
  const box = element("div", { class: "comment-box" }, ...content, element("div", { class: "comment-buttons" }, ...buttons));
  const attributes = { class: "line-comment", id: `comment-${comment.id}`, "data-comment": comment.id };
  return element("tr", attributes, element("td", { colspan: 3 }, box));
}

// Make the page show the stored comments. Rows that are already right stay, and so does the focus.
function showComments() {
  if (editor && !editor.row.isConnected) editor = null;
  const comments = storedComments();
  for (const row of document.querySelectorAll(".line-comment")) {
    if (row !== editor?.row && !comments.some((each) => each.id === row.dataset.comment)) row.remove();
  }
  for (const comment of comments.filter((each) => !document.getElementById(`comment-${each.id}`))) {
    const buttons = [button("edit", "Edit"), button("remove", "Remove", { class: "quiet" })];
    lineOf(comment)?.after(commentRow(comment, [element("p", {}, comment.text)], buttons));
  }
  showInForm();
}

function openEditor(line) {
  closeEditor();
  const shown = line.nextElementSibling?.matches(".line-comment") ? line.nextElementSibling : null;
  const comment = storedComments().find((each) => each.id === shown?.dataset.comment) ?? {
    id: Math.random().toString(36).slice(2),
    text: "",
    address: location.pathname + location.search,
    ...locate(line),
  };
  const field = element("textarea", { rows: 3, "aria-label": `Comment on ${placeOf(comment)}` }, comment.text);
  const buttons = [button("save", "Save"), button("cancel", "Cancel", { class: "quiet" })];
  editor = { comment, line, row: commentRow(comment, [field, element("p", { role: "alert" })], buttons) };
  shown?.remove();
  line.after(editor.row);
  field.focus({ preventScroll: true });
  field.setSelectionRange(field.value.length, field.value.length);
  editor.row.scrollIntoView({ block: "nearest" });
}

// Close the editor, keeping what was typed. Return its line.
function closeEditor() {
  const closed = editor;
  editor = null;
  closed?.row.remove();
  showComments();
  return closed?.line;
}

function focusLine(line) {
  line?.querySelector(LINE_BUTTON).focus({ preventScroll: true });
}

// Each file is one stop for Tab, or a page would have 1,500. The arrow keys move within it.
function makeTabStop(lineButton) {
  for (const other of lineButton.closest(".diff").querySelectorAll('.number [tabindex="0"]')) other.tabIndex = -1;
  lineButton.tabIndex = 0;
}

function setUp() {
  for (const file of document.querySelectorAll(".diff[data-path]")) {
    const first = file.querySelector(LINE_BUTTON);
    if (first && !file.querySelector('.number [tabindex="0"]')) makeTabStop(first);
  }
  showComments();
}

const ACTIONS = {
  unfold(control) {
    const rest = control.parentElement.querySelector("code > span");
    rest.hidden = !rest.hidden;
    control.setAttribute("aria-expanded", String(!rest.hidden));
    if (rest.hidden) control.scrollIntoView({ block: "nearest" });
  },
  save: () => focusLine(closeEditor()),
  cancel() {
    storeComment(editor.comment);
    focusLine(closeEditor());
  },
  edit: (control) => openEditor(control.closest("tr").previousElementSibling),
  remove(control) {
    const id = control.closest("[data-comment]").dataset.comment;
    const line = control.closest(".line-comment")?.previousElementSibling;
    const form = control.form;
    storeComments(storedComments().filter((each) => each.id !== id));
    if (editor?.comment.id === id) closeEditor();
    showComments();
    focusLine(line);
    form?.querySelector("#line-comments button")?.focus({ preventScroll: true });
  },
  show(control, event) {
    const row = document.getElementById(`comment-${control.closest("[data-comment]").dataset.comment}`);
    if (!row) return; // it is on another page, to which the link leads
    event.preventDefault();
    row.closest("details").open = true;
    row.scrollIntoView({ block: "center" });
    row.querySelector("textarea, button").focus({ preventScroll: true });
  },
};

document.addEventListener("click", (event) => {
  const control = event.target.closest("[data-diff]");
  const line = event.target.closest(".diff tr");
  const isSelecting = !event.target.closest("button") && !getSelection().isCollapsed;
  if (control) ACTIONS[control.dataset.diff](control, event);
  else if (line?.querySelector(LINE_BUTTON) && !event.target.closest("a") && !isSelecting) openEditor(line);
});

// A double click selects a word. Its first click was not meant to open the editor.
document.addEventListener("dblclick", (event) => {
  if (editor?.line.contains(event.target) && !getSelection().isCollapsed) closeEditor();
});

document.addEventListener("input", ({ target }) => {
  if (!editor?.row.contains(target)) return;
  storeComment({ ...editor.comment, text: target.value });
  const excess = [...target.value.trim()].length - LONGEST_COMMENT;
  const warning = `A comment can have ${LONGEST_COMMENT.toLocaleString("en")} characters. Take out ${excess.toLocaleString("en")}.`;
  editor.row.querySelector('[role="alert"]').textContent = excess > 0 ? warning : "";
});

document.addEventListener("focusin", ({ target }) => {
  if (target.matches(LINE_BUTTON)) makeTabStop(target);
});

// This captures, so that the page's own keys never see a key that is used here.
document.addEventListener(
  "keydown",
  (event) => {
    const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    const isClosing = event.key === "Escape" || (event.key === "Enter" && (event.ctrlKey || event.metaKey));
    if (isClosing && !event.isComposing && editor?.row.contains(event.target)) {
      ACTIONS.save();
    } else if (step && event.target.matches(LINE_BUTTON)) {
      const buttons = [...document.querySelectorAll(".diff[open] .number button")];
      buttons[buttons.indexOf(event.target) + step]?.focus();
    } else {
      return;
    }
    event.preventDefault();
    event.stopPropagation();
  },
  true,
);

document.addEventListener("refreshed", setUp);
addEventListener("pageshow", setUp);
setUp();
