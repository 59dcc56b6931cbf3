"""Removing the logs and checkpoints of old runs. Age alone is never enough: the item must be closed."""

import time

from loguru import logger

from dispatcher.context import Context
from dispatcher.domain.decision import RESTORABLE_SECONDS, DecisionKind
from dispatcher.domain.item import Status
from dispatcher.domain.record import RunRecord
from dispatcher.environments.reclaim import remove_expired
from dispatcher.repository.scratch import remove_abandoned
from dispatcher.system.disk import remove_tree
from dispatcher.system.process import ShouldStop

_DAY_SECONDS = 24 * 3600


def prune_daily(context: Context, stop: ShouldStop) -> None:
    """Prune old runs, checkouts and environments, unless that was tried within the last day."""
    stamp = context.state_dir.root / "pruned"
    if stamp.exists() and 0 <= time.time() - stamp.stat().st_mtime < _DAY_SECONDS:
        return
    stamp.touch()  # first, so that what fails is tried once a day and not at each poll
    runs = context.ledger.runs
    state_dir = context.state_dir
    cutoff = time.time() - context.config.service.keep_days * _DAY_SECONDS
    remove_expired(state_dir)
    remove_abandoned(state_dir.root / "mirrors", unused_for=_DAY_SECONDS)
    pruned = 0
    mirrors = {}
    # A run that still has its logs has not been pruned.
    for record in filter(None, (runs.find(logs.name) for logs in sorted(state_dir.root.glob("runs/*")))):
        mirror = context.mirror_for(record)
        mirrors[record.plan.project] = mirror
        if not stop() and _is_disposable(context, record, cutoff):
            mirror.delete_run_refs(record.plan.run_id, stop)
            remove_tree(state_dir.logs(record.plan.run_id))
            pruned += 1
    if pruned:
        logger.info("pruned the logs and checkpoints of {} old runs", pruned)
    for project in mirrors.keys() - {record.plan.project for record in runs.running()}:
        mirrors[project].collect_garbage(stop)


def _is_disposable(context: Context, record: RunRecord, cutoff: float) -> bool:
    if not (record.ending and record.ending.at < cutoff and record.is_settled):
        return False
    for decision in context.ledger.decisions.of_item(record.plan.item_id):
        restorable_seconds = RESTORABLE_SECONDS if decision.verb is DecisionKind.DISCARDED else 0
        if decision.at >= min(cutoff, time.time() - restorable_seconds):
            return False
    if context.state_dir.worktree(record.plan.run_id).exists():  # it could not be saved in full
        return False
    item = context.find_item(record.plan.item_id)  # None may only mean that the config names another tracker
    return item is not None and item.status in (Status.DONE, Status.CANCELLED)
