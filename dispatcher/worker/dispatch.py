"""The path of one item, top to bottom."""

import contextlib
import time
from dataclasses import replace
from functools import partial

from loguru import logger

from dispatcher.domain.evidence import Candidate, Receipt
from dispatcher.domain.item import Comment, Item, Status
from dispatcher.domain.outcome import Canceled, Cause, Infra, Outcome
from dispatcher.domain.record import Record
from dispatcher.verifier import verify
from dispatcher.worker.attempt import attempt
from dispatcher.worker.conclude import conclude
from dispatcher.worker.deliver import deliver
from dispatcher.worker.job import Job
from dispatcher.worker.journal import Journal, Onlooker
from dispatcher.worker.lookout import Lookout
from dispatcher.worker.prepare import prepare
from dispatcher.worker.recover import settle
from dispatcher.worker.worker import Taken, Worker
from dispatcher.workspace.commands import Site
from dispatcher.workspace.layout import holding
from dispatcher.workspace.process import Stop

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
    escalate: bool = False,
) -> Record:
    """Run the item once. Raises `DispatcherError`, with the item not taken, if it cannot start."""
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
        job = prepare(worker, item, lane, fresh=fresh, escalate=escalate, stop=stop)
        plan, site, began = job.plan, job.site(), time.time()
        if unsaid:
            worker.tracker.comment(item.id, item.comments[-1])
        if not worker.tracker.take(item):
            raise Taken(f"item {item.id} has just been taken by someone else")

        logger.info("attempt {0.attempt} on lane {0.lane}, from {0.base_branch} at {0.base:.10}", plan)
        journal = Journal(worker, plan, worker.ledger.runs.begin(plan), onlooker)
        with Lookout(worker, item) as lookout:

            def cancelled() -> bool:
                return lookout.lost or stop()

            report = attempt(job, journal, partial(_verify, worker, site, cancelled), cancelled)
        if lookout.was_edited():
            report = replace(report, tally=report.tally.warned(_EDITED))
        _update_holds(worker, job, report.outcome, began)
        conclude(worker, site, plan, journal, report, wanted=not lookout.lost)
        return deliver(worker, plan.run_id, stop)


def _verify(worker: Worker, site: Site, stop: Stop, candidate: Candidate) -> Receipt:
    """Every candidate is verified afresh, except the base: runs that share one share its receipt."""
    receipts, is_base = worker.ledger.receipts, candidate.commit == candidate.base
    with holding(site.layout.lock("base", site.mirror.name), stop) if is_base else contextlib.nullcontext():
        receipt = (is_base and receipts.fresh(candidate)) or verify(candidate, site, stop)
        receipts.add(receipt)
        return receipt


def _update_holds(worker: Worker, job: Job, outcome: Outcome, began: float) -> None:
    subjects, holds = worker.lanes.subjects(job.item, job.plan.lane), worker.ledger.holds
    if isinstance(outcome, Infra):
        seconds = holds.place(subjects[outcome.cause], outcome.summary, outcome.retry_after)
        if outcome.guessed:  # so another item goes first, and one bad item cannot starve the queue
            holds.place(subjects[Cause.UNEXPLAINED], outcome.summary, 2 * seconds)
    elif not isinstance(outcome, Canceled):
        for subject in subjects.values():
            holds.lift(subject, began)
