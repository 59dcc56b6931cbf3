"""Finishing what a dead worker, or a failed delivery, left behind."""

import contextlib
from collections.abc import Collection
from functools import partial

from loguru import logger

from dispatcher.domain.effect import Release, Stage
from dispatcher.domain.item import Status
from dispatcher.domain.outcome import Cause, Infra
from dispatcher.domain.record import Record, Report
from dispatcher.domain.run import Run
from dispatcher.trackers.contract import TrackerError, UnknownItem
from dispatcher.verifier import verify
from dispatcher.worker.conclude import conclude
from dispatcher.worker.deliver import deliver, mirror_of
from dispatcher.worker.journal import Journal
from dispatcher.worker.put_away import put_away
from dispatcher.worker.see_through import rejoin
from dispatcher.worker.trail import Trail
from dispatcher.worker.worker import Taken, Worker
from dispatcher.workspace.checkout import Checkout
from dispatcher.workspace.commands import Site
from dispatcher.workspace.process import Stop
from dispatcher.workspace.redact import Redactor


def recover(worker: Worker, stop: Stop, skip: Collection[str]) -> set[str]:
    """Settle every item that is this ledger's business and has no living owner. Returns those that resist."""
    held, tried = set[str](), set[str]()
    with contextlib.suppress(TrackerError):  # trees can be saved and branches pushed without it
        held = {item.id for item in worker.tracker.items(Status.ACTIVE) if item.held_by(worker.ledger.worker)}
    for item_id in sorted(
        (held | worker.ledger.runs.unfinished_items() | worker.ledger.halts.cancelled()).difference(skip)
    ):
        try:
            with contextlib.suppress(Taken, UnknownItem), worker.owning(item_id):
                tried.add(item_id)
                settle(worker, item_id, stop)
        except Exception as error:  # one item must not keep the service from all the others
            logger.bind(item=item_id).error("cannot be recovered yet: {}", error)
    return tried and tried & worker.ledger.runs.unfinished_items()


def settle(worker: Worker, item_id: str, stop: Stop) -> None:
    """The caller owns the item, so a live run of it has no worker any more, or no coordinator."""
    runs = worker.ledger.runs
    with logger.contextualize(item=item_id):
        if run := runs.live(item_id):
            record = runs.record(run.id)
            if not (record.plan.is_remote and worker.fleet):
                with logger.contextualize(run=run.id):
                    _salvage(worker, run, record)
            elif _is_called_off(worker, item_id):
                rejoin(worker, item_id, stop)
            else:
                raise Taken(f"item {item_id} is active on a host. `dispatcher work` picks it up again")
        owed = [_redeliver(worker, record, stop) for record in runs.history(item_id) if not record.is_settled]
        releasing = any(
            isinstance(e.intent, Release) and e.stage is not Stage.SETTLED for r in owed for e in r.effects
        )
        if not releasing:
            _hand_back(worker, item_id)


def _is_called_off(worker: Worker, item_id: str) -> bool:
    mission = worker.ledger.missions.of_item(item_id)
    return item_id in worker.ledger.halts.cancelled() or bool(mission and mission.stops_runs)


def _redeliver(worker: Worker, record: Record, stop: Stop) -> Record:
    if worker.layout.clean_checkout(record.plan.run_id).exists():  # the worker died during a cross-check
        _clear_away(worker, record)
    return deliver(worker, record.plan.run_id, stop)


def _clear_away(worker: Worker, record: Record) -> Site:
    from dispatcher.workspace.survivors import clear_away  # psutil would add a tenth to an idle worker

    plan, mirror = record.plan, mirror_of(worker, record)
    redact = Redactor.of(mirror.project, worker.config.lanes.get(plan.lane))
    clear_away(site := Site(worker.layout, mirror, plan.run_id, redact))
    return site


def _hand_back(worker: Worker, item_id: str) -> None:
    halts, tracker = worker.ledger.halts, worker.tracker
    cancelled = item_id in halts.cancelled()
    try:
        item = tracker.get(item_id)
    except UnknownItem:
        halts.clear(item_id)
        raise
    if item.held_by(worker.ledger.worker):  # the worker died between taking it and recording its run
        tracker.release(item_id, Status.WAITING if cancelled else Status.READY)
    elif cancelled and item.status is Status.READY:
        tracker.move(item_id, Status.WAITING)
    if cancelled:
        halts.clear(item_id)


def _salvage(worker: Worker, run: Run, record: Record) -> None:
    plan, site = record.plan, _clear_away(worker, record)
    journal = Journal(worker, plan, run)
    trail = Trail(plan, site, journal, partial(verify, site=site, stop=lambda: True), record.tally)
    put_away(Checkout(worker.layout.worktree(run.id), site.mirror, site.redact), trail, orphaned=True)
    outcome = Infra(Cause.WORKER, "The worker died during this run.")
    conclude(worker, site, plan, journal, Report(outcome, trail.tally, exit_check=None))
