"""Taskwarrior 2.6 and 3.x, through the `task` command.

Concurrent `task` calls lose each other's writes and still exit 0, so every call is made under a lock.
"""

import json
import os
import re
import shlex
import shutil
import time
import uuid
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any

from filelock import FileLock
from pydantic import BaseModel, BeforeValidator, field_validator

from dispatcher.config import Config
from dispatcher.domain.item import Blocker, Comment, Item, Priority, Status, Task
from dispatcher.domain.text import clip, one_line, strip_controls
from dispatcher.errors import UsageError
from dispatcher.system import process
from dispatcher.system.redact import Redactor
from dispatcher.task_files import read_body, with_body, write_body
from dispatcher.trackers.changes import new_body, new_labels
from dispatcher.trackers.contract import Tracker, TrackerError, TrackerSettings, UnknownItem
from dispatcher.trackers.remote_records import Json, Reader

# An attribute that is not declared on every call is taken for a new description.
_SETTINGS = """confirmation=off recurrence.confirmation=no dependency.confirmation=off bulk=0 verbose=nothing
    color=off json.array=on context= hooks=off gc=off
    uda.worker.type=string uda.spec.type=string uda.lane.type=string""".split()  # noqa: SIM905
# An import gives the defaults of a person's .taskrc even to a task that exists.
_NO_DEFAULTS = "rc.default.project=", "rc.default.due=", "rc.default.scheduled=", "rc.uda.priority.default="
_TAG = re.compile(r"\w[\w-]*")
_STORED_BACKSLASH = "\N{FULLWIDTH REVERSE SOLIDUS}"
_FIELD_LABEL = re.compile(r"(lane|dispatcher):", re.IGNORECASE)
_TAGS = {Status.REVIEW: "review", Status.WAITING: "waiting", Status.INBOX: "inbox"}
_PRIORITIES = {"H": Priority.HIGH, "L": Priority.LOW}
_LETTERS = {Priority.URGENT: "H", Priority.HIGH: "H", Priority.LOW: "L"}
_OPEN = "(", "status:pending", "or", "status:waiting", ")"
_ANNOTATION = re.compile(r"\[(?:dispatcher ([\w-]+)|note)\] (.*) \(end\)", re.DOTALL)
_ANNOTATION_CHARACTERS = 20_000  # it travels as one argument
_SECONDS = 60

Seconds = Annotated[
    float, BeforeValidator(lambda text: datetime.strptime(str(text), "%Y%m%dT%H%M%S%z").timestamp())
]


class _Annotation(BaseModel):
    description: str

    @property
    def comment(self) -> Comment:
        ours = _ANNOTATION.fullmatch(self.description)
        return Comment(_as_written(ours[2]), ours[1]) if ours else Comment(self.description)


class _Task(BaseModel):
    uuid: str
    description: str
    status: str
    entry: Seconds
    start: Seconds | None = None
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
    def is_put_off(self) -> bool:
        return self.status == "recurring" or max(self.wait, self.scheduled) > time.time()

    @property
    def our_status(self) -> Status:
        if self.status in ("completed", "deleted"):
            return Status.DONE if self.status == "completed" else Status.CANCELLED
        parked = (status for status, tag in _TAGS.items() if tag in self.tags)
        return next(
            parked, Status.INBOX if self.is_put_off else Status.ACTIVE if self.start else Status.READY
        )


class TaskwarriorSettings(TrackerSettings):
    data_dir: str = "~/.task"
    filter: str = "+dispatcher"

    @field_validator("filter")
    @classmethod
    def _splits(cls, words: str) -> str:
        shlex.split(words)
        return words


class TaskwarriorTracker(Tracker[TaskwarriorSettings]):
    Settings = TaskwarriorSettings
    is_local = True

    def __init__(self, settings: TaskwarriorSettings, config: Config, worker: str) -> None:
        super().__init__(settings, config, worker)
        self._folder = config.path.parent / Path(settings.data_dir).expanduser()
        if not shutil.which("task"):
            raise UsageError("tracker.kind: Taskwarrior's `task` command is not installed. Install it")
        if not self._folder.is_dir():  # `task` would create it, and it would look like an empty queue
            raise UsageError(
                f"tracker.data_dir: {self._folder} does not exist. Give Taskwarrior's data.location"
            )
        self._lock = FileLock(self._folder / "dispatcher.lock")
        words = shlex.split(settings.filter)
        self._filter = ("(", *words, ")") if words else ()
        self._filter_tags = [word[1:] for word in words if re.fullmatch(r"\+[^A-Z\s]\S*", word)]
        self._reader = Reader(self._item, "uuid")

    def items(self, *statuses: Status) -> list[Item]:
        closed = {Status.DONE, Status.CANCELLED}.intersection(statuses)
        records = self._export_current(*self._filter, *(() if closed else _OPEN))
        items = [item for item in self._reader.all(records) if item.status in statuses]
        # `depends` keeps finished tasks too, so it takes a second look to see which still block.
        others = self._export(*_OPEN) if any(item.blockers for item in items) else []
        return sorted(self._with_blockers(items, others), key=lambda item: item.created_at)

    def get(self, item_id: str) -> Item:
        record = self._record(item_id)
        item = self._reader.one(record)
        task = _Task(**record)
        others = self._export(*filter(_is_id, task.depends)) if any(map(_is_id, task.depends)) else []
        (item,) = self._with_blockers([with_body(item, task.spec)], others)
        return replace(item, comments=tuple(annotation.comment for annotation in task.annotations))

    def take(self, item: Item) -> bool:
        with self._lock:
            current = self._reader.one(self._record(item.id))
            if (
                current.status is not item.status
                or current.status is Status.ACTIVE
                or current.assignee not in (None, self.worker)
            ):
                return False
            # The filter is for a person's `task done` at this very moment: a bare `start` would reopen it.
            untag = *(f"-{tag}" for tag in _TAGS.values()), *_clear_deferral(current)
            self._run_task(
                item.id, *_OPEN, "modify", "start:now", f"worker:{self.worker}", *untag, may_miss=True
            )
            return self._reader.one(self._record(item.id)).held_by(self.worker)

    def release(self, item_id: str, status: Status) -> None:
        with self._lock:
            item = self._reader.one(self._record(item_id))
            if item.assignee == self.worker:
                tag = [f"+{_TAGS[status]}"] if item.held_by(self.worker) and status in _TAGS else []
                self._run_task(
                    item.id, f"worker.is:{self.worker}", "modify", "start:", "worker:", *tag, may_miss=True
                )

    def move(self, item_id: str, status: Status) -> None:
        with self._lock:
            record = self._record(item_id)
            item = self._reader.one(record)
            if record["status"] == "recurring":
                raise UsageError(
                    f"task {item.id} is the template of a recurring task, and moving it would end the "
                    "recurrence. Move one of its instances, which `dispatcher list` shows"
                )
            tags = (f"{'+' if other is status else '-'}{tag}" for other, tag in _TAGS.items())
            self._run_task(
                item.id,
                "modify",
                "status:pending",
                "end:",
                "start:",
                "worker:",
                *tags,
                *_clear_deferral(item),
            )
            if status in (Status.DONE, Status.CANCELLED):
                self._run_task(item.id, "done" if status is Status.DONE else "delete")

    def comment(self, item_id: str, comment: Comment) -> None:
        # The frame keeps the text's own quotes and spaces, which would be stripped at its ends.
        heading = f"[dispatcher {comment.key}]" if comment.key else "[note]"
        text = f"{heading} {_storable(clip(comment.text, _ANNOTATION_CHARACTERS))} (end)"
        with self._lock:
            task = _Task(**self._record(item_id))
            earlier = [
                a.description for a in task.annotations if comment.key and a.comment.key == comment.key
            ]
            if earlier == [text]:
                return
            for description in earlier:
                self._run_task(task.uuid, "denotate", "--", description)
            self._run_task(task.uuid, "annotate", "--", text)

    def add(self, task: Task, after: Sequence[str]) -> str:
        return self._create(task, after, [])

    def capture(self, task: Task, after: Sequence[str]) -> str:
        labels = tuple(label for label in task.labels if label not in _TAGS.values())
        return self._create(replace(task, labels=labels), after, [_TAGS[Status.INBOX]])

    def update(self, item_id: str, task: Task, after: Sequence[str]) -> None:
        """Import the task again with the attributes that differ, since `modify` would interpret the text."""
        with self._lock:
            record = self._record(item_id)
            changes = self._changes(record, task, after)
            if not changes:
                return
            was_listed = self._matches_filter(record["uuid"])
            self._import(record | changes, *_NO_DEFAULTS)
            if was_listed and not self._matches_filter(record["uuid"]):
                self._import(record, *_NO_DEFAULTS)
                raise UsageError(
                    f"task {record['uuid']} was not changed, because tracker.filter would no longer match "
                    "it. Edit it in Taskwarrior"
                )

    def _create(self, task: Task, after: Sequence[str], status_tags: list[str]) -> str:
        # Other trackers keep the lane and the status in labels. The record has its own fields for those.
        labels = [_checked_tag(label) for label in task.labels if not _FIELD_LABEL.match(label)]
        urgent = ["urgent"] if task.priority is Priority.URGENT else []
        record: Json = {
            "uuid": str(uuid.uuid4()),
            "status": "pending",
            "entry": _now(),
            "description": _storable(one_line(task.title, 500)),
            "spec": _storable(write_body(task), keep_backslashes=True),
            "project": task.project,
            "lane": task.wanted_lane,
            "priority": _LETTERS.get(task.priority),
            "tags": [*self._filter_tags, *status_tags, *labels, *urgent],
            "depends": [self._record(blocker)["uuid"] for blocker in after],
        }
        self._import(record)
        if not self._matches_filter(record["uuid"]):
            raise UsageError(
                f"task {record['uuid']} was added, but tracker.filter does not match it. Edit it there"
            )
        return str(record["uuid"])

    def _changes(self, record: Json, task: Task, after: Sequence[str]) -> Json:
        """Return the attributes to write. An empty value removes one.

        A field is compared as `get` gives it, so the project "web.api" stays if the task's is still "web".
        """
        item = self._reader.one(record)
        stored = _Task(**record)
        wanted: Json = {"tags": self._new_tags(item, task)}
        if task.title != item.title:
            wanted["description"] = _storable(one_line(task.title, 500))
        if (body := new_body(read_body(stored.spec), task)) is not None:
            wanted["spec"] = _storable(body, keep_backslashes=True)
        if task.project != item.project:
            wanted["project"] = task.project and _storable(task.project)
        if task.wanted_lane != item.wanted_lane:
            wanted["lane"] = task.wanted_lane and _storable(task.wanted_lane)
        if task.priority is not item.priority:
            wanted["priority"] = _LETTERS.get(task.priority, "")
        depends = {
            blocker if blocker in stored.depends else self._record(blocker)["uuid"] for blocker in after
        }
        if depends != set(stored.depends):
            wanted["depends"] = sorted(depends)
        return {key: value for key, value in wanted.items() if value != getattr(stored, key)}

    def _new_tags(self, item: Item, task: Task) -> list[str]:
        """Return the tags that the task should have."""
        reserved = {*_TAGS.values(), *self._filter_tags}
        labels = [
            label
            for label in task.labels
            if label != "urgent" and (label in item.labels or not label.lower().startswith("lane:"))
        ]
        if task.priority is Priority.URGENT:
            labels.append("urgent")
        tags = new_labels(item, replace(task, labels=tuple(labels)), reserved.__contains__, {})
        return [tag if tag in item.labels else _checked_tag(tag) for tag in tags]

    def _import(self, record: Json, *settings: str) -> None:
        """Add or replace a task with `task import`, where no word of its text can be taken for a command."""
        attributes = {key: value for key, value in record.items() if value not in (None, "", [])}
        # Import garbles escaped surrogate pairs, so the text goes as it is.
        self._run_task(*settings, "import", "-", stdin=json.dumps([attributes], ensure_ascii=False))

    def _matches_filter(self, task_id: str) -> bool:
        return bool(self._export(task_id, *self._filter))

    def _item(self, record: Any) -> Item:
        task = _Task.model_validate(record)
        project = self._our_project(task.project) if task.project else None
        return Item(
            id=task.uuid,
            title=_as_written(task.description),
            project=project,
            lane=task.lane,
            labels=tuple(task.tags),
            priority=Priority.URGENT
            if "urgent" in task.tags
            else _PRIORITIES.get(task.priority, Priority.NORMAL),
            status=task.our_status,
            is_deferred=task.is_put_off and task.our_status is Status.INBOX,
            created_at=task.entry,
            due=task.due,
            assignee=task.worker,
            blockers=tuple(Blocker(blocker, "", Status.DONE) for blocker in task.depends),
            skip=f"its project {task.project!r} is not in the config"
            if task.project and not project
            else None,
        )

    def _our_project(self, theirs: str) -> str | None:
        """Return the closest configured project: for "web.api", the one of that name, or else "web"."""
        within = (
            name for name in self.config.projects if f"{theirs}.".lower().startswith(f"{name}.".lower())
        )
        return max(within, key=len, default=None)

    def _with_blockers(self, items: list[Item], records: list[Json]) -> list[Item]:
        known = {
            other.id: Blocker(other.id, other.title, other.status) for other in self._reader.all(records)
        }
        return [replace(item, blockers=tuple(known.get(b.id, b) for b in item.blockers)) for item in items]

    def _record(self, item_id: str) -> Json:
        """Fetch a task by its uuid, the first eight digits of that, or its number in today's list."""
        records = self._export(item_id) if _is_id(item_id) else []
        if len(records) != 1:
            raise UnknownItem(item_id)
        return records[0]

    def _export_current(self, *words: str) -> list[Json]:
        """Export, once recurring tasks have their instances and expired tasks are gone.

        Taskwarrior 3 does that work only with `gc` on, and with it on `export` also renumbers a person's
        tasks while they use them. The history report does the work and leaves the numbers alone.
        """
        # Whatever the filter, since it may match an instance and not its template.
        records = self._export("(", *words, ")", "or", "status:recurring") if words else self._export()
        if not any(record.get("status") == "recurring" or _has_expired(record) for record in records):
            return records
        self._run_task("rc.gc=on", "history.annual", may_miss=True)
        return self._export(*words)

    def _export(self, *words: str) -> list[Json]:
        try:
            # A colour code in an annotation is exported raw.
            records: list[Json] = json.loads(self._run_task(*words, "export"), strict=False)
        except ValueError as error:
            raise TrackerError(f"`task export` printed no JSON: {error}") from None
        return records

    def _run_task(self, *words: str, stdin: str = "", may_miss: bool = False) -> str:
        """Run `task` and return its output. `may_miss` allows exit code 1: a write that matched nothing."""
        home = Path.home()
        printed: list[str] = []
        configs = os.environ.get("TASKRC"), home / ".taskrc", home / ".config" / "task" / "taskrc"
        config = next((path for path in configs if path and Path(path).is_file()), os.devnull)
        with self._lock:
            result = process.run(
                ["task", *(f"rc.{setting}" for setting in _SETTINGS), *words],
                cwd=self._folder,
                env={**os.environ, "TASKDATA": str(self._folder), "TASKRC": str(config)},
                redact=Redactor(),
                stdin=stdin,
                timeout=_SECONDS,
                stdout=printed,
            )
        if result.code not in ((0, 1) if may_miss else (0,)):
            raise TrackerError(
                f"`task` {process.how_it_ended(result, _SECONDS)}: {one_line(result.output, 300)}"
            )
        return "".join(printed)


def _has_expired(record: Json) -> bool:
    until = record.get("until")
    return record.get("status") == "pending" and bool(until) and str(until) <= _now()


def _now() -> str:
    return datetime.now(UTC).strftime("%Y%m%dT%H%M%SZ")


def _clear_deferral(item: Item) -> tuple[str, ...]:
    return ("wait:", "scheduled:") if item.status is Status.INBOX else ()


def _is_id(word: str) -> bool:
    """Return whether the word is a task's number or uuid. `task` takes others for a filter or a command."""
    return bool(re.fullmatch(r"[1-9]\d{0,6}|[0-9a-f]{8}(-[0-9a-f-]{27})?", word))


def _storable(text: str, *, keep_backslashes: bool = False) -> str:
    """Return text that Taskwarrior can store safely.

    On the command line a backslash is an escape, and in 2.6 one at the end corrupts the store.
    """
    text = strip_controls(text).replace("&open;", "[").replace("&close;", "]")
    return f"{text}\n" if keep_backslashes and text else text.replace("\\", _STORED_BACKSLASH)


def _as_written(stored: str) -> str:
    """Put back the backslashes that `_storable` has replaced. A path or a pattern is wrong without them."""
    return stored.replace(_STORED_BACKSLASH, "\\")


def _checked_tag(tag: str) -> str:
    """Raise `UsageError` unless it can be stored. A colon or a comma in a tag would damage the store."""
    if not _TAG.fullmatch(tag):
        raise UsageError(
            f"Taskwarrior cannot store the label {one_line(tag, 60)!r}. Use only letters, digits, "
            "underscores and hyphens"
        )
    return tag
