"""`verify`: running a run's own setup and gate again, on its commit or with hunks of that taken back."""

from loguru import logger

from dispatcher.context import Context
from dispatcher.decisions.approve import open_proposal, prove
from dispatcher.domain.evidence import Receipt
from dispatcher.domain.item import Item
from dispatcher.domain.record import RunRecord
from dispatcher.domain.run_history import run_or_candidate
from dispatcher.domain.unchecked import UncheckedLines
from dispatcher.errors import UsageError
from dispatcher.operations.session import Session
from dispatcher.repository.mirror import Mirror
from dispatcher.results.inbox import completed_mission, require_runs
from dispatcher.worker.hunk_check import HunkCheck, Trials, green_commit
from dispatcher.worker.verification import verify_outside_run


def verify(session: Session, item_id: str, run_id: str | None) -> Receipt:
    """Verify the commit of one of an item's runs, by default the latest.

    Nothing is stored, but for a proposal that has been edited: that is proven as it is now.
    """
    with session.open() as context, context.state_dir.in_foreground():
        item = context.tracker.get(item_id)
        if not run_id and (result := open_proposal(context, item)) and result.is_edited:
            with context.lock_item(item.id):
                return prove(context, result, session.stop)
        record = _chosen_run(context, item, run_id)
        mirror = context.mirror_for(record)
        commit = (record.ending and record.ending.commit) or record.plan.base
        _require_commit(mirror, record, commit)
        with context.lock_item(item.id):
            candidate = record.plan.candidate(commit)
            receipt = verify_outside_run(
                context.local_executor, mirror, record.plan.run_id, candidate, session.stop, cold=True
            )
    earlier = record.ending and record.ending.exit_check
    if earlier and earlier.environment and receipt.environment not in (None, earlier.environment):
        logger.warning("the toolchain or setup_inputs is not the run's, so the environment's digest differs")
    return receipt


def check_hunks(session: Session, item_id: str, run_id: str | None) -> UncheckedLines:
    """Work out the unchecked lines of one of an item's runs afresh, and store them.

    The item is not locked, since this can take long and its result belongs to the commit.
    """
    with session.open() as context, context.state_dir.in_foreground():
        record = _chosen_run(context, context.tracker.get(item_id), run_id)
        if not (commit := green_commit(record)):
            raise UsageError(
                f"run {record.plan.run_id} has no work that passes the gate, so no hunk can be checked"
            )
        _require_commit(context.mirror_for(record), record, commit)
        return HunkCheck(context, context.local_executor, record, Trials(), session.stop).run()


def _require_commit(mirror: Mirror, record: RunRecord, commit: str) -> None:
    if not mirror.has(commit):
        raise UsageError(f"the commit of run {record.plan.run_id} has been pruned (keep_days)")


def _chosen_run(context: Context, item: Item, run_id: str | None) -> RunRecord:
    if not run_id and (mission := context.ledger.missions.find(item.id)):
        return completed_mission(context, mission).record
    if run := run_or_candidate(require_runs(context.ledger, item), run_id):
        return run
    raise UsageError(f"item {item.id} has no run {run_id}. `dispatcher show {item.id}` lists its runs")
