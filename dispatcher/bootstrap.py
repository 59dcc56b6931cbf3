"""Building a `Context`. Only this module chooses an executor, and wraps the tracker."""

import functools
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import TYPE_CHECKING

from dispatcher.config import Config
from dispatcher.context import Context
from dispatcher.errors import UsageError
from dispatcher.lanes import Lanes
from dispatcher.ledger import Ledger
from dispatcher.lost_state import check_builtin_tracker, open_ledger
from dispatcher.missions.tracker import MissionTracker
from dispatcher.system.mounts import network_file_system
from dispatcher.system.state_dir import StateDir
from dispatcher.trackers import open_tracker
from dispatcher.trackers.approved import ApprovedTracker
from dispatcher.trackers.builtin import BuiltinTracker
from dispatcher.trackers.wrapper import CheckedTracker

if TYPE_CHECKING:
    from dispatcher.attempt.executor import Executor


@contextmanager
def open_context(config: Config, *, to_catch_up: bool = False) -> Iterator[Context]:
    """Open the state directory, the ledger and the tracker, and close them afterwards.

    A database from a backup is opened only `to_catch_up`.
    """
    state_dir = StateDir(config.service.state_dir)
    if kind := network_file_system(state_dir.root):
        raise UsageError(
            f"state_dir: {state_dir.root} is on a network file system ({kind}), where SQLite can lose data. "
            "Set state_dir to a folder on a local disk, and move any files there"
        )
    state_dir.create()
    with ExitStack() as resources:
        ledger = resources.enter_context(closing(open_ledger(state_dir)))
        if config.tracker_kind == "builtin":
            check_builtin_tracker(state_dir, ledger)
        tracker = resources.enter_context(closing(open_tracker(config, ledger.worker)))
        tracker_databases = [tracker.database] if isinstance(tracker, BuiltinTracker) else []
        local = functools.cache(lambda: _local_executor(config, ledger))
        fleet = functools.cache(lambda: _fleet_executor(config, ledger, resources))
        context = Context(
            config=config,
            state_dir=state_dir,
            ledger=ledger,
            tracker=MissionTracker(ApprovedTracker(CheckedTracker(tracker), ledger.proposals), ledger),
            lanes=Lanes(config, state_dir, ledger),
            databases=(ledger.database, *tracker_databases),
            get_executor=fleet if config.fleet else local,
            get_local_executor=local,
        )
        for database in () if to_catch_up else context.databases:
            database.check_caught_up()
        try:
            with context.checking_state():
                yield context
        finally:
            for forge in context.forges.values():
                forge.close()


def _local_executor(config: Config, ledger: Ledger) -> "Executor":
    from dispatcher.attempt.local import LocalExecutor  # most commands run nothing

    return LocalExecutor(config, ledger.receipts)


def _fleet_executor(config: Config, ledger: Ledger, resources: ExitStack) -> "Executor":
    from dispatcher.fleet.coordinator import Coordinator  # it needs the extra `fleet`

    return resources.enter_context(closing(Coordinator(config, ledger)))
