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
    pruned, mirrors = 0, {}
    for record in filter(None, (runs.find(logs.name) for logs in sorted(layout.root.glob("runs/*")))):
        mirror = mirrors[record.plan.project] = mirror_of(worker, record)
        if not stop() and _is_disposable(worker, record, cutoff):
            mirror.forget(record.plan.run_id, stop)
            remove_tree(layout.logs(record.plan.run_id))
            pruned += 1
    if pruned:
        logger.info("pruned the logs and checkpoints of {} old runs", pruned)
    for project in mirrors.keys() - {record.plan.project for record in runs.running()}:
        mirrors[project].collect_garbage(stop)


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
