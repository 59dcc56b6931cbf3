"""The polling service: recover, start what may start, wait, and again."""

import contextlib
import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

from loguru import logger

from dispatcher.config.settings import Ambiguous
from dispatcher.domain.item import Task
from dispatcher.domain.record import Record
from dispatcher.errors import DispatcherError
from dispatcher.worker.dispatch import dispatch
from dispatcher.worker.journal import Onlooker
from dispatcher.worker.prepare import check_sandbox
from dispatcher.worker.queue import Queue
from dispatcher.worker.recover import recover
from dispatcher.worker.worker import Taken, Worker
from dispatcher.workspace.process import Stop
from engines.contract import Interrupted

_TICK_SECONDS = 0.05
_LONGEST_REDELIVERY_SECONDS = 300


@dataclass(frozen=True)
class Shift:
    """What one `work --drain` did."""

    records: list[Record]
    errors: list[DispatcherError]  # why items could not start


class Service:
    def __init__(self, worker: Worker, stop: Stop, onlooker: Onlooker, *, drain: bool) -> None:
        self._worker = worker
        self._settings = worker.config.service
        self._stop = stop
        self._onlooker = onlooker
        self._drain = drain
        self._queue = Queue(worker, drain=drain)
        self._running: dict[str, Future[Record]] = {}
        self._lanes: dict[str, str] = {}  # of the running items
        self._ran: list[str] = []
        self._undelivered: dict[str, tuple[float, float]] = {}  # since when, and when to try again

    def serve(self) -> Shift:
        self._preflight()
        with ThreadPoolExecutor(self._settings.concurrency, thread_name_prefix="run") as pool:
            while not self._stop():
                self._recover()
                for item, lane in self._queue.startable(self._lanes):
                    self._lanes[item.id] = lane
                    self._running[item.id] = pool.submit(
                        dispatch, self._worker, item, self._stop, self._onlooker, escalate=True
                    )
                if self._drain and not self._running:
                    break
                self._wait()
                self._collect()
        self._collect()
        records = [self._worker.ledger.runs.record(run_id) for run_id in self._ran]
        return Shift(records, list(self._queue.errors.values()))

    def _preflight(self) -> None:
        """A service that will wait for items must not find out at night that it cannot run them."""
        config = self._worker.config
        check_sandbox(config)
        if self._drain:
            return
        for project in config.projects or [None]:
            with contextlib.suppress(Ambiguous):  # then each item names its lane
                self._worker.lanes.check(config.lane_for(Task(title="", project=project)), escalate=True)
        logger.info(
            "polling every {:g} s, {} at a time", self._settings.poll_seconds, self._settings.concurrency
        )

    def _recover(self) -> None:
        """A delivery that keeps failing waits as long again as it has been failing."""
        now = time.monotonic()
        waiting = {item_id: times for item_id, times in self._undelivered.items() if times[1] > now}
        for item_id in recover(self._worker, self._stop, skip={*self._running, *waiting}):
            since, _ = self._undelivered.get(item_id, (now, now))
            waiting[item_id] = since, now + min(now - since, _LONGEST_REDELIVERY_SECONDS)
        self._undelivered = waiting

    def _wait(self) -> None:
        """Until a run ends, the next poll is due, or the worker is stopped."""
        due = time.monotonic() + self._settings.poll_seconds
        while not (self._stop() or time.monotonic() >= due or any(f.done() for f in self._running.values())):
            time.sleep(_TICK_SECONDS)

    def _collect(self) -> None:
        for item_id, future in list(self._running.items()):
            if not future.done():
                continue
            del self._running[item_id], self._lanes[item_id]
            match future.exception():
                case None:
                    self._queue.cleared(item_id)
                    if self._drain:
                        self._ran.append(future.result().plan.run_id)
                case Taken() | Interrupted():
                    self._queue.put_off(item_id)
                case DispatcherError() as error:
                    self._queue.failed(item_id, error)
                case error:
                    # The next poll finds the run without an owner, and saves its tree.
                    self._queue.failed(item_id, DispatcherError(f"{type(error).__name__}: {error}"))
