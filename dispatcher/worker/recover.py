"""Finishing what a dead worker, or a failed delivery, left behind."""

import contextlib
from collections.abc import Collection
from typing import Any

from loguru import logger

from dispatcher.attempt.cleanup import save_and_remove_worktree
from dispatcher.attempt.state import AttemptState
from dispatcher.context import Context, ItemUnavailable
from dispatcher.domain.effect import EffectStatus, Release
from dispatcher.domain.item import Status
from dispatcher.domain.outcome import Cause, Infra
from dispatcher.domain.progress import AttemptReport
from dispatcher.domain.record import RunRecord
from dispatcher.domain.run import Run
from dispatcher.ledger import Ledger
from dispatcher.system.process import ShouldStop
from dispatcher.trackers.contract import Tracker, TrackerError, UnknownItem
from dispatcher.worker.candidates import end_candidate
from dispatcher.worker.choice import finalize_choice
from dispatcher.worker.deliver import deliver
from dispatcher.worker.finalize import finalize_run
from dispatcher.worker.prepare import workspace_for
from dispatcher.worker.reattach import reattach
from dispatcher.worker.recorder import RunRecorder
from dispatcher.workspace.checkout import Checkout
from dispatcher.workspace.orphans import clean_up_run
from dispatcher.workspace.workspace import Workspace


def recover(context: Context, stop: ShouldStop, skip: Collection[str]) -> set[str]:
    """Recover each item that no process is working on. Return the ids of those that are still unfinished."""
    ledger = context.ledger
    taken: set[str] = set()
    with contextlib.suppress(TrackerError):  # trees can be saved and branches pushed without the tracker
        taken = {item.id for item in context.tracker.items(Status.ACTIVE) if item.held_by(ledger.worker)}
    candidates = taken | ledger.runs.unfinished_items() | ledger.kill_switch.cancelled()
    tried: set[str] = set()
    for item_id in sorted(candidates.difference(skip)):
        try:
            with contextlib.suppress(ItemUnavailable, UnknownItem), context.lock_item(item_id):
                tried.add(item_id)
                recover_item(context, item_id, stop)
        except Exception as error:  # one item must not keep the service from all the others
            logger.bind(item=item_id).error("cannot be recovered yet: {}", error)
    return tried & ledger.runs.unfinished_items() if tried else set()


def recover_item(context: Context, item_id: str, stop: ShouldStop) -> None:
    """End the item's live run, send what its runs still owe, and release it.

    The caller has the item's lock, so a live run has lost its worker.
    """
    runs = context.ledger.runs
    with logger.contextualize(item=item_id):
        if run := runs.live(item_id):
            record = runs.record(run.id)
            if not context.executor.follower(record.plan):
                with logger.contextualize(run=run.id):
                    _end_orphaned_run(context, run, record)
            elif _is_cancelled(context.ledger, item_id):
                reattach(context, item_id, stop)
            else:
                raise ItemUnavailable(
                    f"item {item_id} is active on a host. `dispatcher work` picks it up again"
                )
        unsent = [record for record in runs.history(item_id) if not record.is_settled]
        effects = [effect for record in unsent for effect in _redeliver(context, record, stop).effects]
        if not any(isinstance(e.intent, Release) and e.stage is not EffectStatus.SETTLED for e in effects):
            _release_item(context.ledger, context.tracker, item_id)


def _is_cancelled(ledger: Ledger, item_id: str) -> bool:
    mission = ledger.missions.of_item(item_id)
    return item_id in ledger.kill_switch.cancelled() or bool(mission and mission.stops_runs)


def _redeliver(context: Context, record: RunRecord, stop: ShouldStop) -> RunRecord:
    checkouts = context.state_dir.checkouts_beside(record.plan.run_id)
    if any(folder.exists() for folder in checkouts):  # the worker died during a cross-check
        clean_up_run(workspace_for(context, record))
    return deliver(context, record.plan.run_id, stop)


def _release_item(ledger: Ledger, tracker: Tracker[Any], item_id: str) -> None:
    """Release an item that is still taken but has no live run, and carry out a pending cancellation."""
    kill_switch = ledger.kill_switch
    cancelled = item_id in kill_switch.cancelled()
    try:
        item = tracker.get(item_id)
    except UnknownItem:
        kill_switch.clear(item_id)
        raise
    if item.held_by(ledger.worker):  # the worker died between taking it and recording its run
        tracker.release(item_id, Status.WAITING if cancelled else Status.READY)
    elif cancelled and item.status in (Status.READY, Status.INBOX):
        tracker.move(item_id, Status.WAITING)
    if cancelled:
        kill_switch.clear(item_id)


def _end_orphaned_run(context: Context, run: Run, record: RunRecord) -> None:
    """End a run whose worker died as `infra`, unless one of its candidates had got further."""
    if not record.candidates:
        recorder = RunRecorder(context, record.plan, run)
        workspace, report = _save_orphaned_attempt(context, record, recorder)
        finalize_run(context, workspace, recorder, report, None)
        return
    for candidate in record.candidates:
        if candidate.ending:
            clean_up_run(workspace_for(context, candidate))  # it may have been in its cross-check
        else:
            recorder = RunRecorder(context, candidate.plan, candidate.plan.new_run)
            workspace, report = _save_orphaned_attempt(context, candidate, recorder)
            end_candidate(context, workspace, recorder, report, None)
    finalize_choice(context, run.id, None, {})


def _save_orphaned_attempt(
    context: Context, record: RunRecord, recorder: RunRecorder
) -> tuple[Workspace, AttemptReport]:
    workspace = workspace_for(context, record)
    clean_up_run(workspace)
    if recorder.is_verifying:
        recorder.void_claim(record.progress)
    state = AttemptState(record.plan, workspace, recorder, record.progress)
    worktree = Checkout(context.state_dir.worktree(record.plan.run_id), workspace.mirror, workspace.redact)
    save_and_remove_worktree(worktree, state, orphaned=True)
    outcome = Infra(Cause.WORKER, "The worker died during this run.")
    return workspace, AttemptReport(outcome, state.progress, exit_check=None)
