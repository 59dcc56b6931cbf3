"""Which ready items may start now. For each that may not, it says why, and says it once."""

import contextlib
import math
import re
import time
from collections.abc import Iterator, Mapping

from loguru import logger

from dispatcher.domain.item import Item, Status
from dispatcher.domain.text import one_line
from dispatcher.errors import DispatcherError, UsageError
from dispatcher.trackers.contract import BadAnswer, TrackerError, UnknownItem
from dispatcher.worker.night import Night, when
from dispatcher.worker.worker import Worker
from dispatcher.workspace.process import Stop

_POLL = ""  # stands for the poll itself among the ids of items


def in_turn(worker: Worker) -> list[Item]:
    return sorted(worker.tracker.items(Status.READY), key=lambda item: item.turn)


def held(worker: Worker, item: Item, lane: str) -> str | None:
    for subject in worker.lanes.subjects(item, lane).values():
        if hold := worker.ledger.holds.on(subject):
            return f"{hold.subject} is on hold until {when(hold.until)}: {one_line(hold.reason)}"
    return None


class Queue:
    def __init__(self, *, drain: bool) -> None:
        self.errors: dict[str, DispatcherError] = {}
        self.bar: str | None = None  # why nothing at all may start
        self._drain = drain
        self._not_before: dict[str, float] = {}
        self._said: dict[str, str] = {}
        self._complained: set[str] = set()

    def startable(self, worker: Worker, running: Mapping[str, str], stop: Stop) -> Iterator[tuple[Item, str]]:
        """Items with their lanes, in turn. `running` has the lane of each running item, and may grow."""
        night, settings = Night(worker), worker.config.service
        self._not_before = {key: due for key, due in self._not_before.items() if due > time.monotonic()}
        try:
            self.bar = night.bar()
            room = None if self.bar else night.room(running)
            for listed in [] if self.bar else in_turn(worker):
                if len(running) >= settings.concurrency or stop():
                    break
                if room is not None and room <= 0:
                    self.bar = night.no_room
                    break
                if listed.id in running or listed.id in self._not_before:
                    continue
                try:
                    # A listing leaves things out, such as blockers. So one that looks fit is fetched whole.
                    item = worker.tracker.get(listed.id) if self._lane(worker, listed, running) else None
                    if item and item.status is Status.READY and (lane := self._lane(worker, item, running)):
                        room = room and room - 1
                        yield item, lane
                except UnknownItem:
                    continue
                except (UsageError, BadAnswer) as error:
                    self.failed(listed.id, error, settings.poll_seconds)
        except TrackerError as error:
            self.poll_failed(error)
        else:
            self.errors.pop(_POLL, None)
            if self.bar:
                self._say("INFO", _POLL, f"starting nothing: {self.bar}")
            else:
                self.cleared(_POLL)

    def cleared(self, item_id: str) -> None:
        self.errors.pop(item_id, None)
        self._said.pop(item_id, None)

    def put_off(self, item_id: str, seconds: float) -> None:
        self._not_before[item_id] = time.monotonic() + seconds

    def failed(self, item_id: str, error: DispatcherError, seconds: float) -> None:
        self.errors[item_id] = error
        self.put_off(item_id, math.inf if self._drain else seconds)
        self._say("ERROR", item_id, str(error))

    def poll_failed(self, error: DispatcherError) -> None:
        self.failed(_POLL, error, 0)

    def _lane(self, worker: Worker, item: Item, running: Mapping[str, str]) -> str | None:
        """None if it cannot start now. An item whose lane is full holds up no other."""
        if obstacle := worker.obstacle(item):
            self._say("INFO", item.id, f"not started: {one_line(obstacle, 300)}", shared=False)
            self._complain(worker, item)
            return None
        lane = worker.lanes.choose(item)
        if hold := held(worker, item, lane):
            self._say("INFO", item.id, f"not started: {hold}")
            return None
        limit = worker.config.lanes[lane].concurrency or math.inf
        return lane if list(running.values()).count(lane) < limit else None

    def _complain(self, worker: Worker, item: Item) -> None:
        """The comment has a key, so after a restart it is found and not posted again."""
        if item.complaint and item.id not in self._complained:
            with contextlib.suppress(DispatcherError):
                worker.tracker.comment(item.id, item.complaint)
                self._complained.add(item.id)

    def _say(self, level: str, item_id: str, message: str, *, shared: bool = True) -> None:
        """Otherwise each poll would say it again, and a shared trouble for each item that shares it."""
        topic = re.sub(r"only [\d,]+", "", message)  # the free space is new each time, and the news is not
        if self._said.get(item_id) != topic and not (shared and topic in self._said.values()):
            logger.bind(item=item_id).log(level, "{}", message)
        self._said[item_id] = topic
