"""Adding an item to the tracker, and changing its status at a person's request."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from dispatcher.config import Config
from dispatcher.domain.item import Comment, Item, Status, Task
from dispatcher.errors import UsageError
from dispatcher.trackers.contract import Tracker

LONGEST_TITLE = 500


def combine(from_file: Task, from_flags: Task) -> Task:
    """Return a task file's task with the flags laid over it. Text, lists and gates are added to."""
    from dispatcher.system.shell import combine_gates  # slow to import

    if from_flags.gate is not None and not from_flags.gate.strip():
        raise UsageError("--gate is empty. Give a shell command, or leave the flag out")
    return replace(
        from_file,
        title=(from_flags.title or from_file.title).strip(),
        description=f"{from_file.description}\n\n{from_flags.description}".strip(),
        criteria=(*from_file.criteria, *from_flags.criteria),
        gate=combine_gates([from_file.gate, from_flags.gate]),
        pins=(*from_file.pins, *from_flags.pins),
        project=from_flags.project,
        lane=from_flags.lane,
        labels=from_flags.labels,
        priority=from_flags.priority,
        every=from_flags.every,
        closes_if_answered=from_flags.closes_if_answered,
    )


def add_item(
    config: Config, tracker: Tracker[Any], task: Task, after: Sequence[str]
) -> tuple[str, str | None]:
    """Check a task and add it as a ready item that the items `after` block. Return its id and project."""
    if not task.title:
        raise UsageError(f"an item needs a title of 1 to {LONGEST_TITLE} characters: give TITLE or --file")
    task = checked(config, replace(task, project=config.project_for(task) or None))
    item_id = tracker.add(task, after)
    return item_id, task.project or tracker.get(item_id).project


def checked(config: Config, task: Task) -> Task:
    """Check the task's fields, and return it with its project and lane as the config spells them."""
    if not 0 < len(task.title) <= LONGEST_TITLE:
        raise UsageError(f"an item needs a title of 1 to {LONGEST_TITLE} characters")
    if task.pins:
        from dispatcher.domain.patterns import matcher  # slow to import

        matcher(task.pins, "pins")
    if (task.every or task.closes_if_answered) and config.tracker_kind != "builtin":
        raise UsageError(f"recurring chores need the built-in tracker, and this is {config.tracker_kind}")
    if task.project:
        task = replace(task, project=config.project_for(task))
    if task.wanted_lane:
        lane = config.lane_named(task.wanted_lane)  # this also checks one that a label names
        task = replace(task, lane=lane if task.lane else None)
    return task


def move_item(tracker: Tracker[Any], item_id: str, status: Status, note: str | None) -> Item:
    """Set an item's status, and return the item as it was before."""
    if status is Status.ACTIVE:
        raise UsageError(f"only a run makes an item active: `dispatcher run {item_id}`")
    item = tracker.get(item_id)
    if note:
        tracker.comment(item.id, Comment(note))
    tracker.move(item.id, status)
    return item
