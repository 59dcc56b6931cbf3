"""Taskwarrior's records, what they mean here, and what text they can hold."""

import re
from datetime import UTC, datetime
from typing import Annotated

from pydantic import BaseModel, BeforeValidator

from dispatcher.domain.item import Comment, Status
from dispatcher.domain.text import one_line, strip_controls
from dispatcher.errors import UsageError

STATUS_TAGS = {  # of several, the first counts
    Status.SOMEDAY: "someday",
    Status.REVIEW: "review",
    Status.WAITING: "waiting",
    Status.INBOX: "inbox",
}
_TAG = re.compile(r"@?\w[\w-]*")
_STORED_BACKSLASH = "\N{FULLWIDTH REVERSE SOLIDUS}"
_ANNOTATION = re.compile(r"\[(?:dispatcher ([\w-]+)|note)\] (.*) \(end\)", re.DOTALL)
_SOMEDAY = datetime(9999, 1, 1, tzinfo=UTC).timestamp()  # the date `someday`, or `later`, is in this year

Seconds = Annotated[
    float, BeforeValidator(lambda text: datetime.strptime(str(text), "%Y%m%dT%H%M%S%z").timestamp())
]


class _Annotation(BaseModel):
    description: str
    entry: Seconds | None = None

    @property
    def comment(self) -> Comment:
        ours = _ANNOTATION.fullmatch(self.description)
        text, key = (as_written(ours[2]), ours[1]) if ours else (self.description, None)
        return Comment(text, key, self.entry)


class TaskRecord(BaseModel):
    uuid: str
    description: str
    status: str
    entry: Seconds
    modified: Seconds | None = None
    start: Seconds | None = None
    end: Seconds | None = None
    due: Seconds | None = None
    wait: Seconds = 0
    scheduled: Seconds = 0
    project: str | None = None
    priority: str = ""
    tags: list[str] = []
    depends: Annotated[
        list[str], BeforeValidator(lambda ids: ids.split(",") if isinstance(ids, str) else ids)
    ] = []
    annotations: list[_Annotation] = []
    worker: str | None = None
    spec: str = ""
    lane: str | None = None

    @property
    def is_template(self) -> bool:
        return self.status == "recurring"

    @property
    def defer(self) -> float | None:
        return max((moment for moment in (self.wait, self.scheduled) if 0 < moment < _SOMEDAY), default=None)

    @property
    def set_to_someday(self) -> list[str]:
        """The attributes whose date is `someday`, as in `wait:someday`."""
        return [name for name in ("wait", "scheduled") if getattr(self, name) >= _SOMEDAY]

    @property
    def our_status(self) -> Status:
        if self.status in ("completed", "deleted"):
            return Status.DONE if self.status == "completed" else Status.CANCELLED
        if self.set_to_someday:
            return Status.SOMEDAY
        parked = (status for status, tag in STATUS_TAGS.items() if tag in self.tags)
        return next(
            parked, Status.INBOX if self.is_template else Status.ACTIVE if self.start else Status.READY
        )

    @property
    def moved_at(self) -> float | None:
        moments = {Status.ACTIVE: self.start, Status.DONE: self.end, Status.CANCELLED: self.end}
        return moments.get(self.our_status)

    def attributes_to_defer(self, moment: float | None) -> dict[str, str]:
        """Return what defers the task to the moment, or to none. An empty value removes an attribute.

        `wait` takes the date, unless it says `someday`. The other changes only if it would hold longer.
        """
        first, other = ("scheduled", "wait") if "wait" in self.set_to_someday else ("wait", "scheduled")
        names = [first, other] if (moment or 0) < getattr(self, other) < _SOMEDAY else [first]
        return dict.fromkeys(names, timestamp(moment) if moment else "")


def timestamp(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).strftime("%Y%m%dT%H%M%SZ")


def storable(text: str, *, keep_backslashes: bool = False) -> str:
    """Return text that Taskwarrior can store safely.

    On the command line a backslash is an escape, and in 2.6 one at the end corrupts the store.
    """
    text = strip_controls(text).replace("&open;", "[").replace("&close;", "]")
    return f"{text}\n" if keep_backslashes and text else text.replace("\\", _STORED_BACKSLASH)


def as_written(stored: str) -> str:
    """Put back the backslashes that `storable` has replaced. A path or a pattern is wrong without them."""
    return stored.replace(_STORED_BACKSLASH, "\\")


def checked_tag(tag: str) -> str:
    """Raise `UsageError` unless it can be stored. A colon or a comma in a tag would damage the store."""
    if not _TAG.fullmatch(tag):
        raise UsageError(
            f"Taskwarrior cannot store the label {one_line(tag, 60)!r}. Use only letters, digits, "
            "underscores and hyphens, with an @ before them for a context"
        )
    return tag
