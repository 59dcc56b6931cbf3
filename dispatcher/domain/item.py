"""One task from a tracker."""

from dataclasses import dataclass
from enum import StrEnum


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
    id: str
    title: str
    status: Status


@dataclass(frozen=True)
class Comment:
    text: str
    run_id: str | None = None  # None when a person wrote it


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


@dataclass(frozen=True, kw_only=True)
class Item(Task):
    """A task as a tracker holds it."""

    id: str
    status: Status
    created_at: float
    assignee: str | None = None
    blockers: tuple[Blocker, ...] = ()
    comments: tuple[Comment, ...] = ()

    @property
    def open_blockers(self) -> tuple[Blocker, ...]:
        """A blocker in review still blocks: its code is not in the base yet."""
        return tuple(b for b in self.blockers if b.status not in (Status.DONE, Status.CANCELLED))

    @property
    def turn(self) -> tuple[int, float]:
        """Sort key for the queue: priority, then age."""
        return list(Priority).index(self.priority), self.created_at

    def held_by(self, worker: str) -> bool:
        return self.status is Status.ACTIVE and self.assignee == worker
