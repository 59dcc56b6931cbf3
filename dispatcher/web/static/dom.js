// Small functions that read the document, or make a part of it.

export const all = (selector, within = document) => [...within.querySelectorAll(selector)];

export const parse = (html) => new DOMParser().parseFromString(html, "text/html");

/** Whether the middle of an element is in the window, and not under the header. */
export function isOnScreen(element) {
  const { top, height } = element.getBoundingClientRect();
  const header = document.querySelector("header");
  const least = header.contains(element) ? 0 : header.offsetHeight;
  return height > 0 && top + height / 2 > least && top + height / 2 < innerHeight;
}

export function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

export const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
