"""The items that may start now, in order. For each that may not, it logs why, once."""

import contextlib
import math
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain
from typing import Any

from dispatcher.attempt.place import Place, Places
from dispatcher.context import Context
from dispatcher.database import StateError
from dispatcher.domain.graph import cycles
from dispatcher.domain.item import UNNAMED, Item, Status
from dispatcher.domain.queue_order import in_chosen_order
from dispatcher.domain.run import RunKind
from dispatcher.domain.text import one_line
from dispatcher.errors import DispatcherError, reportable
from dispatcher.ledger import Ledger
from dispatcher.policy.admission import RunningItem, why_not_startable
from dispatcher.policy.clarifying import due_items
from dispatcher.policy.obstacle import ObstacleKind
from dispatcher.policy.schedule import Schedule
from dispatcher.service.base_watch import BaseWatch
from dispatcher.service.problems import POLL, Problems, Topic
from dispatcher.system.process import ShouldStop
from dispatcher.trackers.builtin import DamagedItem
from dispatcher.trackers.contract import BadAnswer, Tracker, TrackerError, UnknownItem
from engines.contract import Interrupted

_PER_ITEM = ObstacleKind.ANY & ~ObstacleKind.OF_THE_SCHEDULE  # the schedule is checked once for each poll


def ready_by_priority(tracker: Tracker[Any]) -> list[Item]:
    """Return the ready items by priority, due date and age. One on a cycle of blockers is marked `skip`."""
    items = sorted(tracker.items(Status.READY), key=lambda item: item.turn)
    on_cycles = cycles(
        {item.id: [blocker.id for blocker in item.blockers] for item in items if item.blockers}
    )
    return [replace(item, skip=on_cycles[item.id]) if item.id in on_cycles else item for item in items]


def queued_items(context: Context) -> Iterator[Item]:
    """Return the items in the order in which they are taken: a person's, or else the usual one."""
    items, places = _in_usual_order(context), context.ledger.queue_order.places()
    return iter(in_chosen_order(items, places)) if places else items


def _in_usual_order(context: Context) -> Iterator[Item]:
    """Yield the ready items, and then the inbox items that are to be clarified. None is deferred."""
    now = time.time()
    yield from (item for item in ready_by_priority(context.tracker) if not _waits_for_its_day(item, now))
    yield from (item for item in due_items(context) if not _waits_for_its_day(item, now))


def deferred_items(tracker: Tracker[Any]) -> list[Item]:
    """Return the ready and captured items whose day has not come, the first to return first."""
    now = time.time()
    items = (item for item in tracker.items(Status.READY, Status.INBOX) if _waits_for_its_day(item, now))
    return sorted(items, key=lambda item: item.defer or 0)


def _waits_for_its_day(item: Item, now: float) -> bool:
    """One that is skipped, as for a date that cannot be read, stays in the queue so that the log says why."""
    return item.is_deferred_at(now) and not item.skip


def kind_of_run(item: Item) -> RunKind:
    return RunKind.CLARIFY if item.status is Status.INBOX else RunKind.WORK


def may_be_unblocked(ledger: Ledger, listed: Item) -> bool:
    """Return whether the listing leaves blockers unnamed, which may all have been verified by now."""
    has_unnamed = not listed.skip and any(blocker.id == UNNAMED for blocker in listed.blockers)
    return has_unnamed and ledger.runs.success_version() > 0


class Queue:
    """Chooses the items to start at each poll."""

    def __init__(self, problems: Problems) -> None:
        self.why_idle: str | None = None  # why nothing at all may start
        self.no_runner_since: float | None = None  # set while an item waits only for a runner
        self.places = Places()
        self._problems = problems
        self._base_watch = BaseWatch()
        self._lacks_runner = False
        self._commented: set[str] = set()
        self._started: dict[str, RunningItem] = {}
        # For each blocked item, the ledger's success version and its number of blockers when it was fetched.
        self._blocked_as_of: dict[str, tuple[int, int]] = {}

    def startable(
        self, context: Context, running: Mapping[str, str], stop: ShouldStop
    ) -> Iterator[tuple[Item, str, Place]]:
        """Yield items, each with its lane and its place.

        `running` has the lane of each running item, and may grow.
        """
        self.places.keep_only(running)
        self.places.limit = context.config.service.concurrency
        self._started = {item_id: other for item_id, other in self._started.items() if item_id in running}
        self._lacks_runner = False
        self.why_idle = None
        try:
            if obstacle := next(Schedule(context).obstacles(), None):
                self.why_idle = obstacle.reason
                self._problems.errors.pop(POLL, None)
                self._problems.log_obstacle(POLL, "starting nothing", obstacle)
            else:
                yield from self._poll(context, running, stop)
                self._report_poll(context.executor.outage() if self._lacks_runner else None)
        except TrackerError as error:
            self._problems.fail(POLL, error)
        self.no_runner_since = (self.no_runner_since or time.monotonic()) if self._lacks_runner else None

    def _poll(
        self, context: Context, running: Mapping[str, str], stop: ShouldStop
    ) -> Iterator[tuple[Item, str, Place]]:
        schedule = Schedule(context)
        settings = context.config.service
        review_slots = schedule.review_slots_left(running)
        waiting = self._base_watch.items_to_verify(context, stop) if self.places.free > 0 else ()
        for listed in chain(waiting, queued_items(context)):
            needs_review_slot = review_slots is not None and listed.status is not Status.WAITING
            if self.places.free <= 0 or stop():
                return
            if needs_review_slot and (review_slots or 0) <= 0:
                self.why_idle = schedule.no_review_slot
                return
            if listed.id in running or self._problems.is_deferred(Topic("item", listed.id)):
                continue
            try:
                item = self._fetch_full(context, listed, running)
                if (
                    item
                    and item.status is listed.status
                    and (lane := self._free_lane(context, item, running))
                ):
                    if needs_review_slot and review_slots:
                        review_slots -= 1
                    self._started[item.id] = RunningItem(
                        item.id, context.config.project_for(item), item.files
                    )
                    wanted = len(context.config.lanes[lane].candidates) or 1
                    yield item, lane, self.places.take(item.id, max(min(wanted, self.places.free), 1))
            except UnknownItem:
                continue
            except Exception as error:
                if not _is_about_one_item(error):
                    raise
                self._problems.fail(Topic("item", listed.id), reportable(error), settings.poll_seconds)

    def _report_poll(self, outage: DispatcherError | None) -> None:
        self._problems.errors.pop(POLL, None)
        if outage:
            self._problems.fail(POLL, outage)
        elif self.why_idle:
            self._problems.log_once(POLL, f"starting nothing: {self.why_idle}")
        else:
            self._problems.clear(POLL)

    def _fetch_full(self, context: Context, listed: Item, running: Mapping[str, str]) -> Item | None:
        """Fetch an item that looks fit to start, since a listing may leave out its blockers and more."""
        if isinstance(listed, DamagedItem):
            raise DispatcherError(listed.skip)
        if not may_be_unblocked(context.ledger, listed):
            return context.tracker.get(listed.id) if self._free_lane(context, listed, running) else None
        version = context.ledger.runs.success_version(), len(listed.blockers)
        if self._blocked_as_of.get(listed.id) == version:
            return None
        item = context.tracker.get(listed.id)
        if any(why_not_startable(context, item, ObstacleKind.BLOCKED)):
            self._blocked_as_of[item.id] = version
        return item

    def _free_lane(self, context: Context, item: Item, running: Mapping[str, str]) -> str | None:
        """Return the item's lane, or None if it cannot start now. A full lane holds up no other."""
        kind = kind_of_run(item)
        obstacles = why_not_startable(
            context, item, _PER_ITEM, run_kind=kind, starting=self._started.values()
        )
        obstacle = next(obstacles, None)
        if obstacle is None:
            lane = context.lanes.choose(item, kind=kind)
            limit = context.config.lanes[lane].concurrency or math.inf
            return lane if list(running.values()).count(lane) < limit else None
        if obstacle.kind in ObstacleKind.OF_THE_ITEM:
            obstacle = replace(obstacle, reason=one_line(obstacle.reason, 300))
            self._post_skip_reason(context.tracker, item)
        self._lacks_runner |= obstacle.kind is ObstacleKind.NO_RUNNER
        self._problems.log_obstacle(Topic("item", item.id), "not started", obstacle)
        return None

    def _post_skip_reason(self, tracker: Tracker[Any], item: Item) -> None:
        """Tell the item's owner why it is skipped. The comment has a key, so a restart does not repeat it."""
        if item.complaint and item.id not in self._commented:
            with contextlib.suppress(DispatcherError):
                tracker.comment(item.id, item.complaint)
                self._commented.add(item.id)


def _is_about_one_item(error: Exception) -> bool:
    """Return False for an error that affects every item: a stop, a lost database or a tracker outage."""
    return isinstance(error, BadAnswer) or not isinstance(error, Interrupted | StateError | TrackerError)
