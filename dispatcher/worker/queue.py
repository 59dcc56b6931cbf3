"""Which ready items may start now. For each that may not, it says why, and says it once."""

import contextlib
import math
import time
from collections.abc import Iterator, Mapping

from loguru import logger

from dispatcher.domain.item import Item, Status
from dispatcher.domain.text import one_line
from dispatcher.errors import DispatcherError, UsageError
from dispatcher.trackers.contract import BadAnswer, TrackerError, UnknownItem
from dispatcher.worker.worker import Worker

_POLL = ""  # stands for the poll itself among the ids of items


class Queue:
    def __init__(self, worker: Worker, *, drain: bool) -> None:
        self.errors: dict[str, DispatcherError] = {}
        self._worker = worker
        self._drain = drain
        self._not_before: dict[str, float] = {}
        self._said: dict[str, str] = {}
        self._complained: set[str] = set()

    def startable(self, running: Mapping[str, str]) -> Iterator[tuple[Item, str]]:
        """Items with their lanes, in turn. `running` has the lane of each running item, and may grow."""
        tracker = self._worker.tracker
        try:
            for listed in sorted(tracker.items(Status.READY), key=lambda item: item.turn):
                if len(running) >= self._worker.config.service.concurrency:
                    break
                if listed.id in running or time.monotonic() < self._not_before.get(listed.id, 0):
                    continue
                try:
                    # A listing leaves things out, such as blockers. So one that looks fit is fetched whole.
                    item = tracker.get(listed.id) if self._lane(listed, running) else None
                    if item and item.status is Status.READY and (lane := self._lane(item, running)):
                        yield item, lane
                except UnknownItem:
                    continue
                except (UsageError, BadAnswer) as error:
                    self.failed(listed.id, error)
        except TrackerError as error:
            self.failed(_POLL, error)
        else:
            self.cleared(_POLL)

    def cleared(self, item_id: str) -> None:
        self.errors.pop(item_id, None)
        self._said.pop(item_id, None)

    def put_off(self, item_id: str) -> None:
        self._not_before[item_id] = time.monotonic() + self._worker.config.service.poll_seconds

    def failed(self, item_id: str, error: DispatcherError) -> None:
        self.errors[item_id] = error
        self.put_off(item_id)
        if self._drain:
            self._not_before[item_id] = math.inf
        self._say("ERROR", item_id, str(error))

    def _lane(self, item: Item, running: Mapping[str, str]) -> str | None:
        """None if it cannot start now. An item whose lane is full holds up no other."""
        worker = self._worker
        if obstacle := item.obstacle(worker.ledger.worker):
            self._say("INFO", item.id, f"not started: {one_line(obstacle, 300)}", shared=False)
            self._complain(item)
            return None
        lane = worker.lanes.choose(item)
        for subject in worker.lanes.subjects(item, lane).values():
            if hold := worker.ledger.holds.on(subject):
                until = time.strftime("%a %H:%M:%S", time.localtime(hold.until))
                self._say(
                    "INFO",
                    item.id,
                    f"not started: {hold.subject} is on hold until {until}: {one_line(hold.reason)}",
                )
                return None
        return None if list(running.values()).count(lane) == worker.config.lanes[lane].concurrency else lane

    def _complain(self, item: Item) -> None:
        """The comment has a key, so after a restart it is found and not posted again."""
        if item.complaint and item.id not in self._complained:
            with contextlib.suppress(DispatcherError):
                self._worker.tracker.comment(item.id, item.complaint)
                self._complained.add(item.id)

    def _say(self, level: str, item_id: str, message: str, *, shared: bool = True) -> None:
        """Otherwise each poll would say it again, and a shared trouble for each item that shares it."""
        if self._said.get(item_id) != message and not (shared and message in self._said.values()):
            logger.bind(item=item_id).log(level, "{}", message)
        self._said[item_id] = message
