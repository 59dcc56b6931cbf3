"""What the worker needs from a task tracker.

Every write may be repeated, because one that timed out is sent again. And a person's edit always
wins: the worker changes an item only while it is the worker's own.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Generic, TypeVar

from pydantic import BaseModel, ConfigDict

from dispatcher.config import Config
from dispatcher.domain.item import Comment, Item, Status, Task
from dispatcher.errors import DispatcherError, UsageError


class TrackerError(DispatcherError):
    """The tracker failed or did not answer. A write may or may not have been applied."""


class UnknownItem(UsageError):
    def __init__(self, item_id: str) -> None:
        super().__init__(f"there is no item {item_id!r}. `dispatcher list` shows the ids")


class TrackerSettings(BaseModel):
    """The keys of `[tracker]` other than `kind`."""

    model_config = ConfigDict(extra="forbid", frozen=True)


S = TypeVar("S", bound=TrackerSettings)


class Tracker(ABC, Generic[S]):
    """Its methods are called from several threads."""

    Settings: ClassVar[type[TrackerSettings]] = TrackerSettings

    def __init__(self, settings: S, config: Config) -> None:
        self.settings = settings

    @abstractmethod
    def items(self, *statuses: Status) -> Sequence[Item]:
        """Items with any of these statuses, blocked ones too. Comments may be left out."""

    @abstractmethod
    def get(self, item_id: str) -> Item:
        """The whole item as it is now. Raises `UnknownItem`."""

    @abstractmethod
    def add(self, task: Task, after: Sequence[str]) -> str:
        """Create a ready item that the items `after` block, and return its id."""

    @abstractmethod
    def take(self, item: Item, worker: str) -> bool:
        """Make it active and the worker's, unless its status has changed. One of many callers wins."""

    @abstractmethod
    def release(self, item_id: str, worker: str, status: Status) -> None:
        """Hand it back with this status. Do nothing if it is no longer active and the worker's."""

    @abstractmethod
    def move(self, item_id: str, status: Status) -> None:
        """Set the status on a person's word, whoever holds the item."""

    @abstractmethod
    def comment(self, item_id: str, comment: Comment) -> None:
        """Add a comment. A run has one: a second with the same `run_id` replaces the first."""

    def close(self) -> None:
        """Let go of files and connections."""
