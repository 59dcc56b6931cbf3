"""The path of one item, top to bottom. `see_through` has the second half."""

import contextlib
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

from loguru import logger

from dispatcher.domain.item import Comment, Item, Status
from dispatcher.domain.record import Record
from dispatcher.worker.admission import bounds_on, crowded
from dispatcher.worker.journal import Journal, Onlooker
from dispatcher.worker.night import Night
from dispatcher.worker.prepare import prepare
from dispatcher.worker.recover import settle
from dispatcher.worker.see_through import see_through
from dispatcher.worker.worker import Taken, Worker
from dispatcher.workspace.disk import Disk
from dispatcher.workspace.layout import holding
from dispatcher.workspace.process import Stop


def dispatch(
    worker: Worker,
    item: Item,
    stop: Stop,
    onlooker: Onlooker,
    *,
    lane: str | None = None,
    note: str | None = None,
    fresh: bool = False,
    unattended: bool = False,
) -> Record:
    """Run the item once. Raises `DispatcherError`, with the item not taken, if it cannot start.

    An `unattended` run keeps to the plan for the night, and may hand its item on to the next lane.
    """
    night, disk = Night(worker), Disk(worker.layout)
    with contextlib.ExitStack() as held:
        held.enter_context(worker.owning(item.id))
        held.enter_context(logger.contextualize(item=item.id))
        settle(worker, item.id, stop)
        lane = worker.lanes.choose(item, lane)
        held.enter_context(worker.lanes.slot(lane, stop))

        seen, item = item, worker.tracker.get(item.id)
        if seen.status not in (item.status, Status.ACTIVE):
            raise Taken(f"item {item.id} has just been moved to {item.status}")
        unsaid = note and Comment(note) not in item.comments[-1:]  # a first try may have got this far
        if note and unsaid:
            item = replace(item, comments=(*item.comments, Comment(note)))
        bounds = bounds_on(worker, item)
        # Held until the run is in the ledger, where the next to ask will see it.
        with holding(worker.layout.lock("start", ""), stop) if item.files or bounds.purses else nullcontext():
            if reason := crowded(worker, item, bounds):
                raise Taken(f"item {item.id} was not started: {reason}")
            job = prepare(worker, item, lane, bounds, fresh=fresh, escalate=unattended, stop=stop)
            plan = job.plan
            if bar := night.paused() or night.short_of_disk():
                raise Taken(f"item {item.id} was not started: {bar}")
            disk.set_aside_reserve()
            if unsaid:
                worker.tracker.comment(item.id, item.comments[-1])
            if not worker.tracker.take(item):
                raise Taken(f"item {item.id} has just been taken by someone else")
            run = worker.ledger.runs.begin(plan, job.opening)

        held.enter_context(logger.contextualize(run=plan.run_id))
        beneath = "".join(f" and item {part.item_id}" for part in plan.foundations)
        logger.info(
            "attempt {0.attempt} on lane {0.lane}, from {0.base_branch}{1} at {0.base:.10}", plan, beneath
        )
        journal = Journal(worker, plan, run, onlooker, unattended=unattended)
        return see_through(worker, item, job.site, journal, partial(worker.crew.attempt, job, journal), stop)
