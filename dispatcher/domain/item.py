"""One task from a tracker."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from enum import StrEnum

UNNAMED = "?"
SETUP_LABEL = "find-setup"
_HEADINGS = {"criteria": "Acceptance criteria", "files": "Files to modify", "scope_out": "Out of scope"}


class Status(StrEnum):
    INBOX = "inbox"
    READY = "ready"
    ACTIVE = "active"
    REVIEW = "review"
    WAITING = "waiting"
    SOMEDAY = "someday"
    DONE = "done"
    CANCELLED = "cancelled"


class Priority(StrEnum):
    """How soon an item runs. The members are listed most pressing first."""

    URGENT = "urgent"
    HIGH = "high"
    NORMAL = "normal"
    LOW = "low"


@dataclass(frozen=True)
class Blocker:
    """An item that another item waits for."""

    id: str  # UNNAMED in a listing that only counts them
    title: str
    status: Status


@dataclass(frozen=True)
class Comment:
    text: str
    key: str | None = None  # the id of the run that it reports, say. None when a person wrote it
    # A tracker gives these two when it reads a comment, if it knows them.
    at: float | None = field(default=None, compare=False)
    author: str | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Attachment:
    name: str  # as uploaded: never a path
    data: bytes


@dataclass(frozen=True)
class ProjectDefaults:
    """What a tracker knows of an item's project. A value in the config takes precedence."""

    repo: str | None
    gate: str | None
    max_iterations: int | None
    wall_clock_seconds: float | None


@dataclass(frozen=True)
class Wording:
    """A task as a reader is shown it: the author's text, then the entries that the text does not hold."""

    text: str
    lists: dict[str, tuple[str, ...]]  # by heading. None of them is empty


def description_in(parts: Sequence[tuple[str, str]]) -> str:
    """Return the description that a task's `text_parts` hold."""
    return "\n".join(entries_in(parts, "description")).strip()


def entries_in(parts: Sequence[tuple[str, str]], name: str) -> tuple[str, ...]:
    """Return the entries of a task's `text_parts` that belong to the field `name`."""
    return tuple(text for part_of, text in parts if part_of == name)


@dataclass(frozen=True, kw_only=True)
class Task:
    """What a person asks for. Show its `wording`, which keeps the author's order, and not its fields."""

    title: str
    description: str = ""
    criteria: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    scope_out: tuple[str, ...] = ()
    gate: str | None = None  # runs in addition to the project's
    pins: tuple[str, ...] = ()
    project: str | None = None
    lane: str | None = None
    labels: tuple[str, ...] = ()
    priority: Priority = Priority.NORMAL
    every: str | None = None  # the schedule of a recurring chore, such as "weekly"
    closes_if_answered: bool = False  # it is closed, with no review, if its engine finds nothing to change
    # The document that the fields were taken from, less its title, if it is more than the description.
    text: str = field(default="", compare=False)
    # What was taken from it, in order: ("description", "Story 1 ..."), ("criteria", "No gaps"), and so on.
    text_parts: tuple[tuple[str, str], ...] = field(default=(), compare=False)
    due: float | None = None  # a date is the moment at which that day begins here
    defer: float | None = None  # nothing is spent on it before this moment

    @property
    def wording(self) -> Wording:
        """The task as a reader is shown it: the author's text, followed by anything added to the fields.

        The fields may have been changed since they were read from the text. If something was removed or
        rewritten, the text is out of date, and only the fields are shown.
        """
        described = description_in(self.text_parts)
        written = {name: set(entries_in(self.text_parts, name)) for name in _HEADINGS}
        is_current = self.description.startswith(described) and all(
            entries <= set(getattr(self, name)) for name, entries in written.items()
        )
        text = self.description
        if self.text and is_current:
            added = self.description.removeprefix(described).strip()
            text = f"{self.text}\n\n## Notes\n{added}" if added else self.text
        else:
            written = {}
        lists = {
            heading: tuple(entry for entry in getattr(self, name) if entry not in written.get(name, ()))
            for name, heading in _HEADINGS.items()
        }
        return Wording(text, {heading: entries for heading, entries in lists.items() if entries})

    def is_deferred_at(self, moment: float) -> bool:
        return self.defer is not None and moment < self.defer

    @property
    def wanted_lane(self) -> str | None:
        """The lane that the task asks for, in its `lane` field or else in a `lane:NAME` label."""
        named = (label[5:].strip() for label in self.labels if label.lower().startswith("lane:"))
        return self.lane or next(named, None)

    @property
    def asks_for_setup(self) -> bool:
        """Whether clarifying it proposes the project's `setup` and gate, and not a task with tests."""
        return SETUP_LABEL in map(str.lower, self.labels)

    @property
    def labels_with_lane(self) -> tuple[str, ...]:
        """The labels with `lane:NAME` added, for a tracker that has no field for a lane."""
        return (f"lane:{self.lane}", *self.labels) if self.lane else self.labels


@dataclass(frozen=True, kw_only=True)
class Item(Task):
    """A task as a tracker holds it."""

    id: str
    status: Status
    created_at: float
    assignee: str | None = None
    blockers: tuple[Blocker, ...] = ()
    comments: tuple[Comment, ...] = ()
    commit_type: str | None = None  # "fix" or "feat", as in a conventional commit
    defaults: ProjectDefaults | None = None
    skip: str | None = None  # why it must not be run
    complaint: Comment | None = None  # the comment that tells its owner why it is skipped
    warnings: tuple[str, ...] = ()  # what its text asks for that a run will not enforce
    position: float = 0  # its place on the tracker's board. The lowest is first
    # It counts as `inbox` only for want of a better status, as a template does, so it is not clarified.
    is_deferred: bool = False
    moved_at: float | None = None  # when it got its status, if the tracker knows
    changed_at: float | None = None  # when anything about it last changed, if the tracker knows

    @property
    def task(self) -> Task:
        """The item without what a tracker adds to a task."""
        return Task(**{field.name: getattr(self, field.name) for field in fields(Task)})

    @property
    def open_blockers(self) -> tuple[Blocker, ...]:
        """The blockers that are neither done nor cancelled.

        A blocker in review is included, because only the ledger knows whether it is verified.
        """
        return tuple(b for b in self.blockers if b.status not in (Status.DONE, Status.CANCELLED))

    @property
    def turn(self) -> tuple[int, float, float, float]:
        """Sort key for the queue: priority, then due date, then place on the board, then age."""
        return list(Priority).index(self.priority), self.due or math.inf, self.position, self.created_at

    @property
    def demands(self) -> object:
        """Everything that says what done means, as a value to compare in order to notice an edit.

        It includes which part of the description each entry is listed under.
        """
        values = self.title, self.description, self.criteria, self.files, self.scope_out, self.gate, self.pins
        names = [name for name, _ in self.text_parts]
        last = max((index for index, name in enumerate(names) if name == "description"), default=0)
        return *values, tuple(self.text_parts[:last])

    def obstacle(self, worker: str) -> str | None:
        """Return why `worker` may not start the item, whatever its status, or None if it may."""
        if self.skip:
            return self.skip
        if self.assignee not in (None, worker):
            return f"it is assigned to {self.assignee}"
        waits = ", ".join(f"{blocker.id} ({blocker.status})" for blocker in self.open_blockers)
        return f"it waits for {waits}" if waits else None

    def held_by(self, worker: str) -> bool:
        return self.status is Status.ACTIVE and self.assignee == worker
