"""What the worker needs from a task tracker.

Every write may be repeated, because one that timed out is sent again: so look before you write. And a
person's edit always wins: the worker changes an item only while it is the worker's own.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Generic, TypeVar

from pydantic import BaseModel, ConfigDict

from dispatcher.config import Config
from dispatcher.domain.item import Attachment, Comment, Item, Status, Task
from dispatcher.errors import DispatcherError, UsageError


class TrackerError(DispatcherError):
    """The tracker failed or did not answer. A write may or may not have been applied."""


class BadAnswer(TrackerError):
    """It answered, with a refusal or with nonsense. So the trouble may be this one item's."""


class UnknownItem(UsageError):
    def __init__(self, item_id: str) -> None:
        super().__init__(f"there is no item {item_id!r}. `dispatcher list` shows the ids")


class TrackerSettings(BaseModel):
    """The keys of `[tracker]` other than `kind`."""

    model_config = ConfigDict(extra="forbid", frozen=True)


S = TypeVar("S", bound=TrackerSettings)


class Tracker(ABC, Generic[S]):
    """Subclass this and name the class in the `dispatcher.trackers` entry point group.

    Its methods are called from several threads.
    """

    Settings: ClassVar[type[TrackerSettings]] = TrackerSettings
    supplies_projects: ClassVar[bool] = False  # its items carry `defaults`, so the config may leave those out

    def __init__(self, settings: S, config: Config, worker: str) -> None:
        self.settings = settings
        self.config = config
        self.worker = worker  # the assignee of the items that it takes

    @abstractmethod
    def items(self, *statuses: Status) -> Sequence[Item]:
        """The worker's items with any of these statuses, blocked ones too, in as few requests as can be.

        Descriptions and comments may be left out. One that cannot be run says why in `skip`.
        """

    @abstractmethod
    def get(self, item_id: str) -> Item:
        """The whole item as it is now. Raises `UnknownItem`."""

    @abstractmethod
    def take(self, item: Item) -> bool:
        """Make it active and the worker's, unless its status has changed. At most one rival wins."""

    @abstractmethod
    def release(self, item_id: str, status: Status) -> None:
        """Hand it back with this status, unless it is no longer active and the worker's."""

    @abstractmethod
    def move(self, item_id: str, status: Status) -> None:
        """Set the status on a person's word, whoever holds the item."""

    @abstractmethod
    def comment(self, item_id: str, comment: Comment) -> None:
        """Add a comment. A second with the same `key` replaces the first."""

    def add(self, task: Task, after: Sequence[str]) -> str:
        """Create a ready item that the items `after` block, and return its id."""
        raise UsageError(f"the {self.config.tracker_kind} tracker cannot add items. Add them there")

    def attachments(self, item: Item) -> Sequence[Attachment]:
        return ()

    def closing_words(self, item_id: str) -> str | None:
        """What a pull request can say so that merging it closes the item."""
        return None

    def close(self) -> None:
        """Let go of files and connections."""
