"""What an agent that may not decide can do to an item: ask more of it, and never less."""

import operator
from collections.abc import Callable, Collection, Sequence
from typing import Any

from dispatcher.domain.item import Blocker, Item, Status, Task


def _anything(_old: object, _new: object) -> bool:
    return True


def _sets_if_empty(old: object, new: object) -> bool:
    """For values of which none is stricter than another."""
    return not old or old == new


def _only_adds(old: Collection[str], new: Collection[str]) -> bool:
    return set(old) <= set(new)


def _only_adds_blockers(old: Collection[Blocker], new: Collection[Blocker]) -> bool:
    return {blocker.id for blocker in old} <= {blocker.id for blocker in new}


def _defers_as_long(old: float | None, new: float | None) -> bool:
    return (old or 0) <= (new or 0)


def _pins_as_much(old: Sequence[str], new: Sequence[str]) -> bool:
    """The last pattern that matches decides, so an exception such as `!a.txt` lifts the pins before it."""
    if not old or not any("!" in pin for pin in new):
        return _only_adds([pin for pin in old if not pin.startswith("!")], new)
    return new[: len(old)] == old and not any("!" in pin for pin in new[len(old) :])


# For each field, whether a change from the old value to the new one is allowed, and what is refused if not.
RULES: dict[str, tuple[Callable[[Any, Any], bool], str]] = {
    **dict.fromkeys(("title", "description", "text", "text_parts", "priority", "due"), (_anything, "")),
    "criteria": (_only_adds, "remove or reword a criterion"),
    "files": (_sets_if_empty, "change the files to modify"),
    "scope_out": (_only_adds, "remove what is out of scope"),
    "gate": (_sets_if_empty, "remove or replace a gate"),
    "pins": (_pins_as_much, "lift a pin"),
    "project": (_sets_if_empty, "change an item's project"),
    "lane": (_sets_if_empty, "change the lane that an item names"),
    "labels": (_only_adds, "remove a label"),
    "every": (operator.eq, "change a chore's schedule"),
    "closes_if_answered": (operator.ge, "let an item close with no review"),
    "defer": (_defers_as_long, "bring a deferred item forward"),
    "blockers": (_only_adds_blockers, "remove a blocker"),
}
# Not from the inbox to `waiting`: `retry` could then queue an item that a person has not made ready.
_PUT_OFF_FROM = {
    Status.WAITING: (Status.READY, Status.ACTIVE),
    Status.SOMEDAY: (Status.INBOX, Status.READY, Status.ACTIVE, Status.WAITING, Status.SOMEDAY),
}


def loosenings(before: Task, after: Task, *, awaits_decision: bool = False) -> list[str]:
    """Return each way in which `after` asks less than `before`, in words such as "lift a pin".

    Both are items, or both are the task of a proposal. An item may be queued again only if it
    `awaits_decision`. Any other is where a person has put it.
    """
    found = [
        refused
        for name, (is_allowed, refused) in RULES.items()
        if hasattr(before, name) and not is_allowed(getattr(before, name), getattr(after, name))
    ]
    if isinstance(before, Item) and isinstance(after, Item):
        is_set_aside = before.status in (Status.CANCELLED, Status.SOMEDAY) or before.is_deferred
        if after.status is not before.status and (is_set_aside or not awaits_decision):
            found.append(f"queue an item that they have left in the status {before.status}")
        # Such text holds a gate or a pin that is in no field, so nothing else would notice that it is gone.
        if (before.skip or before.warnings) and (after.demands, after.text) != (before.demands, before.text):
            found.append("change the text of an item that is skipped, or has a warning")
    return found


def loosenings_of_move(item: Item, status: Status) -> list[str]:
    """Return what is refused of a move, if anything. Only one that puts an open item off is allowed."""
    if status in (Status.DONE, Status.CANCELLED):
        return ["close an item"]
    if item.status in _PUT_OFF_FROM.get(status, ()):
        return []
    return [f"move an item from {item.status} to {status}"]
