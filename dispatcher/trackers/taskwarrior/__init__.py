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
from pathlib import Path
from typing import Any

from filelock import FileLock
from pydantic import field_validator

from dispatcher.config import Config
from dispatcher.domain.item import Blocker, Comment, Item, Priority, Status, Task
from dispatcher.domain.text import clip, one_line
from dispatcher.errors import UsageError
from dispatcher.system import process
from dispatcher.system.redact import Redactor
from dispatcher.task_files import read_body, with_body, write_body
from dispatcher.trackers.changes import new_body, new_labels
from dispatcher.trackers.contract import Tracker, TrackerError, TrackerSettings, UnknownItem
from dispatcher.trackers.remote_records import Json, Reader
from dispatcher.trackers.taskwarrior.records import (
    STATUS_TAGS,
    TaskRecord,
    as_written,
    checked_tag,
    storable,
    timestamp,
)

# An attribute that is not declared on every call is taken for a new description.
_SETTINGS = """confirmation=off recurrence.confirmation=no dependency.confirmation=off bulk=0 verbose=nothing
    color=off json.array=on context= hooks=off gc=off
    uda.worker.type=string uda.spec.type=string uda.lane.type=string""".split()  # noqa: SIM905
# An import gives the defaults of a person's .taskrc even to a task that exists.
_NO_DEFAULTS = "rc.default.project=", "rc.default.due=", "rc.default.scheduled=", "rc.uda.priority.default="
_FIELD_LABEL = re.compile(r"(lane|dispatcher):", re.IGNORECASE)
_PRIORITIES = {"H": Priority.HIGH, "L": Priority.LOW}
_LETTERS = {Priority.URGENT: "H", Priority.HIGH: "H", Priority.LOW: "L"}
_OPEN = "(", "status:pending", "or", "status:waiting", ")"
_CLOSING = {Status.DONE: "done", Status.CANCELLED: "delete"}
_REOPEN = "status:pending", "end:"
_ANNOTATION_CHARACTERS = 20_000  # it travels as one argument
_SECONDS = 60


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
    keeps = "someday", "due", "defer"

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
        closed = _CLOSING.keys() & statuses
        records = self._export_current(*self._filter, *(() if closed else _OPEN))
        items = [item for item in self._reader.all(records) if item.status in statuses]
        # `depends` keeps finished tasks too, so it takes a second look to see which still block.
        others = self._export(*_OPEN) if any(item.blockers for item in items) else []
        return sorted(self._with_blockers(items, others), key=lambda item: item.created_at)

    def get(self, item_id: str) -> Item:
        record = self._record(item_id)
        item = self._reader.one(record)
        task = TaskRecord(**record)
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
            untag = (f"-{tag}" for tag in STATUS_TAGS.values())
            self._run_task(
                item.id, *_OPEN, "modify", "start:now", f"worker:{self.worker}", *untag, may_miss=True
            )
            return self._reader.one(self._record(item.id)).held_by(self.worker)

    def release(self, item_id: str, status: Status) -> None:
        with self._lock:
            item = self._reader.one(self._record(item_id))
            if item.assignee == self.worker:
                tag = (
                    [f"+{STATUS_TAGS[status]}"] if item.held_by(self.worker) and status in STATUS_TAGS else []
                )
                self._run_task(
                    item.id, f"worker.is:{self.worker}", "modify", "start:", "worker:", *tag, may_miss=True
                )

    def move(self, item_id: str, status: Status) -> None:
        with self._lock:
            record = self._record(item_id)
            item = self._reader.one(record)
            stored = TaskRecord(**record)
            if stored.is_template:
                raise UsageError(
                    f"task {item.id} is the template of a recurring task, and moving it would end the "
                    "recurrence. Move one of its instances, which `dispatcher list` shows"
                )
            words = [f"{'+' if other is status else '-'}{tag}" for other, tag in STATUS_TAGS.items()]
            if status is not Status.SOMEDAY:
                words += [f"{name}:" for name in stored.set_to_someday]
            if status not in _CLOSING:
                words += _REOPEN
            elif status is not item.status:  # it is closed first, so that it is never ready in between
                if item.status in _CLOSING:
                    self._run_task(item.id, "modify", *_REOPEN, f"+{STATUS_TAGS[Status.WAITING]}")
                self._run_task(item.id, _CLOSING[status])
            self._run_task(item.id, "modify", "start:", "worker:", *words)

    def comment(self, item_id: str, comment: Comment) -> None:
        # The frame keeps the text's own quotes and spaces, which would be stripped at its ends.
        heading = f"[dispatcher {comment.key}]" if comment.key else "[note]"
        text = f"{heading} {storable(clip(comment.text, _ANNOTATION_CHARACTERS))} (end)"
        with self._lock:
            task = TaskRecord(**self._record(item_id))
            earlier = [
                a.description for a in task.annotations if comment.key and a.comment.key == comment.key
            ]
            if earlier == [text]:
                return
            for description in earlier:
                self._run_task(task.uuid, "denotate", "--", description)
            self._run_task(task.uuid, "annotate", "--", text)

    def add(self, task: Task, after: Sequence[str]) -> str:
        return self._create(task, after, Status.READY)

    def capture(self, task: Task, after: Sequence[str]) -> str:
        """A label that would give it another status is dropped, but `someday` is meant that way."""
        if STATUS_TAGS[Status.SOMEDAY] in task.labels:
            return self.add_someday(task, after)
        return self._create(task, after, Status.INBOX)

    def add_someday(self, task: Task, after: Sequence[str]) -> str:
        return self._create(task, after, Status.SOMEDAY)

    def check_storable(self, task: Task) -> None:
        _tags_for(task)

    def capture_once(self, task: Task, mark: str, since: float) -> str:
        with self._lock:
            marked = (record["uuid"] for record in self._export() if mark in str(record.get("spec")))
            return next(marked, None) or self.capture(task, ())

    def update(self, item_id: str, task: Task, after: Sequence[str]) -> None:
        """Import the task again with the attributes that differ, since `modify` would interpret the text."""
        with self._lock:
            record = self._record(item_id)
            changes = self._changes(record, task, after)
            if not changes:
                return
            was_listed = self._matches_filter(record["uuid"])
            self._import(record | changes, *_NO_DEFAULTS)
            if was_listed and self._is_left_out(record["uuid"], task):
                self._import(record, *_NO_DEFAULTS)
                raise UsageError(
                    f"task {record['uuid']} was not changed, because tracker.filter would no longer match "
                    "it. Edit it in Taskwarrior"
                )

    def _create(self, task: Task, after: Sequence[str], status: Status) -> str:
        labels = _tags_for(task)
        if status in STATUS_TAGS:
            labels = [STATUS_TAGS[status], *(tag for tag in labels if tag not in STATUS_TAGS.values())]
        urgent = ["urgent"] if task.priority is Priority.URGENT else []
        record: Json = {
            "uuid": str(uuid.uuid4()),
            "status": "pending",
            "entry": timestamp(time.time()),
            "description": storable(one_line(task.title, 500)),
            "spec": storable(write_body(task), keep_backslashes=True),
            "project": task.project,
            "lane": task.wanted_lane,
            "priority": _LETTERS.get(task.priority),
            "tags": [*self._filter_tags, *labels, *urgent],
            "due": task.due and timestamp(task.due),
            "wait": task.defer and timestamp(task.defer),
            "depends": [self._record(blocker)["uuid"] for blocker in after],
        }
        self._import(record)
        if self._is_left_out(record["uuid"], task):
            raise UsageError(
                f"task {record['uuid']} was added, but tracker.filter does not match it. Edit it there"
            )
        return str(record["uuid"])

    def _changes(self, record: Json, task: Task, after: Sequence[str]) -> Json:
        """Return the attributes to write. An empty value removes one.

        A field is compared as `get` gives it, so the project "web.api" stays if the task's is still "web".
        """
        item = self._reader.one(record)
        stored = TaskRecord(**record)
        wanted: Json = {"tags": self._new_tags(item, task)}
        if task.title != item.title:
            wanted["description"] = storable(one_line(task.title, 500))
        if (body := new_body(read_body(stored.spec), task)) is not None:
            wanted["spec"] = storable(body, keep_backslashes=True)
        if task.project != item.project:
            wanted["project"] = task.project and storable(task.project)
        if task.wanted_lane != item.wanted_lane:
            wanted["lane"] = task.wanted_lane and storable(task.wanted_lane)
        if task.priority is not item.priority:
            wanted["priority"] = _LETTERS.get(task.priority, "")
        if task.due != item.due:
            if not task.due and "recur" in record:
                raise UsageError(f"task {item.id} recurs, so Taskwarrior requires it to have a due date")
            wanted["due"] = timestamp(task.due) if task.due else ""
        if task.defer != item.defer:
            wanted |= stored.attributes_to_defer(task.defer)
        depends = {
            blocker if blocker in stored.depends else self._record(blocker)["uuid"] for blocker in after
        }
        if depends != set(stored.depends):
            wanted["depends"] = sorted(depends)
        return {key: value for key, value in wanted.items() if value != getattr(stored, key)}

    def _new_tags(self, item: Item, task: Task) -> list[str]:
        """Return the tags that the task should have."""
        reserved = {*STATUS_TAGS.values(), *self._filter_tags}
        labels = [
            label
            for label in task.labels
            if label != "urgent" and (label in item.labels or not label.lower().startswith("lane:"))
        ]
        if task.priority is Priority.URGENT:
            labels.append("urgent")
        tags = new_labels(item, replace(task, labels=tuple(labels)), reserved.__contains__, {})
        return [tag if tag in item.labels else checked_tag(tag) for tag in tags]

    def _import(self, record: Json, *settings: str) -> None:
        """Add or replace a task with `task import`, where no word of its text can be taken for a command."""
        attributes = {key: value for key, value in record.items() if value not in (None, "", [])}
        # Import garbles escaped surrogate pairs, so the text goes as it is.
        self._run_task(*settings, "import", "-", stdin=json.dumps([attributes], ensure_ascii=False))

    def _matches_filter(self, task_id: str) -> bool:
        return bool(self._export(task_id, *self._filter))

    def _is_left_out(self, task_id: str, task: Task) -> bool:
        """A filter such as `status:pending` leaves out a task that is deferred, but only until its day."""
        return not (task.is_deferred_at(time.time()) or self._matches_filter(task_id))

    def _item(self, record: Any) -> Item:
        task = TaskRecord.model_validate(record)
        project = self._our_project(task.project) if task.project else None
        return Item(
            id=task.uuid,
            title=as_written(task.description),
            project=project,
            lane=task.lane,
            labels=tuple(task.tags),
            priority=Priority.URGENT
            if "urgent" in task.tags
            else _PRIORITIES.get(task.priority, Priority.NORMAL),
            status=task.our_status,
            is_deferred=task.is_template,
            created_at=task.entry,
            moved_at=task.moved_at,
            changed_at=task.modified,
            due=task.due,
            defer=task.defer,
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


def _tags_for(task: Task) -> list[str]:
    """Other trackers keep the lane and the status in labels. The record has its own fields for those."""
    return [checked_tag(label) for label in task.labels if not _FIELD_LABEL.match(label)]


def _has_expired(record: Json) -> bool:
    until = record.get("until")
    return record.get("status") == "pending" and bool(until) and str(until) <= timestamp(time.time())


def _is_id(word: str) -> bool:
    """Return whether the word is a task's number or uuid. `task` takes others for a filter or a command."""
    return bool(re.fullmatch(r"[1-9]\d{0,6}|[0-9a-f]{8}(-[0-9a-f-]{27})?", word))
