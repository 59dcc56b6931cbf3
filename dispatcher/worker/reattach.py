"""Picking up a run that has gone on elsewhere while its worker was away, as a fleet's runs do."""

from functools import partial

from loguru import logger

from dispatcher.attempt.sink import LedgerSink
from dispatcher.context import Context, ItemUnavailable
from dispatcher.domain.item import Item, Status
from dispatcher.domain.progress import AttemptReport
from dispatcher.domain.record import RunRecord
from dispatcher.errors import UsageError
from dispatcher.system.process import ShouldStop
from dispatcher.trackers.contract import TrackerError
from dispatcher.worker.cancellation import CancellationWatcher
from dispatcher.worker.candidates import run_candidates
from dispatcher.worker.deliver import deliver
from dispatcher.worker.one_attempt import run_one_attempt
from dispatcher.worker.prepare import workspace_for
from dispatcher.worker.recorder import RunRecorder, StatusCallback
from dispatcher.workspace.workspace import Workspace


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
    recorder = RunRecorder(context, plan, run, on_status, unattended=True)

    def follow_candidate(
        each: RunRecord, sink: LedgerSink, stop: ShouldStop
    ) -> tuple[Workspace, AttemptReport]:
        workspace = workspace_for(context, each)
        return workspace, follow(workspace, each.progress, sink, stop)

    with logger.contextualize(item=item_id, run=run.id):
        logger.info("picking it up again")
        watcher = CancellationWatcher(context, item, recorder, stop)
        if plan.candidates:
            run_candidates(
                context, recorder, watcher, follow_candidate, len(plan.candidates), have_begun=True
            )
        else:
            workspace = workspace_for(context, record)
            run_one_attempt(
                context, workspace, recorder, watcher, partial(follow, workspace, record.progress)
            )
        return deliver(context, run.id, stop)
