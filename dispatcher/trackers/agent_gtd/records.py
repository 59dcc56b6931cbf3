"""Agent GTD's records, and what they mean here. The fields with defaults are absent from its older API."""

from typing import Any

from pydantic import BaseModel

from dispatcher.domain.item import Blocker, Priority, ProjectDefaults, Status
from dispatcher.trackers.dates import labelled_date, stored_date
from dispatcher.trackers.remote_records import Moment

# The older API has no `review`, so an item in review is `waiting_for` with this label.
REVIEW_LABEL = "dispatcher:review"
# The server refuses `active` for a blocked item. This suffix on the assignee marks it as taken anyway.
TAKEN_SUFFIX = " (active)"
# The older API's word for ready. The newer one keeps it beside `ready`, and its board has both in one column.
NEXT_ACTION = "next_action"
# A next action from its `due_date` on. The server has no other date, and never ends this status by itself.
SCHEDULED = "scheduled"
SOMEDAY_MAYBE = "someday_maybe"

_STATUSES = {
    "ready": Status.READY,
    "active": Status.ACTIVE,
    "review": Status.REVIEW,
    "waiting_for": Status.WAITING,
    SOMEDAY_MAYBE: Status.SOMEDAY,
    "done": Status.DONE,
    "cancelled": Status.CANCELLED,
}


def our_status(word: str) -> Status:
    return Status.READY if word in (NEXT_ACTION, SCHEDULED) else _STATUSES.get(word, Status.INBOX)


def their_status(status: Status, *, older: bool) -> str:
    words = {ours: word for word, ours in _STATUSES.items()}
    if older:
        words |= {Status.READY: NEXT_ACTION, Status.REVIEW: "waiting_for"}
    return words.get(status, "inbox")


class BlockerRecord(BaseModel):
    id: str
    title: str = ""
    status: str

    @property
    def blocker(self) -> Blocker:
        return Blocker(self.id, self.title, our_status(self.status))


class ItemRecord(BaseModel):
    id: str
    project_id: str | None
    title: str
    description: str | None
    status: str
    priority: Priority
    due_date: str | None
    created_at: Moment
    assigned_to: str | None
    labels: list[str]
    version: int
    updated_at: Moment | None = None
    completed_at: Moment | None = None
    sort_order: float | None = None
    build_engine: str | None = None
    commit_type: str | None = None
    locked_by_rollout_id: str | None = None
    required_labels: list[str] | None = None
    acceptance_criteria: list[str] | None = None
    scope_out: list[str] | None = None
    files_to_modify: list[Any] | None = None
    blockers: list[BlockerRecord] = []

    def our_status(self) -> Status:
        if self.status == SCHEDULED and not self.due:  # it is put off, and has no day on which to return
            return Status.SOMEDAY
        status = our_status(self.status)
        if status is Status.WAITING and REVIEW_LABEL in self.labels:
            return Status.REVIEW
        is_marked_taken = (self.assigned_to or "").endswith(TAKEN_SUFFIX)
        if status in (Status.READY, Status.WAITING, Status.INBOX) and is_marked_taken:
            return Status.ACTIVE
        return status

    @property
    def is_deferred(self) -> bool:
        """Whether its status has no counterpart here, as `new` has none."""
        return self.our_status() is Status.INBOX and self.status != "inbox"

    @property
    def labelled_lane(self) -> str | None:
        return next((label[5:].strip() for label in self.labels if label.lower().startswith("lane:")), None)

    @property
    def due(self) -> float | None:
        """The due date, if it is in ISO 8601. The server stores any text, such as "" or "next week"."""
        return stored_date(self.due_date)

    @property
    def scheduled_for(self) -> float | None:
        return self.due if self.status == SCHEDULED else None

    @property
    def defer(self) -> float | None:
        return max(filter(None, (self.scheduled_for, labelled_date(self.labels, "defer"))), default=None)

    @property
    def files(self) -> tuple[str, ...]:
        """The files to modify, each as text, since the keys `path` and `change` are only a convention."""
        return tuple(
            ": ".join(str(entry[key]) for key in sorted(entry, key=lambda key: key != "path") if entry[key])
            if isinstance(entry, dict)
            else str(entry)
            for entry in self.files_to_modify or ()
        )


class ProjectRecord(BaseModel):
    id: str
    name: str
    status: str = "active"
    git_origin: str | None = None
    gate_command: str | None = None
    repo_mode: str | None = None
    dispatch_max_turns: int | None = None
    dispatch_timeout_minutes: int | None = None
    required_labels: list[str] | None = None

    @property
    def defaults(self) -> ProjectDefaults:
        seconds = self.dispatch_timeout_minutes and self.dispatch_timeout_minutes * 60
        return ProjectDefaults(self.git_origin or None, self.gate_command, self.dispatch_max_turns, seconds)


class CommentRecord(BaseModel):
    """A comment, or on the older API a project note."""

    id: str
    content_markdown: str
    created_at: Moment
    title: str = ""
