"""What the worker needs from a task tracker.

Two rules hold for every tracker. First, any write may be repeated, because one that timed out is sent again.
So check the item's state before writing. Second, a person's edit always wins: the worker changes an item only
while that item is assigned to it.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Generic, TypeVar

from pydantic import BaseModel, ConfigDict

from dispatcher.config import Config
from dispatcher.domain.item import Attachment, Comment, Item, Status, Task
from dispatcher.errors import DispatcherError, UsageError


class TrackerError(DispatcherError):
    """The tracker failed or did not answer. A write may or may not have been applied."""


class BadAnswer(TrackerError):
    """The tracker answered with a refusal or with malformed data, so only this item may be affected."""


class UnknownItem(UsageError):
    """The tracker has no item with this id."""

    def __init__(self, item_id: str) -> None:
        super().__init__(f"there is no item {item_id!r}. `dispatcher list` shows the ids")


class Unsupported(UsageError):
    """The tracker lacks an optional method."""


@dataclass(frozen=True)
class AccessProblem:
    """Something that a login cannot do, for `doctor` to report."""

    text: str  # with what to do about it
    is_fatal: bool  # else the worker carries on without it


class TrackerSettings(BaseModel):
    """The keys of `[tracker]` other than `kind`. Subclass this, and name it in `Tracker.Settings`."""

    model_config = ConfigDict(extra="forbid", frozen=True)


S = TypeVar("S", bound=TrackerSettings)


class Tracker(ABC, Generic[S]):
    """A task tracker. Subclass this and name the class in the `dispatcher.trackers` entry point group.

    Its methods are called from several threads. They raise `TrackerError` when the tracker fails.
    A write that timed out is sent again, so each must be safe to repeat.
    """

    Settings: ClassVar[type[TrackerSettings]] = TrackerSettings
    # True if its items carry `defaults`, such as a project's repo and gate, which the config may then omit.
    supplies_projects: ClassVar[bool] = False
    # True if it is kept on this machine. Any other gets the worker's comments without the machine's paths.
    is_local: ClassVar[bool] = False
    # Which of "someday", "due" and "defer" it can store. It is never given, or asked for, any other.
    keeps: ClassVar[Collection[str]] = ()

    def __init__(self, settings: S, config: Config, worker: str) -> None:
        self.settings = settings
        self.config = config
        self.worker = worker  # the assignee of the items that it takes

    @abstractmethod
    def items(self, *statuses: Status) -> Sequence[Item]:
        """Return the items meant for the worker that have any of these statuses, including blocked ones.

        Use as few requests as possible: descriptions and comments may be left out. An item that cannot be run
        gives the reason in `skip`.
        """

    @abstractmethod
    def get(self, item_id: str) -> Item:
        """Return the item as it is now, with its description and comments. Raises `UnknownItem`."""

    @abstractmethod
    def take(self, item: Item) -> bool:
        """Make the item active and assign it to this worker. Return whether that succeeded.

        Return False if its status is no longer `item.status`. If several workers try at once, at most one may
        succeed.
        """

    @abstractmethod
    def release(self, item_id: str, status: Status) -> None:
        """Unassign the item and give it this status, unless it is no longer active and this worker's."""

    @abstractmethod
    def move(self, item_id: str, status: Status) -> None:
        """Set the item's status because a person asked for it, whichever worker has the item."""

    @abstractmethod
    def comment(self, item_id: str, comment: Comment) -> None:
        """Add a comment. If the item has one with the same `key` already, replace that one."""

    def add(self, task: Task, after: Sequence[str]) -> str:
        """Create a ready item that is blocked by the ids in `after`, and return its id. Optional."""
        raise Unsupported(f"the {self.config.tracker_kind} tracker cannot add items. Add them there")

    def capture(self, task: Task, after: Sequence[str]) -> str:
        """Create an item in the inbox, which `items` lists, and return its id. Optional.

        By default it is added and then moved, so a worker could start it in between.
        """
        item_id = self.add(task, after)
        self.move(item_id, Status.INBOX)
        return item_id

    def check_storable(self, task: Task) -> None:
        """Raise `UsageError` if a new item could not have this task's fields. Optional.

        `dispatcher capture` asks this of a whole list before it makes any item, so make no request here.
        """

    def capture_once(self, task: Task, mark: str, since: float) -> str:
        """Return the id of the item, in any status, whose description has `mark`, or else capture the task.

        Optional. The task's description has the mark. A try since the time `since` may have failed part of
        the way. Override this if `items` would not list what that has left, or to save calls of `get`.
        """
        statuses = (status for status in Status if status is not Status.SOMEDAY or status in self.keeps)
        for item in self.items(*statuses):
            if not item.skip and mark in (item.description or self.get(item.id).description):
                return item.id
        return self.capture(task, ())

    def add_someday(self, task: Task, after: Sequence[str]) -> str:
        """Create an item whose status is `someday`, and return its id. Optional.

        By default it is captured and then moved, so a worker could start to clarify it in between.
        """
        item_id = self.capture(task, after)
        self.move(item_id, Status.SOMEDAY)
        return item_id

    def update(self, item_id: str, task: Task, after: Sequence[str]) -> None:
        """Give the item the task's fields, and exactly these blockers. Optional.

        Write only what differs from the item as `get` returns it. Its status and assignee do not change,
        whether or not `task.labels` has the labels that stand for them. Raise `UsageError` for what the
        tracker cannot store.
        """
        raise Unsupported(f"the {self.config.tracker_kind} tracker cannot change items. Edit them there")

    def attachments(self, item: Item) -> Sequence[Attachment]:
        """Return the files that are attached to the item. Optional."""
        return ()

    def closing_words(self, item_id: str) -> str | None:
        """Return text for a pull request that makes its merge close the item, or None. Optional."""
        return None

    def access_problems(self) -> Iterable[AccessProblem]:
        """Return what the worker needs and its login cannot do. Change nothing to find out. Optional."""
        return ()

    def close(self) -> None:
        """Close any files and connections. Optional."""
