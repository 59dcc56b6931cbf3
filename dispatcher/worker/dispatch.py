"""The path of one item, top to bottom."""

import contextlib
import time
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

from loguru import logger

from dispatcher.domain.evidence import Candidate, Receipt
from dispatcher.domain.item import Comment, Item, Status
from dispatcher.domain.outcome import Canceled, Cause, Infra, Outcome
from dispatcher.domain.record import Record
from dispatcher.errors import DispatcherError
from dispatcher.verifier import verify
from dispatcher.verifier.cross_check import cross_check, has_two_sides
from dispatcher.worker.admission import bounds_on, crowded
from dispatcher.worker.attempt import attempt
from dispatcher.worker.conclude import conclude
from dispatcher.worker.deliver import deliver
from dispatcher.worker.job import Job
from dispatcher.worker.journal import Journal, Onlooker
from dispatcher.worker.lookout import Lookout
from dispatcher.worker.night import Night
from dispatcher.worker.prepare import prepare
from dispatcher.worker.recover import settle
from dispatcher.worker.worker import Taken, Worker
from dispatcher.workspace.commands import Site
from dispatcher.workspace.disk import Disk
from dispatcher.workspace.layout import holding
from dispatcher.workspace.process import Stop
from engines.contract import Interrupted

_EDITED = "The item or its criteria were edited during the run. The engine worked from the earlier text."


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
            plan, site, began = job.plan, job.site, time.time()
            if bar := night.paused() or night.short_of_disk():
                raise Taken(f"item {item.id} was not started: {bar}")
            disk.set_aside_reserve()
            if unsaid:
                worker.tracker.comment(item.id, item.comments[-1])
            if not worker.tracker.take(item):
                raise Taken(f"item {item.id} has just been taken by someone else")
            run = worker.ledger.runs.begin(plan, job.opening)

        held.enter_context(logger.contextualize(run=plan.run_id))
        logger.info("attempt {0.attempt} on lane {0.lane}, from {0.base_branch} at {0.base:.10}", plan)
        journal = Journal(worker, plan, run, onlooker, unattended=unattended)
        with Lookout(worker, item, bounds.mission, stop, unattended=unattended) as lookout:
            report = attempt(
                job, journal, partial(_verify, worker, site, lookout.calls_off), lookout.calls_off
            )
        disk.spend_reserve_if_full()
        if lookout.ending and isinstance(report.outcome, Canceled):
            report = replace(report, outcome=lookout.ending)
        if lookout.was_edited():
            report = replace(report, tally=report.tally.warned(_EDITED))
        _update_holds(worker, job, report.outcome, began)
        conclude(worker, site, plan, journal, report, wanted=not lookout.lost)
        _cross_check(worker, site, lookout.calls_off)
        return deliver(worker, plan.run_id, stop)


def _verify(worker: Worker, site: Site, stop: Stop, candidate: Candidate) -> Receipt:
    """Every candidate is verified afresh, except the base: runs that share one share its receipt."""
    receipts, is_base = worker.ledger.receipts, candidate.commit == candidate.base
    with holding(site.layout.lock("base", site.mirror.name), stop) if is_base else nullcontext():
        known = receipts.fresh(candidate) if is_base else None
        # Red may have been the settings' doing, or an outage's, which must not hold a project for a day.
        is_doubtful = known and (
            site.mirror.project.hold_on_red_base or known.issued_at < worker.config.edited_at
        )
        if known and (known.passed or not is_doubtful):
            return known
        receipt = verify(candidate, site, stop)
        if not receipt.passed and stop():  # then a red gate may only mean that the disk is full
            raise Interrupted
        receipts.add(receipt)
        return receipt


def _cross_check(worker: Worker, site: Site, stop: Stop) -> None:
    """For green work that goes to a reviewer. The run's ending is stored, so nothing here can cost it."""
    record, mirror = worker.ledger.runs.record(site.run_id), site.mirror
    commit = record.ending.commit if record.ending and record.gates_green_at_exit else None
    if (
        commit
        and mirror.project.cross_check
        and not record.is_requeued
        and has_two_sides(mirror, record.plan.base, commit)
    ):
        with contextlib.suppress(Interrupted, DispatcherError, OSError):
            ask = partial(verify, site=site, stop=stop)
            check = cross_check(mirror, record.plan, commit, ask, base_green=bool(record.tally.base_green))
            worker.ledger.runs.add_cross_check(site.run_id, check)


def _update_holds(worker: Worker, job: Job, outcome: Outcome, began: float) -> None:
    subjects, holds = worker.lanes.subjects(job.item, job.plan.lane), worker.ledger.holds
    if isinstance(outcome, Infra):
        seconds = holds.place(subjects[outcome.cause], outcome.summary, outcome.retry_after)
        if outcome.guessed:  # so another item goes first, and one bad item cannot starve the queue
            holds.place(subjects[Cause.UNEXPLAINED], outcome.summary, 2 * seconds)
    elif not isinstance(outcome, Canceled):
        for subject in subjects.values():
            holds.lift(subject, began)
