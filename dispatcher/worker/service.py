"""The polling service: which items may start, and when."""

import contextlib
import math
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

from loguru import logger

from dispatcher.config.settings import Ambiguous
from dispatcher.domain.item import Item, Status, Task
from dispatcher.domain.record import Record
from dispatcher.domain.text import one_line
from dispatcher.errors import DispatcherError, UsageError
from dispatcher.worker.dispatch import dispatch
from dispatcher.worker.journal import Onlooker
from dispatcher.worker.prepare import check_sandbox
from dispatcher.worker.recover import recover
from dispatcher.worker.worker import Taken, Worker
from dispatcher.workspace.process import Stop
from engines.contract import Interrupted

_TICK_SECONDS = 0.05
_REDELIVERY_SECONDS = 60


@dataclass(frozen=True)
class Shift:
    """What one `work` did."""

    records: list[Record]
    errors: list[DispatcherError]  # why items could not start


class _Running(NamedTuple):
    lane: str
    future: Future[Record]


class Service:
    def __init__(self, worker: Worker, stop: Stop, onlooker: Onlooker, *, drain: bool) -> None:
        self._worker = worker
        self._settings = worker.config.service
        self._stop = stop
        self._onlooker = onlooker
        self._drain = drain
        self._running: dict[str, _Running] = {}
        self._records: list[Record] = []
        self._errors: dict[str, DispatcherError] = {}
        self._not_before: dict[str, float] = {}  # items that failed to start
        self._resisting: dict[str, float] = {}  # items whose delivery failed, and when to try again
        self._said: dict[str, str] = {}  # why each item was last passed over

    def serve(self) -> Shift:
        self._preflight()
        with ThreadPoolExecutor(self._settings.concurrency, thread_name_prefix="run") as pool:
            while not self._stop():
                self._poll(pool)
                if self._drain and not self._running:
                    break
                self._wait()
                self._collect()
        self._collect()
        return Shift(self._records, list(self._errors.values()))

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

    def _poll(self, pool: ThreadPoolExecutor) -> None:
        try:
            now = time.monotonic()
            self._resisting = {item_id: until for item_id, until in self._resisting.items() if until > now}
            resisting = recover(self._worker, self._stop, skip={*self._running, *self._resisting})
            self._resisting |= dict.fromkeys(resisting, now + _REDELIVERY_SECONDS)
            self._errors.pop("", None)
            for item, lane in self._startable():
                future = pool.submit(dispatch, self._worker, item, self._stop, self._onlooker, escalate=True)
                self._running[item.id] = _Running(lane, future)
        except DispatcherError as error:
            self._failed("", error)

    def _startable(self) -> Iterator[tuple[Item, str]]:
        """Each in its turn, as far as there is room. An item whose lane is full holds up no other."""
        for item in sorted(self._worker.tracker.items(Status.READY), key=lambda item: item.turn):
            if len(self._running) == self._settings.concurrency:
                return
            if item.id in self._running or time.monotonic() < self._not_before.get(item.id, 0):
                continue
            try:
                lane = self._worker.lanes.choose(item)
            except UsageError as error:
                self._failed(item.id, error)
                continue
            if obstacle := self._obstacle(item, lane):
                if self._is_news(item.id, obstacle):
                    logger.bind(item=item.id).info("not started: {}", obstacle)
            elif (
                sum(run.lane == lane for run in self._running.values())
                != self._worker.config.lanes[lane].concurrency
            ):
                yield item, lane

    def _obstacle(self, item: Item, lane: str) -> str | None:
        if item.open_blockers:
            return "waits for " + ", ".join(f"{b.id} ({b.status})" for b in item.open_blockers)
        worker = self._worker
        for subject in worker.lanes.subjects(item.id, worker.config.project_for(item), lane).values():
            if hold := worker.ledger.holds.on(subject):
                until = time.strftime("%a %H:%M:%S", time.localtime(hold.until))
                return f"{hold.subject} is on hold until {until}: {one_line(hold.reason)}"
        return None

    def _wait(self) -> None:
        """Until a run ends, the next poll is due, or the worker is stopped."""
        due = time.monotonic() + self._settings.poll_seconds
        while not (
            self._stop()
            or time.monotonic() >= due
            or any(run.future.done() for run in self._running.values())
        ):
            time.sleep(_TICK_SECONDS)

    def _collect(self) -> None:
        for item_id, (_, future) in list(self._running.items()):
            if not future.done():
                continue
            del self._running[item_id]
            match future.exception():
                case None:
                    self._errors.pop(item_id, None)
                    self._said.pop(item_id, None)
                    if self._drain:
                        self._records.append(future.result())
                case Taken() | Interrupted():
                    self._not_before[item_id] = time.monotonic() + self._settings.poll_seconds
                case DispatcherError() as error:
                    self._failed(item_id, error)
                case error:
                    # The next poll finds the run without an owner, and saves its tree.
                    self._failed(item_id, DispatcherError(f"{type(error).__name__}: {error}"))

    def _failed(self, item_id: str, error: DispatcherError) -> None:
        self._errors[item_id] = error
        self._not_before[item_id] = (
            math.inf if self._drain else time.monotonic() + self._settings.poll_seconds
        )
        if self._is_news(item_id, str(error)):
            logger.bind(item=item_id).error("{}", error)

    def _is_news(self, item_id: str, message: str) -> bool:
        """Otherwise each poll would say it again, and for each item of the same lane."""
        news = message not in self._said.values()
        self._said[item_id] = message
        return news
