"""Agent GTD, on both its present API and its older one (1.20), which has no comments, blockers or `ready`."""

import contextlib
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any
from urllib.parse import quote

from pydantic import Field, ValidationError

from dispatcher.config import Config
from dispatcher.config.validation import suggestion
from dispatcher.config.values import Address, Variable
from dispatcher.dates import date_text
from dispatcher.domain.item import Attachment, Comment, Item, Status, Task
from dispatcher.domain.text import slug, strip_controls
from dispatcher.errors import UsageError
from dispatcher.task_files import with_body, write_body
from dispatcher.trackers.agent_gtd.patch import changed_fields
from dispatcher.trackers.agent_gtd.records import (
    NEXT_ACTION,
    REVIEW_LABEL,
    SCHEDULED,
    TAKEN_SUFFIX,
    BlockerRecord,
    CommentRecord,
    ItemRecord,
    ProjectRecord,
    their_status,
)
from dispatcher.trackers.contract import Tracker, TrackerError, TrackerSettings, UnknownItem
from dispatcher.trackers.dates import date_label, why_unreadable, with_dates
from dispatcher.trackers.http import HttpClient, HttpStatusError, invalid_as_usage_error, suppress_status
from dispatcher.trackers.remote_records import Json, Reader, marked, unmarked

_UUID_LENGTH = 36
_BLOCKERS_REMEMBERED_SECONDS = 600  # removing a blocker may leave no trace in a listing
_MANY_REPOSITORIES = Comment(
    "dispatcher cannot run this item: its project has several repositories, and a run has one. "
    "Move it to a project with one, or set `repo` for this project in the worker's config.",
    key="many-repositories",
)


class AgentGtdSettings(TrackerSettings):
    url: Address
    token_env: Variable | None = None
    label: str = Field("dispatcher", min_length=1)
    allow_projects: tuple[str, ...] = ()
    host_labels: tuple[str, ...] = ()
    settle_seconds: float = Field(1, ge=0)


class AgentGtdTracker(Tracker[AgentGtdSettings]):
    Settings = AgentGtdSettings
    supplies_projects = True
    keeps = "someday", "due", "defer"

    def __init__(self, settings: AgentGtdSettings, config: Config, worker: str) -> None:
        super().__init__(settings, config, worker)
        self._http = HttpClient(
            f"{settings.url.removesuffix('/api')}/api", settings.token_env, "tracker.token_env", {}
        )
        self._reader = Reader(self._item, "id")
        self._projects: dict[str, ProjectRecord] = {}
        # A listing never shows blockers. Asking about each blocked item at each poll would not scale.
        self._blocked: dict[str, tuple[float, list[BlockerRecord]]] = {}
        self._taken_as_next_action: set[str] = set()

    def items(self, *statuses: Status) -> list[Item]:
        self._read_projects()
        only_ready = statuses == (Status.READY,) and not self._blocked
        # A listing takes one status. An item that a person moves meanwhile may be in both.
        ready = dict.fromkeys([their_status(Status.READY, older=self._is_older_api), NEXT_ACTION, SCHEDULED])
        paths = [f"/items?status={word}" for word in ready] if only_ready else ["/items"]
        listed = (
            record for path in paths for record in self._http.read(path, list) if isinstance(record, dict)
        )
        records = {str(record.get("id")): record for record in listed}.values()
        status_by_id = {record.get("id"): str(record.get("status")) for record in records}
        items = (
            self._with_known_blockers(item, status_by_id)
            for item in self._reader.all(filter(self._is_ours, records))
        )
        wanted = (item for item in items if item.status in statuses)
        return sorted(wanted, key=lambda item: (item.position, item.created_at))

    def get(self, item_id: str) -> Item:
        record = self._record(item_id)
        if str(record.get("project_id")) not in self._projects:  # each poll brings the rest up to date
            self._read_projects()
        item = self._reader.one(record)
        if item.open_blockers:
            self._blocked[item.id] = time.monotonic(), ItemRecord(**record).blockers
        else:
            self._blocked.pop(item.id, None)
        return replace(
            with_body(item, item.description),
            comments=tuple(
                replace(unmarked(each.content_markdown), at=each.created_at.timestamp())
                for each in self._comments(record)
            ),
        )

    def take(self, item: Item) -> bool:
        """Assign the item, wait for other workers' writes to arrive, and read it again to see who won.

        Neither `/claim` nor `version` is atomic, so neither can decide that.
        """
        self._read_projects()
        record = self._record(item.id)
        current = self._reader.one(record)
        if (
            current.status is not item.status
            or current.status is Status.ACTIVE
            or current.skip
            or current.assignee not in (None, self.worker)
        ):
            return False
        if record["status"] in (NEXT_ACTION, SCHEDULED):
            self._taken_as_next_action.add(current.id)
        else:
            self._taken_as_next_action.discard(current.id)
        failure = None
        try:
            self._assign(record)
        except TrackerError as error:
            if getattr(error, "status", None) in (409, 423):
                return False
            failure = error
        time.sleep(self.settings.settle_seconds)
        won = self._reader.one(self._record(item.id)).held_by(self.worker)
        if failure and not won:
            raise failure
        return won

    def release(self, item_id: str, status: Status) -> None:
        # Not `/release`, which clears the assignee whoever that is.
        record = self._record(item_id)
        item = self._reader.one(record)
        if item.held_by(self.worker):
            self._patch(record, status, assigned_to="")
        elif item.assignee == self.worker and item.status not in (Status.DONE, Status.CANCELLED):
            # Left there, the name would pass for a dead worker's when a person makes the item active.
            self._patch(record, None, assigned_to="")

    def move(self, item_id: str, status: Status) -> None:
        self._patch(self._record(item_id), status, assigned_to="")

    def comment(self, item_id: str, comment: Comment) -> None:
        record = self._record(item_id)
        text = marked(comment)
        same = (
            c
            for c in self._comments(record)
            if comment.key and unmarked(c.content_markdown).key == comment.key
        )
        if earlier := next(same, None):
            if earlier.content_markdown != text:
                kind = "notes" if self._is_older_api else "comments"
                self._http.write("PATCH", f"/{kind}/{_url_segment(earlier.id)}", {"content_markdown": text})
        elif self._is_older_api:
            title = strip_controls(f"{record['title'][:100]} [{record['id']}]")
            self._http.write("POST", self._comments_path(record), {"title": title, "content_markdown": text})
        else:
            author = {"created_by": self.worker} if comment.key else {}
            self._http.write("POST", self._comments_path(record), {"content_markdown": text, **author})

    def add(self, task: Task, after: Sequence[str]) -> str:
        return self._create(task, after, Status.READY)

    def capture(self, task: Task, after: Sequence[str]) -> str:
        return self._create(task, after, Status.INBOX)

    def capture_once(self, task: Task, mark: str, since: float) -> str:
        """An item is made and then labelled, so a try that failed in between has left an unlisted one."""
        for record in self._http.read("/items", list):
            if isinstance(record, dict) and mark in str(record.get("description")):
                item_id, labels = str(record["id"]), list(task.labels)
                if record.get("labels") == labels and not self._comments(record):
                    path = f"/items/{_url_segment(item_id)}"
                    self._http.write("PATCH", path, {"labels": [self.settings.label, *labels]})
                return item_id
        return self.capture(task, ())

    def add_someday(self, task: Task, after: Sequence[str]) -> str:
        return self._create(task, after, Status.SOMEDAY)

    def update(self, item_id: str, task: Task, after: Sequence[str]) -> None:
        """Write what differs. Blockers are removed last, so that the item is never unblocked in between."""
        self._read_projects()
        record = self._record(item_id)
        item = self._reader.one(record)
        fields = changed_fields(ItemRecord(**record), item, task, self.settings.label, self.config.lanes)
        project_id = record["project_id"] if task.project == item.project else self._project_for(task).id
        if project_id != record["project_id"]:
            if self._is_older_api and self._comments(record):
                raise UsageError(
                    f"item {item.id} cannot change its project, because this version of Agent GTD keeps its "
                    "comments as notes of the project. Add it to the other project as a new item"
                )
            fields["project_id"] = project_id
        present = [blocker.id for blocker in item.blockers]
        others = self._blocker_records([blocker for blocker in after if blocker not in present])
        added = {other["id"]: other for other in others if other["id"] not in present}
        if any(other["project_id"] != project_id for other in added.values()):
            raise UsageError(f"Agent GTD lets only items of the same project block item {item.id}")
        wanted = {*after, *(other["id"] for other in others)}
        path = f"/items/{_url_segment(item.id)}"
        self._blocked.pop(item.id, None)
        with invalid_as_usage_error(f"this change to item {item.id}"):
            if fields:
                self._http.write("PATCH", path, {**fields, "version": record["version"]})
            for blocker in added:
                self._http.write("POST", f"{path}/blockers", {"blocker_item_id": blocker})
            for blocker in (blocker for blocker in present if blocker not in wanted):
                self._http.write("DELETE", f"{path}/blockers/{_url_segment(blocker)}")

    def attachments(self, item: Item) -> list[Attachment]:
        listed = (
            [] if self._is_older_api else self._http.read(f"/items/{_url_segment(item.id)}/attachments", list)
        )
        return [
            Attachment(
                str(file.get("filename")), self._http.get(f"/attachments/{_url_segment(file['id'])}").content
            )
            for file in listed
        ]

    def close(self) -> None:
        self._http.close()

    @cached_property
    def _is_older_api(self) -> bool:
        with suppress_status(422):
            self._http.get("/items?status=review")
            return False
        return True

    def _create(self, task: Task, after: Sequence[str], status: Status) -> str:
        blockers = self._blocker_records(after)
        self._read_projects()
        labels = with_dates(task.labels_with_lane, None, task, "defer")
        body = {
            "title": strip_controls(task.title),
            "description": strip_controls(write_body(task)),
            "project_id": self._project_for(task).id,
            "status": their_status(status, older=self._is_older_api),
            "priority": task.priority,
            "due_date": date_text(task.due) if task.due else None,
            "labels": labels,
        }
        item_id = str(self._http.write("POST", "/items", body)["id"])
        path = f"/items/{_url_segment(item_id)}"
        for blocker in blockers:
            self._http.write("POST", f"{path}/blockers", {"blocker_item_id": blocker["id"]})
        # Last, or a worker could start it unblocked.
        self._http.write("PATCH", path, {"labels": [self.settings.label, *labels]})
        return item_id

    def _blocker_records(self, after: Sequence[str]) -> list[Json]:
        if after and self._is_older_api:
            raise UsageError("--after: this version of Agent GTD has no blockers")
        return [self._record(blocker) for blocker in after]

    def _project_for(self, task: Task) -> ProjectRecord:
        """Return the project that the task names, or else the only one that the worker may run."""
        runnable = {name: project for project in self._projects.values() if (name := self._our_name(project))}
        wanted = task.project or (next(iter(runnable)) if len(runnable) == 1 else "")
        project = next(
            (p for name, p in runnable.items() if slug(wanted) in (slug(name), slug(p.name))), None
        )
        if project is None:
            raise UsageError(f"name a project of Agent GTD with --project. {suggestion(wanted, runnable)}")
        return project

    def _read_projects(self) -> None:
        projects = {}
        for record in self._http.read("/projects", list):
            with contextlib.suppress(ValidationError):  # its items are then skipped, each with a reason
                project = ProjectRecord.model_validate(record)
                projects[project.id] = project
        self._projects = projects

    def _our_name(self, project: ProjectRecord) -> str | None:
        """Return the worker's name for the project, or None if it may not run the project."""

        def names_project(name: str) -> bool:
            return (
                name == project.id or name.casefold() == project.name.casefold() or name == slug(project.name)
            )

        allowed = any(name == "*" or names_project(name) for name in self.settings.allow_projects)
        own_name = f"{slug(project.name) or 'project'}-{slug(project.id, 8)}"
        return next(filter(names_project, self.config.projects), own_name if allowed else None)

    def _is_ours(self, record: Json) -> bool:
        engine, labels = record.get("build_engine"), record.get("labels")
        assignee = record.get("assigned_to")
        taken = assignee == self.worker + TAKEN_SUFFIX or (
            assignee == self.worker and record.get("status") == "active"
        )
        return (
            taken
            or (isinstance(labels, list) and self.settings.label in labels)
            or str(engine) in self.config.lanes
        )

    def _item(self, raw: Any) -> Item:
        record = ItemRecord.model_validate(raw)
        project = self._projects.get(record.project_id or "")
        name = project and self._our_name(project)
        local = self.config.projects.get(name or "")
        has_many_repositories = bool(
            project and name and project.repo_mode == "workspace" and not (local and local.repo)
        )
        return Item(
            id=record.id,
            title=record.title,
            description=record.description or "",
            criteria=tuple(record.acceptance_criteria or ()),
            files=record.files,
            scope_out=tuple(record.scope_out or ()),
            project=name or None,
            lane=record.build_engine if record.build_engine in self.config.lanes else record.labelled_lane,
            labels=tuple(record.labels),
            priority=record.priority,
            status=record.our_status(),
            is_deferred=record.is_deferred,
            created_at=record.created_at.timestamp(),
            moved_at=record.completed_at.timestamp() if record.completed_at else None,
            changed_at=record.updated_at.timestamp() if record.updated_at else None,
            due=record.due,
            defer=record.defer,
            position=record.sort_order or 0,
            assignee=(record.assigned_to or "").removesuffix(TAKEN_SUFFIX) or None,
            blockers=tuple(blocker.blocker for blocker in record.blockers),
            commit_type=record.commit_type or None,
            defaults=project.defaults if project else None,
            skip="its project has several repositories"
            if has_many_repositories
            else self._skip(record, project) or why_unreadable(record.labels),
            complaint=_MANY_REPOSITORIES if has_many_repositories else None,
        )

    def _skip(self, record: ItemRecord, project: ProjectRecord | None) -> str | None:
        if project is None:
            return "it has no project"
        if not self._our_name(project):
            return f"its project {project.name!r} is neither in the config nor in tracker.allow_projects"
        if project.status != "active":
            return f"its project is {project.status}"
        if record.locked_by_rollout_id:
            return "a rollout has locked it"
        required = {*(record.required_labels or ()), *(project.required_labels or ())}
        missing = sorted(required.difference(self.settings.host_labels))
        return f"it needs a host with {', '.join(missing)}: see tracker.host_labels" if missing else None

    def _with_known_blockers(self, item: Item, statuses: dict[Any, str]) -> Item:
        since, known = self._blocked.get(item.id, (0, []))
        if not known or time.monotonic() - since > _BLOCKERS_REMEMBERED_SECONDS:
            self._blocked.pop(item.id, None)
            return item
        blockers = (
            b.model_copy(update={"status": statuses[b.id]}).blocker for b in known if b.id in statuses
        )
        return replace(item, blockers=tuple(blockers))

    def _record(self, item_id: str) -> Json:
        """Fetch an item by its id or a prefix of it. The API takes only full ids, which are long to type."""
        if len(item_id) < _UUID_LENGTH:
            ids = [str(record.get("id")) for record in self._http.read("/items", list)]
            matches = [full_id for full_id in ids if full_id.startswith(item_id.lower())]
            if len(matches) > 1 and item_id not in matches:
                raise UsageError(f"{len(matches)} items start with {item_id!r}. Give more of the id")
            item_id = min(matches, key=len, default=item_id)
        try:
            record: Json = self._http.read(f"/items/{_url_segment(item_id)}", dict)
        except HttpStatusError as error:
            raise UnknownItem(item_id) if error.status == 404 and "Item" in error.body else error from None
        return record

    def _assign(self, record: Json) -> None:
        try:
            self._patch(record, Status.ACTIVE, assigned_to=self.worker)
        except HttpStatusError as error:
            if error.status != 422 or '"blockers"' not in error.body:
                raise
            self._patch(record, None, assigned_to=self.worker + TAKEN_SUFFIX)

    def _patch(self, record: Json, status: Status | None, *, assigned_to: str) -> None:
        body: Json = {"assigned_to": assigned_to, "version": record["version"]}
        was_next_action = record["status"] == NEXT_ACTION or record["id"] in self._taken_as_next_action
        scheduled_for = ItemRecord(**record).scheduled_for
        if status is Status.READY and scheduled_for:
            body["status"] = SCHEDULED
        elif status is Status.READY and was_next_action:  # as `ready`, it would leave the Next Actions list
            body["status"] = NEXT_ACTION
        elif status:
            body["status"] = their_status(status, older=self._is_older_api)
        labels = [label for label in record["labels"] if label != REVIEW_LABEL]
        if self._is_older_api and status is Status.REVIEW:
            labels.append(REVIEW_LABEL)
        if status is not Status.READY and scheduled_for and scheduled_for > time.time():  # it stays deferred
            labels.append(date_label("defer", scheduled_for))
        # It replaces the whole list, so leave it out when it can be.
        if status and labels != record["labels"]:
            body["labels"] = labels
        self._http.write("PATCH", f"/items/{_url_segment(record['id'])}", body)

    def _comments_path(self, record: Json) -> str:
        if self._is_older_api:
            return f"/projects/{_url_segment(record['project_id'])}/notes"
        return f"/items/{_url_segment(record['id'])}/comments"

    def _comments(self, record: Json) -> list[CommentRecord]:
        """Return the item's comments, oldest first.

        On the older API they are the project's notes that have the item's id in their title.
        """
        if self._is_older_api and not record["project_id"]:
            return []
        comments = []
        for raw in self._http.read(self._comments_path(record), list):
            with contextlib.suppress(ValidationError):
                comments.append(CommentRecord.model_validate(raw))
        ours = (
            comment for comment in comments if not self._is_older_api or record["id"][:8] in comment.title
        )
        return sorted(ours, key=lambda comment: comment.created_at)


def _url_segment(value: object) -> str:
    return quote(str(value), safe="")
