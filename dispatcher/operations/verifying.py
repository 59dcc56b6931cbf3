"""Repeating a run's receipt: the same commit, setup and gate, in a clean checkout with empty caches."""

from loguru import logger

from dispatcher.context import Context
from dispatcher.domain.evidence import Receipt
from dispatcher.domain.item import Item
from dispatcher.domain.record import RunRecord
from dispatcher.errors import UsageError
from dispatcher.operations.session import Session
from dispatcher.results.inbox import completed_mission, require_runs
from dispatcher.worker.verification import verify_outside_run


def verify(session: Session, item_id: str, run_id: str | None) -> Receipt:
    """Verify the commit of one of an item's runs, by default the latest. Nothing is stored."""
    with session.open() as context:
        item = context.tracker.get(item_id)
        record = _chosen_run(context, item, run_id)
        mirror = context.mirror_for(record)
        commit = (record.ending and record.ending.commit) or record.plan.base
        if not mirror.has(commit):
            raise UsageError(f"the commit of run {record.plan.run_id} has been pruned (keep_days)")
        with context.lock_item(item.id):
            candidate = record.plan.candidate(commit)
            receipt = verify_outside_run(
                context.local_executor, mirror, record.plan.run_id, candidate, session.stop, cold=True
            )
    earlier = record.ending and record.ending.exit_check
    if earlier and earlier.environment and receipt.environment not in (None, earlier.environment):
        logger.warning("the toolchain or setup_inputs is not the run's, so the environment's digest differs")
    return receipt


def _chosen_run(context: Context, item: Item, run_id: str | None) -> RunRecord:
    if not run_id and (mission := context.ledger.missions.find(item.id)):
        return completed_mission(context, mission).record
    if runs := [run for run in require_runs(context.ledger, item) if run_id in (None, run.plan.run_id)]:
        return runs[-1]
    raise UsageError(f"item {item.id} has no run {run_id}. `dispatcher show {item.id}` lists its runs")
