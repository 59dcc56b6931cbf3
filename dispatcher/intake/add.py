"""Making a task from a file and flags, and checking its fields."""

from dataclasses import replace

from dispatcher.config import Config
from dispatcher.domain.item import Priority, Task
from dispatcher.errors import UsageError

LONGEST_TITLE = 500


def combine(from_file: Task, from_flags: Task, priority: Priority | None) -> Task:
    """Return a task file's task with the flags laid over it. Text, lists and gates are added to.

    `priority` is apart from the other flags, because a task cannot say that it was not given.
    """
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
        labels=tuple(dict.fromkeys((*from_file.labels, *from_flags.labels))),
        priority=priority or from_file.priority,
        due=from_flags.due or from_file.due,
        defer=from_flags.defer or from_file.defer,
        every=from_flags.every,
        closes_if_answered=from_flags.closes_if_answered,
    )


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
