"""The open resources of one config: its ledger, tracker, lanes and executors. `bootstrap` builds it."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from filelock import Timeout

from dispatcher.config import Config, Project
from dispatcher.database import Database
from dispatcher.domain.item import Item
from dispatcher.domain.record import RunRecord
from dispatcher.errors import UsageError
from dispatcher.lanes import Lanes
from dispatcher.ledger import Ledger
from dispatcher.system.state_dir import StateDir
from dispatcher.trackers.contract import Tracker, UnknownItem

if TYPE_CHECKING:  # these are slow to import, and most commands need none of them
    from dispatcher.attempt.executor import Executor
    from dispatcher.forges.contract import Forge, ForgeAccess
    from dispatcher.repository.mirror import Mirror

_LOCK_WAIT_SECONDS = 0.1  # another process holds an item's lock this briefly just to see if it is free


class ItemUnavailable(UsageError):
    """The item cannot be had just now: someone else got to it first, or the worker may start nothing."""


@dataclass(frozen=True)
class Context:
    config: Config
    state_dir: StateDir
    ledger: Ledger
    tracker: Tracker[Any]
    lanes: Lanes
    databases: tuple[Database, ...]  # the ledger's, and the built-in tracker's if that is in use
    # Each builds its executor at the first call, and returns the same one from then on.
    get_executor: Callable[[], "Executor"]
    get_local_executor: Callable[[], "Executor"]
    # For pull requests. Each client remembers its rate limit, so it lasts as long as the context.
    forges: dict["ForgeAccess", "Forge"] = field(default_factory=dict)
    via: str | None = None  # "mcp" while it serves the maintainer's agent. Decisions record it

    @property
    def executor(self) -> "Executor":
        """The executor for runs: the fleet if the config has one, and else this machine."""
        return self.get_executor()

    @property
    def local_executor(self) -> "Executor":
        """The executor for a person at the keyboard, whose work must depend on no other machine."""
        return self.get_local_executor()

    def check_files(self) -> None:
        """Raise `StateError` if a database has been deleted, replaced or found damaged. This is cheap."""
        for database in self.databases:
            database.check_file()

    def check_pages(self) -> None:
        """Read each database in full, and raise `StateError` if one is damaged."""
        for database in self.databases:
            database.check_pages()

    @contextmanager
    def checking_state(self) -> Iterator[None]:
        """Check the databases after the block. A lost or damaged one shows itself as some other error."""
        try:
            yield
        except Exception as error:
            self.check_files()
            if isinstance(error, LookupError | TypeError | ValueError | sqlite3.DatabaseError):
                self.check_pages()
            raise
        self.check_files()

    def find_item(self, item_id: str) -> Item | None:
        """Fetch an item, or return None if the tracker has none with this id."""
        try:
            return self.tracker.get(item_id)
        except UnknownItem:
            return None

    def project_of(self, record: RunRecord) -> Project:
        """Return a run's project without asking the tracker. The config's `repo` wins over the run's."""
        project = self.config.projects.get(record.plan.project, Project())
        return project.model_copy(update={"repo": project.repo or record.plan.repo})

    def mirror_for(self, record: RunRecord) -> "Mirror":
        """Return the repository with a run's commits. That of a clarify run or a candidate is hidden."""
        from dispatcher.repository.mirror import Mirror

        mirror = Mirror(self.state_dir, record.plan.project, self.project_of(record))
        return mirror.hidden_store if record.plan.is_clarifying or record.plan.part_of else mirror

    @contextmanager
    def lock_item(self, item_id: str) -> Iterator[None]:
        """Lock an item, or raise `ItemUnavailable`.

        A run holds the lock from before the take until delivery. So whoever gets it knows that no other
        process is working on the item.
        """
        try:
            lock = self.state_dir.lock("item", item_id).acquire(timeout=_LOCK_WAIT_SECONDS)
        except Timeout:
            if item_id in self.ledger.runs.unfinished_items():
                raise ItemUnavailable(f"item {item_id} is active: another dispatcher is running it") from None
            raise ItemUnavailable(
                f"another dispatcher command, such as `accept`, is at work on item {item_id}. Wait for it"
            ) from None
        with lock:
            yield

    def is_locked(self, item_id: str) -> bool:
        try:
            with self.lock_item(item_id):
                return False
        except ItemUnavailable:
            return True
