"""What every part of the worker needs at hand."""

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from filelock import Timeout
from loguru import logger

from dispatcher.config import Config, Project
from dispatcher.database import Database
from dispatcher.domain.record import Record
from dispatcher.errors import UsageError
from dispatcher.ledger import Ledger
from dispatcher.trackers import open_tracker
from dispatcher.trackers.builtin import BuiltinTracker
from dispatcher.trackers.contract import Tracker
from dispatcher.worker.lanes import Lanes
from dispatcher.worker.lost_state import check_builtin_tracker, open_ledger
from dispatcher.worker.missions.as_items import WithMissions
from dispatcher.workspace.layout import Layout

if TYPE_CHECKING:
    from dispatcher.trackers.github_api import Repository
    from dispatcher.worker.crew import Crew
    from dispatcher.worker.fleet.coordinator import Coordinator
    from dispatcher.workspace.sandbox import Sandbox

_GLANCE_SECONDS = 0.1  # another process holds an item's lock this briefly just to see if it is free


class Taken(UsageError):
    """The item is not to be had just now: someone else got to it first, or the worker may start nothing."""


@dataclass(frozen=True)
class Worker:
    config: Config
    layout: Layout
    ledger: Ledger
    tracker: Tracker[Any]
    lanes: Lanes
    databases: tuple[Database, ...]  # the ledger's, and the built-in tracker's if that is in use
    # For pull requests. Each remembers its rate limit, so it lasts as long as the worker.
    repositories: dict[tuple[str, str, str], "Repository"] = field(default_factory=dict)

    @cached_property
    def sandbox(self) -> "Sandbox | None":
        return choose_sandbox(self.config)

    @cached_property
    def fleet(self) -> "Coordinator | None":
        if not self.config.fleet:
            return None
        from dispatcher.worker.fleet.coordinator import Coordinator

        return Coordinator(self.config, self.ledger)

    @cached_property
    def crew(self) -> "Crew":
        from dispatcher.worker.crew import ThisMachine  # most commands run nothing

        return self.fleet or ThisMachine(self.ledger.receipts, self.config.edited_at)

    def check_files(self) -> None:
        """Raise `StateError` if a database has been deleted, replaced or found damaged. This is cheap."""
        for database in self.databases:
            database.check_file()

    def check_pages(self) -> None:
        """Read each database in full, and raise `StateError` if one is damaged."""
        for database in self.databases:
            database.check_pages()

    def project_of(self, record: Record) -> Project:
        """Without asking the tracker. A repository that the config now names has moved there."""
        project = self.config.projects.get(record.plan.project, Project())
        return project.model_copy(update={"repo": project.repo or record.plan.repo})

    @contextmanager
    def owning(self, item_id: str) -> Iterator[None]:
        """Held from before the take until delivery, so whoever gets it knows that no other owner lives."""
        try:
            lock = self.layout.lock("item", item_id).acquire(timeout=_GLANCE_SECONDS)
        except Timeout:
            if item_id in self.ledger.runs.unfinished_items():
                raise Taken(f"item {item_id} is active: another dispatcher is running it") from None
            raise Taken(
                f"another dispatcher command, such as `accept`, is at work on item {item_id}. Wait for it"
            ) from None
        with lock:
            yield

    def is_owned(self, item_id: str) -> bool:
        try:
            with self.owning(item_id):
                return False
        except Taken:
            return True


def choose_sandbox(config: Config) -> "Sandbox | None":
    """Raises `UsageError` if the config needs one and none works."""
    from dispatcher.workspace.sandbox import NoSandbox, Sandbox  # most commands run nothing

    try:
        if config.service.sandbox != "off":
            return Sandbox.tried(config.service.state_dir, config.path)
        problem = 'sandbox is "off"'
    except NoSandbox as error:
        problem = str(error)
    if config.service.sandbox == "bubblewrap":
        raise UsageError(f'sandbox: {problem}. Or set sandbox = "off" to run without')
    for name, project in config.projects.items():
        if not project.gate_network:
            raise UsageError(f"projects.{name}.gate_network = false needs the sandbox, but {problem}")
    if config.service.sandbox == "auto":
        logger.warning(
            'there is no sandbox, so engines have your rights: {}. Or set sandbox = "off"', problem
        )
    return None


@contextmanager
def open_worker(config: Config) -> Iterator[Worker]:
    layout = Layout(config.service.state_dir)
    layout.create()
    with ExitStack() as opened:
        ledger = opened.enter_context(closing(open_ledger(layout)))
        if config.tracker_kind == "builtin":
            check_builtin_tracker(layout, ledger)
        tracker = opened.enter_context(closing(open_tracker(config, ledger.worker)))
        databases = ledger.database, *([tracker.database] if isinstance(tracker, BuiltinTracker) else [])
        worker = Worker(
            config, layout, ledger, WithMissions(tracker, ledger), Lanes(config, layout, ledger), databases
        )
        try:
            yield worker
        except Exception as error:
            # A lost or damaged database shows itself as some other error, so look for that cause first.
            worker.check_files()
            if isinstance(error, LookupError | TypeError | ValueError | sqlite3.DatabaseError):
                worker.check_pages()
            raise
        else:
            worker.check_files()
        finally:
            if fleet := vars(worker).get("fleet"):  # only if it was ever needed
                fleet.close()
            for repository in worker.repositories.values():
                repository.web.close()
