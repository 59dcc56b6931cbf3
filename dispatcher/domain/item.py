"""One task from a tracker."""

import math
from dataclasses import dataclass
from enum import StrEnum

UNNAMED = "?"


class Status(StrEnum):
    INBOX = "inbox"
    READY = "ready"
    ACTIVE = "active"
    REVIEW = "review"
    WAITING = "waiting"
    DONE = "done"
    CANCELLED = "cancelled"


class Priority(StrEnum):
    """Most pressing first."""

    URGENT = "urgent"
    HIGH = "high"
    NORMAL = "normal"
    LOW = "low"


@dataclass(frozen=True)
class Blocker:
    id: str  # UNNAMED in a listing that only counts them
    title: str
    status: Status


@dataclass(frozen=True)
class Comment:
    text: str
    key: str | None = None  # the id of the run that it reports, say. None when a person wrote it


@dataclass(frozen=True)
class Attachment:
    name: str  # as uploaded: never a path
    data: bytes


@dataclass(frozen=True)
class ProjectDefaults:
    """What a tracker knows of an item's project. The config comes first."""

    repo: str | None
    gate: str | None
    max_iterations: int | None
    wall_clock_seconds: float | None


@dataclass(frozen=True, kw_only=True)
class Task:
    """What a person asks for."""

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

    @property
    def wanted_lane(self) -> str | None:
        """From its own field, else from a `lane:NAME` label."""
        named = (label[5:].strip() for label in self.labels if label.lower().startswith("lane:"))
        return self.lane or next(named, None)

    @property
    def labels_with_lane(self) -> tuple[str, ...]:
        """For a tracker that has no field for a lane."""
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
    due: float | None = None
    commit_type: str | None = None  # "fix" or "feat", as in a conventional commit
    defaults: ProjectDefaults | None = None
    skip: str | None = None  # why it must not be run
    complaint: Comment | None = None  # what to tell its owner about that

    @property
    def open_blockers(self) -> tuple[Blocker, ...]:
        """One in review is among them, since only the ledger knows whether it is verified."""
        return tuple(b for b in self.blockers if b.status not in (Status.DONE, Status.CANCELLED))

    @property
    def turn(self) -> tuple[int, float, float]:
        """Sort key for the queue: priority, then due date, then age."""
        return list(Priority).index(self.priority), self.due or math.inf, self.created_at

    @property
    def demands(self) -> object:
        """All that says what done means."""
        return self.title, self.description, self.criteria, self.files, self.scope_out, self.gate, self.pins

    def obstacle(self, worker: str) -> str | None:
        """Why the worker may not start it, whatever its status."""
        if self.skip:
            return self.skip
        if self.assignee not in (None, worker):
            return f"it is assigned to {self.assignee}"
        waits = ", ".join(f"{blocker.id} ({blocker.status})" for blocker in self.open_blockers)
        return f"it waits for {waits}" if waits else None

    def held_by(self, worker: str) -> bool:
        return self.status is Status.ACTIVE and self.assignee == worker
