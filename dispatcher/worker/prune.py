"""Forgetting the logs and checkpoints of old runs. Age alone is never enough: the item must be closed."""

import contextlib
import time

from loguru import logger

from dispatcher.domain.decision import RESTORABLE_SECONDS, Verb
from dispatcher.domain.item import Status
from dispatcher.domain.record import Record
from dispatcher.trackers.contract import UnknownItem
from dispatcher.worker.deliver import mirror_of
from dispatcher.worker.worker import Worker
from dispatcher.workspace.process import Stop
from dispatcher.workspace.spares import drop_spares, remove_tree

_DAY = 24 * 3600
_SPARE_DAYS = 7


def prune_daily(worker: Worker, stop: Stop) -> None:
    stamp = worker.layout.root / "pruned"
    if stamp.exists() and 0 <= time.time() - stamp.stat().st_mtime < _DAY:
        return
    stamp.touch()  # first, so that what fails is tried once a day and not at each poll
    runs, layout = worker.ledger.runs, worker.layout
    cutoff = time.time() - worker.config.service.keep_days * _DAY
    drop_spares(layout.spares, unused_for=_SPARE_DAYS * _DAY)
    # A run that still has its logs has not been pruned.
    records = [record for logs in sorted(layout.root.glob("runs/*")) if (record := runs.find(logs.name))]
    old = [record for record in records if not stop() and _is_disposable(worker, record, cutoff)]
    for record in old:
        mirror_of(worker, record).forget(record.plan.run_id, stop)
        remove_tree(layout.logs(record.plan.run_id))
    if old:
        logger.info("pruned the logs and checkpoints of {} old runs", len(old))
    busy = {record.plan.project for record in runs.running()}
    for record in {r.plan.project: r for r in records if r.plan.project not in busy}.values():
        mirror_of(worker, record).collect_garbage(stop)


def _is_disposable(worker: Worker, record: Record, cutoff: float) -> bool:
    if not (record.ending and record.ending.at < cutoff and record.is_settled):
        return False
    for decision in worker.ledger.decisions.of_item(record.plan.item_id):
        if decision.at >= min(cutoff, time.time() - RESTORABLE_SECONDS * (decision.verb is Verb.DISCARDED)):
            return False
    if worker.layout.worktree(record.plan.run_id).exists():  # it could not be saved in full
        return False
    with contextlib.suppress(UnknownItem):  # that may only mean that the config names another tracker now
        return worker.tracker.get(record.plan.item_id).status in (Status.DONE, Status.CANCELLED)
    return False
