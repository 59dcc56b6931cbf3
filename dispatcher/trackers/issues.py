"""What GitHub's and Gitea's issues have in common.

An issue with the worker's label is an item, and further labels hold its status.
"""

import contextlib
import time
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import AliasPath, BaseModel, BeforeValidator, Field, ValidationError

from dispatcher.config import Config
from dispatcher.config.settings import GitHubAccess
from dispatcher.domain.item import UNNAMED, Blocker, Comment, Item, Priority, Status, Task
from dispatcher.domain.text import one_line, strip_controls
from dispatcher.errors import UsageError
from dispatcher.task_files import with_body, write_body
from dispatcher.trackers.changes import new_body, new_labels
from dispatcher.trackers.contract import AccessProblem, Tracker, TrackerError, TrackerSettings, UnknownItem
from dispatcher.trackers.dates import DateName, labelled_date, stored_date, why_unreadable, with_dates
from dispatcher.trackers.github_api import Repository
from dispatcher.trackers.http import HttpStatusError, invalid_as_usage_error
from dispatcher.trackers.remote_records import Moment, Reader, marked, unmarked
from dispatcher.trackers.token_check import TokenCheck

_ACTIVE = "dispatcher:active:"  # followed by the worker's name
PARKED = {  # of several, the first counts
    Status.SOMEDAY: "dispatcher:someday",
    Status.REVIEW: "dispatcher:review",
    Status.WAITING: "dispatcher:waiting",
    Status.INBOX: "dispatcher:inbox",
}
_CLOSED = Status.DONE, Status.CANCELLED
CANCELLED_LABEL = "dispatcher:cancelled"  # for an API that keeps no reason for closing


def _field(name: str) -> BeforeValidator:
    return BeforeValidator(lambda value: value.get(name) if isinstance(value, dict) else value)


Login = Annotated[str, _field("login")]
# A server gives a day as some time of that day in its own time zone, which may be another day in ours.
Day = Annotated[float | None, BeforeValidator(lambda text: stored_date(str(text)[:10]))]


class _Text(BaseModel):
    """An issue or a comment."""

    id: int
    body: str | None = None
    user: Login | None = None  # None for a deleted account
    author_association: str = "NONE"
    created_at: Moment | None = None

    @property
    def comment(self) -> Comment:
        at = self.created_at.timestamp() if self.created_at else None
        return replace(unmarked(self.body or ""), at=at, author=self.user)


class Issue(_Text):
    number: int
    title: str
    state: str
    state_reason: str | None = None
    created_at: Moment
    updated_at: Moment | None = None
    closed_at: Moment | None = None
    labels: list[Annotated[str, _field("name")]] = []
    assignees: list[Login] | None = None
    milestone_due: Annotated[Day, _field("due_on")] = Field(None, alias="milestone")
    due_date: Day = None  # only Gitea has it
    blocked_by: Annotated[int | None, _field("blocked_by")] = Field(None, alias="issue_dependencies_summary")
    total_blocked_by: int | None = Field(  # closed blockers too
        None, validation_alias=AliasPath("issue_dependencies_summary", "total_blocked_by")
    )

    def labelled(self, prefix: str) -> list[str]:
        """Return what follows the prefix in each label that starts with it."""
        return [label[len(prefix) :].strip() for label in self.labels if label.lower().startswith(prefix)]

    @property
    def closed_as(self) -> Status | None:
        if self.state == "open":
            return None
        is_cancelled = self.state_reason in ("not_planned", "duplicate") or CANCELLED_LABEL in self.labels
        return Status.CANCELLED if is_cancelled else Status.DONE


class IssueSettings(GitHubAccess, TrackerSettings):
    repo: str = Field(pattern=r"^[\w.-]+/[\w.-]+$")
    label: str = Field("dispatcher", pattern="^[^,]+$")
    trusted_users: tuple[str, ...] = ()
    settle_seconds: float = Field(1, ge=0)


S = TypeVar("S", bound=IssueSettings)


class IssueTracker(Tracker[S]):
    """A subclass supplies the calls in which the two APIs differ."""

    keeps = "someday", "due", "defer"
    client_type: ClassVar[type[Repository]]
    dates_in_labels: ClassVar[tuple[DateName, ...]]  # those that the API has no field for
    listing_query: ClassVar[dict[str, str]]
    longest_title: ClassVar[int]

    def __init__(self, settings: S, config: Config, worker: str) -> None:
        super().__init__(settings, config, worker)
        self._repo = self.client_type(
            settings.url, settings.repo, settings.token_env, "tracker.token_env", settings.settle_seconds
        )
        self._reader = Reader(self._item, "number")
        self._active_label = _ACTIVE + worker

    def items(self, *statuses: Status) -> list[Item]:
        self._repo.refresh_writers()
        state = "all" if set(_CLOSED) & set(statuses) else "open"
        listing = self._repo.each("/issues", state=state, labels=self.settings.label, **self.listing_query)
        issues = (
            record
            for record in listing
            if not (isinstance(record, dict) and record.get("pull_request") is not None)
        )
        return [
            self._with_trust(item, _Text(**record))
            for record in issues
            for item in self._reader.all([record])
            if item.status in statuses  # first, since each author takes a request
        ]

    def get(self, item_id: str) -> Item:
        self._repo.refresh_writers()
        record = self._record(item_id)
        item = self._described(record)
        issue = Issue(**record)
        comments = (
            text.comment for text in self._comments(item.id) if self._is_own(text) or self._trusts(text)
        )
        return replace(
            item,
            blockers=tuple(map(self._blocker, self._blocker_records(issue))),
            comments=tuple(comments),
        )

    def take(self, item: Item) -> bool:
        """Add this worker's label, wait, and read the issue again. Give way if another's label is there.

        There is no conditional write that could decide between two workers.
        """
        record = self._record(item.id)
        current = self._reader.one(record)
        if current.status is not item.status or current.status is Status.ACTIVE or current.assignee:
            return False
        self._remove_labels(item.id, _among(current, *PARKED.values()))
        failure = None
        try:
            self._add_labels(item.id, [self.settings.label, self._active_label])
        except TrackerError as error:
            failure = error
        time.sleep(self.settings.settle_seconds)
        record = self._record(item.id)
        holders = Issue(**record).labelled(_ACTIVE)
        if holders == [self.worker] and self._reader.one(record).held_by(self.worker):
            return True
        if self.worker in holders:
            self._remove_labels(item.id, [self._active_label])
        elif failure:
            raise failure
        return False

    def release(self, item_id: str, status: Status) -> None:
        item = self._reader.one(self._record(item_id))
        if item.held_by(self.worker) and status in PARKED:
            self._add_labels(item.id, [PARKED[status]])  # first, so that it is never ready in between
        self._remove_labels(item.id, _among(item, self._active_label))

    def move(self, item_id: str, status: Status) -> None:
        item = self._reader.one(self._record(item_id))
        if status in _CLOSED:
            self._close(item.id, status)
        # An issue that is sent to the inbox is handed back to its people, unless it returns from someday.
        is_handed_back = status is Status.INBOX and item.status is not Status.SOMEDAY
        wanted = [] if is_handed_back else [*filter(None, [PARKED.get(status)]), self.settings.label]
        for label in wanted:  # one at a time, and the worker's last, so that it is never ready in between
            if not _among(item, label):
                self._add_labels(item.id, [label])
        if is_handed_back:  # first, for the same reason
            self._remove_labels(item.id, _among(item, self.settings.label))
        if status is Status.CANCELLED:
            wanted.append(CANCELLED_LABEL)
        settled = _among(item, self.settings.label, *wanted)
        ours = filter(self._is_reserved, item.labels)
        self._remove_labels(item.id, [label for label in ours if label not in settled])
        if status not in _CLOSED and item.status in _CLOSED:
            self._repo.write("PATCH", f"/issues/{item.id}", {"state": "open"})

    def comment(self, item_id: str, comment: Comment) -> None:
        body = marked(comment)
        # Anyone can type a marker, so it counts only in the worker's own comments.
        own = (
            text for text in self._comments(item_id) if comment.key and self._repo.is_own_account(text.user)
        )
        earlier = next((text for text in own if unmarked(text.body or "").key == comment.key), None)
        if earlier is None:
            self._repo.write("POST", f"/issues/{item_id}/comments", {"body": body})
        elif earlier.body != body:
            self._repo.write("PATCH", f"/issues/comments/{earlier.id}", {"body": body})

    def add(self, task: Task, after: Sequence[str]) -> str:
        return self._create(task, after, Status.READY)

    def capture(self, task: Task, after: Sequence[str]) -> str:
        return self._create(task, after, Status.INBOX)

    def add_someday(self, task: Task, after: Sequence[str]) -> str:
        return self._create(task, after, Status.SOMEDAY)

    def capture_once(self, task: Task, mark: str, since: float) -> str:
        """An issue is opened and then labelled, so a try that failed in between has left it unlisted."""
        day_before = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(since - 86_400))  # clocks differ
        for query in ({"labels": self.settings.label}, {"since": day_before}):
            for record in self._repo.each("/issues", None, state="all", **query, **self.listing_query):
                if mark not in (record.get("body") or "") or record.get("pull_request") is not None:
                    continue
                issue = Issue(**record)
                if "labels" in query:
                    return str(issue.number)
                if self._repo.is_own_account(issue.user):  # anyone can type a mark
                    # One that is closed or has a comment was finished, and a person has taken its label off.
                    if not (issue.closed_as or any(self._comments(str(issue.number)))):
                        self._label_new(str(issue.number), self._first_labels(task, Status.INBOX))
                    return str(issue.number)
        return self.capture(task, ())

    def update(self, item_id: str, task: Task, after: Sequence[str]) -> None:
        """Write what differs. Blockers are removed last, so that the issue is never unblocked in between."""
        self._repo.refresh_writers()
        record = self._record(item_id)
        item = self._described(record)
        issue = Issue(**record)
        if item.due and not task.due and not self._own_due(issue):
            raise UsageError(
                f"issue {item.id} was not changed, because its due date is that of its milestone. Give it a "
                "date of its own, or take it out of the milestone"
            )
        text = self._changed_text(issue, item, task)
        labels = self._new_labels(item, task)
        present = {self._blocker(blocker).id: blocker for blocker in self._blocker_records(issue)}
        named = (present.get(blocker) or self._record(blocker) for blocker in after)
        wanted = {self._blocker(blocker).id: blocker for blocker in named}
        with invalid_as_usage_error(f"this change to issue {item.id}"):
            if text:
                self._repo.write("PATCH", f"/issues/{item.id}", text)
            if task.due != item.due:
                self._write_due(item.id, task.due)
            for blocker in (wanted[key] for key in wanted if key not in present):
                self._add_blocker(item.id, blocker)
            # Added and removed, because replacing the list would undo a status that a worker sets meanwhile.
            if missing := [label for label in labels if label not in item.labels]:
                self._add_labels(item.id, missing)
            self._remove_labels(item.id, [label for label in item.labels if label not in labels])
            for blocker in (present[key] for key in present if key not in wanted):
                self._remove_blocker(item.id, blocker)

    def closing_words(self, item_id: str) -> str:
        return f"Closes {self._repo.name}#{item_id}."

    def access_problems(self) -> Iterator[AccessProblem]:
        check = TokenCheck(self._repo)
        yield from check.name(self.settings.repo, "tracker.repo")
        # Anyone may open an issue in a public repository, so that alone does not show enough.
        yield from list(check.writes("write issues", "/issues")) or check.writes("label issues", "/labels")
        yield from check.accounts()

    def close(self) -> None:
        self._repo.http.close()

    def _write_due(self, number: str, due: float | None) -> None:
        """Set the API's own field for the due date, if it has one."""

    def _own_due(self, issue: Issue) -> float | None:
        return labelled_date(issue.labels, "due") if "due" in self.dates_in_labels else issue.due_date

    @abstractmethod
    def _close(self, number: str, status: Status) -> None: ...

    @abstractmethod
    def _blocker_records(self, issue: Issue) -> Iterable[Any]: ...

    @abstractmethod
    def _repository_of(self, record: Any) -> str | None:
        """Return "owner/name" of the repository that an issue belongs to, if the record says."""

    @abstractmethod
    def _add_blocker(self, number: str, blocker: Any) -> None: ...

    @abstractmethod
    def _remove_blocker(self, number: str, blocker: Any) -> None: ...

    @abstractmethod
    def _remove_labels(self, number: str, labels: list[str]) -> None: ...

    def _create(self, task: Task, after: Sequence[str], status: Status) -> str:
        self.check_storable(task)
        blockers = [self._record(blocker) for blocker in after]
        if len(task.title) > self.longest_title:  # the server would refuse it, or cut it without a word
            rest = "" if task.description.startswith(task.title[:-1]) else task.title
            description = f"{task.description}\n\n{rest}".strip()
            task = replace(task, title=one_line(task.title, self.longest_title), description=description)
        labels = self._first_labels(task, status)
        issue = {
            "title": strip_controls(task.title),
            "body": strip_controls(write_body(task)),
        }
        number = str(self._repo.write("POST", "/issues", issue)["number"])
        for blocker in blockers:
            self._add_blocker(number, blocker)
        if task.due:
            self._write_due(number, task.due)
        self._label_new(number, labels)
        return number

    def _first_labels(self, task: Task, status: Status) -> list[str]:
        labels = [PARKED[status]] if status in PARKED else []
        asked = (strip_controls(label).strip() for label in task.labels_with_lane)
        labels += [label for label in asked if label and not (status in PARKED and self._is_reserved(label))]
        if task.project and len(self.config.projects) > 1:
            labels.append(f"project:{task.project}")
        if task.priority is not Priority.NORMAL:
            labels.append(f"priority:{task.priority}")
        return with_dates(labels, None, task, *self.dates_in_labels)

    def _label_new(self, number: str, labels: list[str]) -> None:
        if others := [label for label in labels if label.lower() != self.settings.label.lower()]:
            self._add_labels(number, others)
        # Last, or a worker could start it too soon. And alone, since Gitea adds the labels that exist first.
        self._add_labels(number, [self.settings.label])

    def _changed_text(self, issue: Issue, item: Item, task: Task) -> dict[str, str]:
        """Return the title and the body, if they differ from the issue's."""
        if task.gate and not self._can_write(issue):
            raise UsageError(
                f"issue {item.id} cannot have a gate, because {issue.user} can edit it and has no write "
                "access. Leave the gate out, or add the task as a new item"
            )
        text = {}
        title = strip_controls(task.title).strip()
        if item.title not in (task.title, title):
            if len(title) > self.longest_title:
                raise UsageError(f"an issue's title has at most {self.longest_title} characters. Shorten it")
            text["title"] = title
        body = new_body(item, task)
        if body is not None and body != (issue.body or ""):
            text["body"] = body
        return text

    def _new_labels(self, item: Item, task: Task) -> list[str]:
        # To GitHub "bug" is "Bug", so adding one and removing the other would leave neither.
        spellings = {label.lower(): label for label in item.labels}
        asked = (
            label if label in item.labels else spellings.get(label.lower(), label) for label in task.labels
        )
        fields = {"lane": task.wanted_lane, "project": task.project, "priority": task.priority}
        labels = new_labels(item, replace(task, labels=tuple(asked)), self._is_reserved, fields)
        return with_dates(labels, item, task, *self.dates_in_labels)

    def _is_reserved(self, label: str) -> bool:
        """Return whether the label is one of the worker's, which give an issue its status."""
        return label.lower() == self.settings.label.lower() or label.lower().startswith("dispatcher:")

    def _add_labels(self, number: str, labels: list[str]) -> None:
        applied = self._repo.write("POST", f"/issues/{number}/labels", {"labels": labels})
        if not {label.lower() for label in labels} <= {label["name"].lower() for label in applied}:
            raise TrackerError(
                f"{self.settings.url} ignored a label. The token needs write access to {self.settings.repo}"
            )

    def _blocker(self, record: Any) -> Blocker:
        """An issue of another repository is no item here, so it blocks until it is closed."""
        item = self._reader.one(record)
        repository = self._repository_of(record) or self._repo.name
        if repository.lower() != self._repo.name.lower():
            return Blocker(
                f"{repository}#{item.id}", "", item.status if item.status in _CLOSED else Status.INBOX
            )
        return Blocker(item.id, item.title if self._trusts(_Text(**record)) else "", item.status)

    def _is_own(self, text: _Text) -> bool:
        """Return whether the worker wrote this comment, if only with the account that all workflows share."""
        return unmarked(text.body or "").key is not None and self._repo.is_own_account(text.user)

    def _can_write(self, text: _Text) -> bool:
        return text.author_association == "OWNER" or self._repo.can_write(text.user)

    def _trusts(self, text: _Text) -> bool:
        named = {name.lower() for name in self.settings.trusted_users}
        return bool(named & {"*", (text.user or "").lower()}) or self._can_write(text)

    def _with_trust(self, item: Item, issue: _Text) -> Item:
        """Return the item, to be skipped unless its author is trusted."""
        if self._trusts(issue):
            return item
        reason = self._repo.why_not_writer(issue.user)
        return replace(
            item, skip=f"its author is not trusted: {reason}. To run it, add them to tracker.trusted_users"
        )

    def _described(self, record: Any) -> Item:
        """Return the issue's item with what its body says."""
        item = self._reader.one(record)
        issue = Issue(**record)
        item = with_body(self._with_trust(item, issue), issue.body or "")
        if item.gate and not self._can_write(issue):  # `trusted_users` alone may not run commands
            warning = f"The issue's gate was not run, because {self._repo.why_not_writer(issue.user)}."
            item = replace(item, gate=None, warnings=(*item.warnings, warning))
        return item

    def _item(self, record: Any) -> Item:
        issue = Issue.model_validate(record)
        holders = issue.labelled(_ACTIVE)
        people = issue.assignees or []
        project = next(iter(issue.labelled("project:")), None)
        priorities = (
            Priority(word) for word in map(str.lower, issue.labelled("priority:")) if word in list(Priority)
        )
        return Item(
            id=str(issue.number),
            title=issue.title,
            project=project,
            lane=next(iter(issue.labelled("lane:")), None),
            labels=tuple(issue.labels),
            priority=next(priorities, Priority.NORMAL),
            status=self._status(issue),
            created_at=issue.created_at.timestamp(),
            moved_at=issue.closed_at.timestamp() if issue.closed_as and issue.closed_at else None,
            changed_at=issue.updated_at.timestamp() if issue.updated_at else None,
            due=self._own_due(issue) or issue.milestone_due,
            defer=labelled_date(issue.labels, "defer"),
            skip=why_unreadable(issue.labels),
            assignee=next(iter(people), self.worker if self.worker in holders else next(iter(holders), None)),
            # A listing says how many are open, and not which.
            blockers=(Blocker(UNNAMED, "", Status.INBOX),) * (issue.blocked_by or 0),
        )

    def _status(self, issue: Issue) -> Status:
        """Return the status. Closing or unlabelling an issue overrides the worker's own status labels."""
        labels = [label.lower() for label in issue.labels]
        if issue.closed_as:
            return issue.closed_as
        if self.settings.label.lower() not in labels:
            return Status.INBOX
        parked = (status for status, label in PARKED.items() if label in labels)
        return next(parked, Status.ACTIVE if issue.labelled(_ACTIVE) else Status.READY)

    def _record(self, item_id: str) -> Any:
        number = item_id.removeprefix("#")
        with gone_as_unknown_item(item_id):
            if number.isdecimal():
                record = self._repo.read(f"/issues/{int(number)}")
                if record.get("pull_request") is None:
                    return record
        raise UnknownItem(item_id)

    def _comments(self, number: str) -> Iterator[_Text]:
        with gone_as_unknown_item(number):
            for record in self._repo.each(f"/issues/{number}/comments"):
                with contextlib.suppress(ValidationError):
                    yield _Text.model_validate(record)


def _among(item: Item, *labels: str) -> list[str]:
    """Return those of the labels that the item has, as it spells them. To GitHub "bug" is "Bug"."""
    wanted = {label.lower() for label in labels}
    return [label for label in item.labels if label.lower() in wanted]


@contextlib.contextmanager
def gone_as_unknown_item(item_id: str) -> Iterator[None]:
    """Raise `UnknownItem` if a request finds that the issue is transferred, hidden or deleted."""
    try:
        yield
    except HttpStatusError as error:
        raise UnknownItem(item_id) if error.status in (301, 404, 410) else error from None
