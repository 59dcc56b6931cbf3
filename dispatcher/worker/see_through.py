"""From a run that has begun to its delivery. A restarted coordinator comes back in here."""

import contextlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from loguru import logger

from dispatcher.domain.item import Item, Status
from dispatcher.domain.outcome import Canceled, Cause, Infra, Outcome
from dispatcher.domain.record import Record, Report
from dispatcher.errors import DispatcherError, UsageError
from dispatcher.trackers.contract import TrackerError
from dispatcher.verifier.cross_check import cross_check, needs_cross_check
from dispatcher.worker.conclude import conclude
from dispatcher.worker.deliver import deliver, mirror_of
from dispatcher.worker.journal import Journal, Onlooker
from dispatcher.worker.lookout import Lookout
from dispatcher.worker.worker import Worker
from dispatcher.workspace.commands import Site
from dispatcher.workspace.disk import Disk
from dispatcher.workspace.process import Stop
from dispatcher.workspace.redact import Redactor
from engines.contract import Interrupted

_EDITED = "The item or its criteria were edited during the run. The engine worked from the earlier text."


def see_through(
    worker: Worker, item: Item, site: Site, journal: Journal, attempt: Callable[[Stop], Report], stop: Stop
) -> Record:
    record = worker.ledger.runs.record(site.run_id)
    with Lookout(worker, item, record, stop, unattended=journal.is_unattended) as lookout:
        report = attempt(lookout.calls_off)
    Disk(worker.layout).spend_reserve_if_full()
    if lookout.ending and isinstance(report.outcome, Canceled):
        report = replace(report, outcome=lookout.ending)
    if lookout.was_edited():
        report = replace(report, tally=report.tally.warned(_EDITED))
    _update_holds(worker, item, record, report.outcome)
    conclude(worker, site, record.plan, journal, report, wanted=not lookout.lost)
    _cross_check(worker, site, lookout.calls_off)
    return deliver(worker, site.run_id, stop)


def rejoin(worker: Worker, item_id: str, stop: Stop, onlooker: Onlooker = lambda _: None) -> Record:
    """A run of the fleet's has gone on without its coordinator. The caller owns the item."""
    run = worker.ledger.runs.live(item_id)
    assert run and worker.fleet
    record, fleet = worker.ledger.runs.record(run.id), worker.fleet
    plan, mirror = record.plan, mirror_of(worker, record)
    try:
        item = worker.tracker.get(item_id)
    except (TrackerError, UsageError):  # the lookout asks again
        item = Item(id=item_id, title=plan.title, project=plan.project, status=Status.ACTIVE, created_at=0)
    site = Site(
        worker.layout, mirror, run.id, Redactor.of(mirror.project, worker.config.lanes.get(plan.lane))
    )
    journal = Journal(worker, plan, run, onlooker, unattended=True)
    with logger.contextualize(item=item_id, run=run.id):
        logger.info("picking it up again")
        return see_through(
            worker, item, site, journal, partial(fleet.follow, site, record.tally, journal), stop
        )


def _cross_check(worker: Worker, site: Site, stop: Stop) -> None:
    """For green work that goes to a reviewer. The run's ending is stored, so nothing here can cost it."""
    record, mirror = worker.ledger.runs.record(site.run_id), site.mirror
    commit = record.ending.commit if record.ending and record.gates_green_at_exit else None
    if not commit or record.is_requeued:
        return
    base_green = bool(record.tally.base_green)
    with contextlib.suppress(Interrupted, DispatcherError, OSError):
        if needs_cross_check(mirror, record.plan, commit, base_green=base_green):
            ask = partial(worker.crew.verify, site=site, stop=stop)
            check = cross_check(mirror, record.plan, commit, ask, base_green=base_green)
            worker.ledger.runs.add_cross_check(site.run_id, check)


def _update_holds(worker: Worker, item: Item, record: Record, outcome: Outcome) -> None:
    try:
        subjects, holds = worker.lanes.subjects(item, record.plan.lane), worker.ledger.holds
    except (KeyError, UsageError):  # it was picked up under a config that no longer has its lane or project
        return
    if isinstance(outcome, Infra) and outcome.cause is not Cause.WORKER:
        seconds = holds.place(subjects[outcome.cause], outcome.summary, outcome.retry_after)
        if outcome.guessed:  # so another item goes first, and one bad item cannot starve the queue
            holds.place(subjects[Cause.UNEXPLAINED], outcome.summary, 2 * seconds)
    elif outcome.disposition.spends_attempt:
        for subject in subjects.values():
            holds.lift(subject, record.started_at)
