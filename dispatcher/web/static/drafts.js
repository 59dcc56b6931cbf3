// What is typed in a form is kept until the server has taken it. A draft is {version, text}.
// It belongs to the version that it was typed on: the field's `data-version`, or else the text that the field came with.
// A draft of another version is shown under the field, and goes into it only when the person says so.

import { all, element } from "./dom.js";
import { load, save } from "./storage.js";

const fields = (within) => all("form[method=post] :is(textarea, input:not([type]), input[type=text])[name]", within);
const versionOf = (field) => field.dataset.version ?? field.defaultValue;
const draftOf = (field) => load(keyOf(field)).find(({ version }) => version === versionOf(field));

export const draftKey = (address, action, name) => `draft ${decodeURIComponent(address)} ${action} ${name}`;

function keyOf({ form, name }) {
  const { action, path } = form.elements; // so `form.action` is that field, and not the address
  return draftKey(form.getAttribute("action"), action?.value, path?.value ?? name);
}

export function forgetDraft(key, version) {
  save(key, load(key).filter((draft) => draft.version !== version));
}

function keep(field, text) {
  const [key, version] = [keyOf(field), versionOf(field)];
  forgetDraft(key, version);
  if (text !== field.defaultValue) save(key, [...load(key), { version, text }]);
}

/** Note what a form is sending. Return a function that forgets this, and keeps whatever has been typed since. */
export function sending(form) {
  const sent = fields(form).map((field) => [field, field.value, keyOf(field), versionOf(field)]);
  return () => {
    for (const [field, text, key, version] of sent) {
      if (field.value === text) forgetDraft(key, version);
      if (field.defaultValue || !field.form) continue; // a refresh may have taken it out of its form
      if (field.value !== text && field.value.startsWith(text)) keep(field, field.value.slice(text.length).trimStart());
      show(field);
    }
  };
}

function show(field) {
  const text = draftOf(field)?.text ?? field.defaultValue;
  if (field.value !== text) field.value = text;

  const earlier = load(keyOf(field)).filter(({ version }) => version !== versionOf(field));
  const isChanged = Boolean(field.matches("textarea") && field.defaultValue && draftOf(field));
  const present = field.nextElementSibling?.matches(".drafts") ? field.nextElementSibling : null;
  const shown = JSON.stringify([earlier, isChanged]);
  if (present?.shown === shown) return; // a refresh must not take the focus
  present?.remove();
  const remarks = [...(isChanged ? [unsavedRemark(field)] : []), ...earlier.map((draft) => earlierRemark(field, draft))];
  if (remarks.length) field.after(Object.assign(element("div", { class: "drafts", "data-own": "" }, ...remarks), { shown }));
}

function button(field, label, action) {
  const made = element("button", { type: "button" }, label);
  made.addEventListener("click", () => {
    action();
    show(field);
  });
  return made;
}

function unsavedRemark(field) {
  const revert = button(field, "Drop my changes", () => keep(field, field.defaultValue));
  return element("p", { class: "spread muted" }, "Your changes are not saved yet.", revert);
}

function earlierRemark(field, { version, text }) {
  const forget = () => forgetDraft(keyOf(field), version);
  const use = () => {
    forget();
    keep(field, field.defaultValue ? text : `${field.value}\n${text}`.trim());
  };
  const buttons = [button(field, field.defaultValue ? "Use it instead" : "Use it", use), button(field, "Forget it", forget)];
  return element(
    "div",
    {},
    element("p", { class: "warning" }, "You typed this on an earlier version, and did not send it."),
    element("pre", {}, text),
    element("div", { class: "buttons" }, ...buttons),
  );
}

addEventListener("input", ({ target }) => {
  if (!fields().includes(target)) return;
  keep(target, target.value);
  show(target);
});

const showAll = () => fields().forEach(show);
document.addEventListener("refreshed", showAll);
addEventListener("storage", showAll);

// In a browser that ignores `blocking="render"`, a person can type before this script has loaded.
for (const field of fields()) if (field.value !== field.defaultValue && !draftOf(field)) keep(field, field.value);
showAll();
