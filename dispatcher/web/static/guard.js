// A button that has just moved, appeared or changed its meaning cannot be what a finger was aiming at.
// Nor can any button of a page that has just been loaded. forms.css keeps taps from them.

import { all } from "./dom.js";

const GUARD_MILLISECONDS = 700;
const root = document.documentElement;
const timers = new WeakMap();

const buttons = () => all(":is(main, #notices) form button");
const placeOf = (button) => button.getBoundingClientRect();
const meaningOf = ({ form }) =>
  [form.getAttribute("action"), ...all(":scope > input[type=hidden]:not([name=next])", form).map(({ value }) => value)].join();

function afterAMoment(element, action) {
  clearTimeout(timers.get(element));
  timers.set(element, setTimeout(action, GUARD_MILLISECONDS));
}

/** Call `change`. Then guard, for a moment, the buttons that it has moved from taps, and those that it has changed from keys too. */
export function guarding(change) {
  const before = new Map(buttons().map((button) => [button, [placeOf(button), meaningOf(button)]]));
  change();
  const after = buttons().map((button) => [button, placeOf(button)]);
  for (const [button, { x, y }] of after) {
    const [place, meaning] = before.get(button) ?? [];
    if (place && meaning !== meaningOf(button)) guard(button, "changed");
    else if (!place || Math.hypot(place.x - x, place.y - y) > 4) guard(button, button.dataset.guarded ?? "moved");
  }
}

export function guard(button, reason) {
  button.dataset.guarded = reason;
  afterAMoment(button, () => delete button.dataset.guarded);
}

/** Ignore a key that has brought another result under it, until it has been left alone for a moment or another is pressed. */
export function holdKey(key) {
  root.dataset.heldKey = key;
  afterAMoment(document.body, () => delete root.dataset.heldKey);
}

let lastKey;

addEventListener(
  "keydown",
  (event) => {
    lastKey = event.target.matches("textarea, select, input") ? null : event.key;
    if (lastKey !== root.dataset.heldKey) return delete root.dataset.heldKey;
    event.preventDefault();
    holdKey(event.key);
  },
  true,
);

/** Go to another page after a decision. This one takes no more input, however long that one takes to load. */
export function leaveFor(address) {
  document.body.inert = true;
  if (lastKey) sessionStorage.heldKey = lastKey;
  location.assign(address);
}

// A page that the browser has kept for its Back button shows what has since been decided.
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());

// Taps count once the page has been on the screen for a moment without one, or a finger has scrolled it.
const settle = () => root.toggleAttribute("data-settled", true);
addEventListener("pointerdown", () => afterAMoment(root, settle));
addEventListener("pointercancel", settle); // the browser's sign that a touch has become a swipe
afterAMoment(root, settle);

if (sessionStorage.heldKey) holdKey(sessionStorage.heldKey);
sessionStorage.removeItem("heldKey");
