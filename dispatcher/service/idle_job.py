"""What `work` does when it has nothing to run: it works out the unchecked lines of each green result."""

import threading
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

from filelock import Timeout
from loguru import logger

from dispatcher.context import Context
from dispatcher.database import StateError
from dispatcher.domain.item import Status
from dispatcher.domain.mission import MissionState
from dispatcher.domain.record import RunRecord
from dispatcher.errors import reportable
from dispatcher.policy.schedule import Schedule
from dispatcher.results.mission import mission_subject
from dispatcher.system.process import ShouldStop
from dispatcher.worker.hunk_check import HunkCheck, Trials, green_commit
from engines.contract import Interrupted


class IdleJob:
    """It runs in a thread of its own, holds no item's lock, and gives way to all other work."""

    def __init__(self, stop: ShouldStop) -> None:
        self._stop = stop
        self._future: Future[None] | None = None
        self._gives_way = threading.Event()
        self._trials = defaultdict[str, Trials](Trials)  # by commit
        self._done_as_of: object = None  # the ledger's version when nothing was left to do

    @property
    def is_running(self) -> bool:
        return self._future is not None and not self._future.done()

    def start(self, context: Context, pool: ThreadPoolExecutor) -> None:
        """Start the job, if it may have something to do. Raises the error that ended it the last time."""
        if self.is_running:
            return
        last, self._future = self._future, None
        if last:
            last.result()
        version = context.ledger.version()
        if version == self._done_as_of or context.state_dir.has_foreground_work():
            return
        if Schedule(context).allows_gates():
            self._gives_way.clear()
            self._future = pool.submit(self._check_all, context, version)

    def give_way(self) -> None:
        self._gives_way.set()

    def _must_stop(self, context: Context) -> bool:
        schedule = Schedule(context)
        if self._stop() or context.state_dir.has_foreground_work() or schedule.paused() or schedule.closed():
            self.give_way()
        return self._gives_way.is_set()

    def _check_all(self, context: Context, version: object) -> None:
        """Of several workers that share the state directory, one does this at a time."""
        with suppress(Interrupted, Timeout), context.state_dir.lock("idle", "").acquire(timeout=0):
            for record, commit in _waiting(context):
                if self._must_stop(context) or context.executor.missing_runners():
                    return
                with logger.contextualize(item=record.plan.item_id):
                    self._check(context, record, commit)
            self._trials.clear()
            self._done_as_of = version

    def _check(self, context: Context, record: RunRecord, commit: str) -> None:
        trials = self._trials[commit]
        check = HunkCheck(context, context.executor, record, trials, lambda: self._must_stop(context))
        try:
            logger.info("{}", check.run())
        except (Interrupted, StateError):
            raise
        except Exception as error:
            del self._trials[commit]  # what ended the check may have failed its runs too
            if self._must_stop(context) or context.executor.outage() or Schedule(context).short_of_disk():
                raise Interrupted from error
            context.ledger.unchecked.give_up(commit)
            logger.warning(
                "its unchecked lines were not worked out: {}. `dispatcher verify {} --hunks` tries again",
                reportable(error),
                record.plan.item_id,
            )


def _waiting(context: Context) -> Iterator[tuple[RunRecord, str]]:
    """Yield each green result that waits for a decision and has not been tried, with its commit."""
    unchecked = context.ledger.unchecked
    for record in _undecided(context):
        commit = green_commit(record)
        if commit and not unchecked.was_tried(commit) and _is_on_its_branch(context, record, commit):
            yield record, commit


def _undecided(context: Context) -> Iterator[RunRecord]:
    """Yield the last run of each item that waits. They are read one by one, since there may be thousands."""
    ledger, waiting = context.ledger, (Status.REVIEW, Status.WAITING)
    ids = [item.id for item in sorted(context.tracker.items(*waiting), key=lambda item: item.turn)]
    completed = (each for each in ledger.missions.all() if each.state is MissionState.COMPLETED)
    missions = [each for each in completed if not set(each.contract.members).isdisjoint(ids)]
    parts = {item_id for mission in missions for item_id in mission.contract.members}
    yield from filter(None, (ledger.runs.latest(item_id) for item_id in ids if item_id not in parts))
    for mission in missions:
        yield mission_subject(context, mission, ()).record  # it stands for its parts


def _is_on_its_branch(context: Context, record: RunRecord, commit: str) -> bool:
    """Return False if a person has changed the branch, since the inbox then shows another commit."""
    return context.mirror_for(record).branches().get(record.branch or "", commit) == commit
