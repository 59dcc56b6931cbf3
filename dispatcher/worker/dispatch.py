"""The path of one item, from take to delivery. `dispatch` reads top to bottom."""

from contextlib import nullcontext
from dataclasses import replace
from functools import partial

from loguru import logger

from dispatcher.attempt.job import Job
from dispatcher.attempt.sink import SharedCaps
from dispatcher.context import Context, ItemUnavailable
from dispatcher.domain.item import Comment, Item, Status
from dispatcher.domain.plan import RunPlan
from dispatcher.domain.record import RunRecord
from dispatcher.domain.run import Run, RunKind
from dispatcher.errors import UsageError
from dispatcher.policy.admission import find_cycle, why_not_startable
from dispatcher.policy.clarifying import is_due, unapproved_run
from dispatcher.policy.constraints import ConstraintChecker
from dispatcher.policy.obstacle import ObstacleKind
from dispatcher.policy.spending import shared_caps
from dispatcher.system.disk import Disk
from dispatcher.system.process import ShouldStop
from dispatcher.system.state_dir import acquire_cancellable
from dispatcher.worker.cancellation import CancellationWatcher
from dispatcher.worker.candidate_jobs import CandidateJobs
from dispatcher.worker.candidates import run_candidates
from dispatcher.worker.deliver import deliver
from dispatcher.worker.noticed import touch
from dispatcher.worker.one_attempt import run_one_attempt
from dispatcher.worker.prepare import RunOptions, prepare
from dispatcher.worker.recorder import RunRecorder, StatusCallback
from dispatcher.worker.recover import recover_item

# The obstacles that stop any run. The others, such as a hold, only stop the queue from choosing an item.
_PERMANENT = ObstacleKind.OF_THE_ITEM | ObstacleKind.DENIED
_CHECKED_LAST = ObstacleKind.PAUSE | ObstacleKind.DISK  # these may have arisen during a slow fetch


def dispatch(
    context: Context, item: Item, options: RunOptions, stop: ShouldStop, on_status: StatusCallback
) -> RunRecord:
    """Run an item once and deliver the result.

    Raises `DispatcherError`, with the item not taken, if it cannot start.
    """
    with context.lock_item(item.id), logger.contextualize(item=item.id):
        recover_item(context, item.id, stop)
        lane = context.lanes.choose(item, options.lane, options.kind, fresh=options.fresh)
        with context.lanes.slot(lane, stop):
            job, run, caps = _take(context, item, lane, options, stop)
            with logger.contextualize(run=run.id):
                _log_start(job.plan)
                recorder = RunRecorder(
                    context, job.plan, run, on_status, unattended=options.unattended, shared_caps=caps
                )
                watcher = CancellationWatcher(context, job.item, recorder, stop)
                if job.plan.candidates:
                    at_once = options.place.size if options.place else context.config.service.concurrency
                    run_candidates(context, recorder, watcher, CandidateJobs(context, job).attempt, at_once)
                else:
                    attempt = partial(context.executor.attempt, job)
                    run_one_attempt(context, job.workspace, recorder, watcher, attempt)
                return deliver(context, run.id, stop)


def _take(
    context: Context, seen: Item, lane: str, options: RunOptions, stop: ShouldStop
) -> tuple[Job, Run, SharedCaps]:
    """Check that the item may start, prepare its job, take it in the tracker and record its run."""
    item = context.tracker.get(seen.id)
    if seen.status not in (item.status, Status.ACTIVE):
        raise ItemUnavailable(f"item {item.id} has just been moved to {item.status}")
    _check_status(context, item, options)
    if not options.unattended:
        item = touch(context.tracker, item)
    note = Comment(options.note) if options.note else None
    if note in item.comments[-1:]:  # an earlier try got as far as posting it
        note = None
    if note:
        item = replace(item, comments=(*item.comments, note))
    constraints = ConstraintChecker.for_item(context, item)
    caps = options.shared_caps or partial(shared_caps, context, constraints, unattended=options.unattended)
    with caps() as balances:
        needs_shares = bool(balances) and context.executor.is_remote
    # Held until the run is in the ledger, where the next item that could conflict with it will see it.
    start_lock = context.state_dir.lock("start", "")
    with acquire_cancellable(start_lock, stop) if item.files or needs_shares else nullcontext():
        _admit(context, item, lane, ObstacleKind.RUNNING_ITEM)
        _admit(context, item, lane, _PERMANENT)
        job = prepare(context, item, lane, constraints, caps, options, stop)
        _admit(context, item, lane, _CHECKED_LAST)
        Disk(context.state_dir).set_aside_reserve()
        if note:
            context.tracker.comment(item.id, note)
        if options.kind is RunKind.CLARIFY:  # it is not taken, so no crash can release it as ready
            if item.status is not Status.INBOX:
                context.tracker.move(item.id, Status.INBOX)
        elif not context.tracker.take(item):
            raise ItemUnavailable(f"item {item.id} has just been taken by someone else")
        return job, context.ledger.runs.begin(job.plan, job.initial_progress), caps


def _check_status(context: Context, item: Item, options: RunOptions) -> None:
    if options.kind is RunKind.CLARIFY:
        if context.ledger.missions.find(item.id):
            raise UsageError(f"{item.id} is a mission. Clarify one of its items")
        if item.every:
            raise UsageError(
                f"item {item.id} recurs, and a test that fails once cannot judge each occurrence"
            )
        if options.unattended and not is_due(context, item):
            raise ItemUnavailable(f"item {item.id} has just been clarified")
    elif item.asks_for_setup:
        raise UsageError(
            f"item {item.id} asks for a `setup` and a gate. `dispatcher clarify {item.id}` runs it"
        )
    elif (proposed := unapproved_run(context.ledger, item)) and proposed.proposal_receipt:
        logger.warning("its proposal has not been approved, so it is run without that and its tests")
    if item.status in (Status.READY, Status.WAITING, Status.INBOX):
        return
    if item.status is Status.REVIEW:
        status, command = "in review", f"retry {item.id}"
    else:
        status, command = item.status, f"move {item.id} ready"
    raise UsageError(
        f"item {item.id} is {status}, so nothing was started. `dispatcher {command}` queues it again"
    )


def _admit(context: Context, item: Item, lane: str, kinds: ObstacleKind) -> None:
    """Raise `UsageError` for an obstacle that lasts, and `ItemUnavailable` for one that will pass."""
    if obstacle := next(why_not_startable(context, item, kinds, lane=lane), None):
        cycle = find_cycle(context.tracker, item) if obstacle.kind in ObstacleKind.OF_THE_ITEM else None
        error = UsageError if obstacle.kind in _PERMANENT else ItemUnavailable
        raise error(f"item {item.id} was not started: {cycle or obstacle.reason}")


def _log_start(plan: RunPlan) -> None:
    stacked = "".join(f" and item {dependency.item_id}" for dependency in plan.foundations)
    what = plan.activity if plan.is_clarifying else f"attempt {plan.attempt}"
    logger.info("{2} on lane {0.lane}, from {0.base_branch}{1} at {0.base:.10}", plan, stacked, what)
