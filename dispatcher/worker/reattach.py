"""Picking up a run that has gone on elsewhere while its worker was away, as a fleet's runs do."""

from loguru import logger

from dispatcher.context import Context, ItemUnavailable
from dispatcher.domain.item import Item, Status
from dispatcher.domain.record import RunRecord
from dispatcher.errors import UsageError
from dispatcher.system.process import ShouldStop
from dispatcher.trackers.contract import TrackerError
from dispatcher.worker.cancellation import CancellationWatcher
from dispatcher.worker.deliver import deliver
from dispatcher.worker.finalize import finalize_run
from dispatcher.worker.held_back import with_held_back_tests
from dispatcher.worker.prepare import workspace_for
from dispatcher.worker.recorder import RunRecorder, StatusCallback
from dispatcher.worker.verification import cross_check_run


def reattach(
    context: Context, item_id: str, stop: ShouldStop, on_status: StatusCallback = lambda _: None
) -> RunRecord:
    """Follow the item's live run to its end, and then finish as `dispatch` does. The caller has its lock."""
    run = context.ledger.runs.live(item_id)
    record = run and context.ledger.runs.record(run.id)
    if not (run and record and (follow := context.executor.follower(record.plan))):
        raise ItemUnavailable(f"item {item_id} has just ended")
    plan = record.plan
    try:
        item = context.tracker.get(item_id)
    except (TrackerError, UsageError):  # the watcher asks again
        item = Item(id=item_id, title=plan.title, project=plan.project, status=Status.ACTIVE, created_at=0)
    workspace = workspace_for(context, record)
    recorder = RunRecorder(context, plan, run, on_status, unattended=True)
    with logger.contextualize(item=item_id, run=run.id):
        logger.info("picking it up again")
        with CancellationWatcher(context, item, recorder, stop) as watcher:
            report = follow(workspace, record.progress, recorder, watcher.should_cancel)
            report = with_held_back_tests(context, workspace, recorder, report, watcher.should_cancel)
        finalize_run(context, workspace, recorder, watcher.explain(report), watcher.item)
        cross_check_run(context.executor, context.ledger, workspace, watcher.should_cancel)
        return deliver(context, run.id, stop)
