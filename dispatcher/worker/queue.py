"""Which ready items may start now. For each that may not, it says why, and says it once."""

import contextlib
import math
import re
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace

from loguru import logger

from dispatcher.database import StateError
from dispatcher.domain.graph import cycles
from dispatcher.domain.item import UNNAMED, Item, Status
from dispatcher.domain.text import one_line
from dispatcher.errors import DispatcherError, reportable
from dispatcher.trackers.builtin import DamagedItem
from dispatcher.trackers.contract import BadAnswer, TrackerError, UnknownItem
from dispatcher.worker.admission import Neighbour, blocked, bounds_on, crowded, obstacle
from dispatcher.worker.night import Night, when
from dispatcher.worker.worker import Worker
from dispatcher.workspace.process import Stop
from engines.contract import Interrupted

_POLL = ""  # stands for the poll itself among the ids of items
_STEP = "step: "  # starts the key of one step of the poll among them


def in_turn(worker: Worker) -> list[Item]:
    """An item on a cycle is marked to be skipped."""
    items = sorted(worker.tracker.items(Status.READY), key=lambda item: item.turn)
    rings = cycles({item.id: [blocker.id for blocker in item.blockers] for item in items if item.blockers})
    return [replace(item, skip=rings[item.id]) if item.id in rings else item for item in items]


def may_be_unblocked(worker: Worker, listed: Item) -> bool:
    """Its listing does not name its blockers, which may all be verified."""
    is_vague = not listed.skip and any(blocker.id == UNNAMED for blocker in listed.blockers)
    return is_vague and worker.ledger.runs.news_of_successes() > 0


def held(worker: Worker, item: Item, lane: str) -> str | None:
    for subject in worker.lanes.subjects(item, lane).values():
        if hold := worker.ledger.holds.on(subject):
            return f"{hold.subject} is on hold until {when(hold.until)}: {one_line(hold.reason)}"
    return None


def is_about_one_item(error: Exception) -> bool:
    """Any error is, but for a stop, a lost database and a tracker that does not answer."""
    return isinstance(error, BadAnswer) or not isinstance(error, Interrupted | StateError | TrackerError)


def unmanned(worker: Worker, lane: str) -> str | None:
    return next(iter(worker.fleet.lacks(lane)), None) if worker.fleet else None


class Queue:
    def __init__(self, *, drain: bool) -> None:
        self.errors: dict[str, DispatcherError] = {}
        self.bar: str | None = None  # why nothing at all may start
        self.unmanned_since: float | None = None  # while an item waits for want of a host
        self._is_unmanned = False
        self._drain = drain
        self._not_before: dict[str, float] = {}
        self._said: dict[str, str] = {}
        self._complained: set[str] = set()
        self._started: dict[str, Neighbour] = {}
        self._asked: dict[
            str, tuple[int, int]
        ] = {}  # what was known when an item's blockers were last looked up

    def startable(self, worker: Worker, running: Mapping[str, str], stop: Stop) -> Iterator[tuple[Item, str]]:
        """Items with their lanes, in turn. `running` has the lane of each running item, and may grow."""
        night, settings = Night(worker), worker.config.service
        self._not_before = {key: due for key, due in self._not_before.items() if due > time.monotonic()}
        self._started = {key: other for key, other in self._started.items() if key in running}
        self._is_unmanned = False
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
                    item = self._whole(worker, listed, running)
                    if item and item.status is Status.READY and (lane := self._lane(worker, item, running)):
                        room = room and room - 1
                        self._started[item.id] = Neighbour.of_item(worker, item)
                        yield item, lane
                except UnknownItem:
                    continue
                except Exception as error:
                    if not is_about_one_item(error):
                        raise
                    self.failed(listed.id, reportable(error), settings.poll_seconds)
        except TrackerError as error:
            self.poll_failed(error)
        else:
            self.errors.pop(_POLL, None)
            if outage := self._is_unmanned and worker.fleet and worker.fleet.outage():
                self.poll_failed(outage)
            elif self.bar:
                self._say("INFO", _POLL, f"starting nothing: {self.bar}")
            else:
                self.cleared(_POLL)
        self.unmanned_since = (self.unmanned_since or time.monotonic()) if self._is_unmanned else None

    def cleared(self, item_id: str) -> None:
        self.errors.pop(item_id, None)
        self._said.pop(item_id, None)

    def put_off(self, item_id: str, seconds: float) -> None:
        self._not_before[item_id] = time.monotonic() + seconds

    def is_put_off(self, item_id: str) -> bool:
        return self._not_before.get(item_id, 0) > time.monotonic()

    def failed(self, item_id: str, error: DispatcherError, seconds: float) -> None:
        self.errors[item_id] = error
        self.put_off(item_id, math.inf if self._drain else seconds)
        self._say("ERROR", item_id, str(error))

    def poll_failed(self, error: DispatcherError) -> None:
        self.failed(_POLL, error, 0)

    @contextlib.contextmanager
    def step(self, name: str) -> Iterator[None]:
        """Report an error in one step of a poll, such as a full disk, and let the next step go ahead."""
        key = f"{_STEP}{name}"
        try:
            yield
        except (Interrupted, StateError):
            raise
        except Exception as error:
            self.failed(
                key, DispatcherError(f"{name} failed, and will be tried again: {reportable(error)}"), 0
            )
        else:
            self.cleared(key)

    def _whole(self, worker: Worker, listed: Item, running: Mapping[str, str]) -> Item | None:
        """A listing leaves things out, such as blockers. So one that looks fit is fetched whole."""
        if isinstance(listed, DamagedItem):
            raise DispatcherError(listed.skip)
        if not may_be_unblocked(worker, listed):
            return worker.tracker.get(listed.id) if self._lane(worker, listed, running) else None
        news = worker.ledger.runs.news_of_successes(), len(listed.blockers)
        if self._asked.get(listed.id) == news:
            return None
        if blocked(worker, item := worker.tracker.get(listed.id)):
            self._asked[item.id] = news
        return item

    def _lane(self, worker: Worker, item: Item, running: Mapping[str, str]) -> str | None:
        """None if it cannot start now. An item whose lane is full holds up no other."""
        if reason := obstacle(worker, item):
            self._say("INFO", item.id, f"not started: {one_line(reason, 300)}", shared=False)
            self._complain(worker, item)
            return None
        lane, bounds = worker.lanes.choose(item), bounds_on(worker, item)
        reason = bounds.on_dispatch(lane) or held(worker, item, lane)
        if not reason and (reason := unmanned(worker, lane)):
            self._is_unmanned = True
        if reason := crowded(worker, item, bounds, self._started.values()) or reason:
            self._say("INFO", item.id, f"not started: {reason}")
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
            logger.bind(item=_POLL if item_id.startswith(_STEP) else item_id).log(level, "{}", message)
        self._said[item_id] = topic
