// A button that has just moved, appeared or changed its meaning cannot be what a finger was aiming at.

import { all } from "./dom.js";

const GUARD_MILLISECONDS = 700;
const timers = new WeakMap();

const buttons = () => all(":is(main, #notices) form button");
const placeOf = (button) => button.getBoundingClientRect();
const meaningOf = ({ form }) =>
  [form.getAttribute("action"), ...all(":scope > input[type=hidden]:not([name=next])", form).map(({ value }) => value)].join();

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

function guard(button, reason) {
  button.dataset.guarded = reason;
  clearTimeout(timers.get(button));
  timers.set(button, setTimeout(() => delete button.dataset.guarded, GUARD_MILLISECONDS));
}
