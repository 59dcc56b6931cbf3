"""Sending a run's effects. Each is first looked for at its destination, so it is safe to send again."""

from dataclasses import replace
from functools import partial

from loguru import logger
from tenacity import retry, retry_if_exception_type, stop_after_attempt, wait_exponential

from dispatcher.context import Context
from dispatcher.domain.effect import (
    Capture,
    Effect,
    EffectStatus,
    OpenPullRequest,
    PostComment,
    Push,
    Release,
    ReplyOnPullRequest,
)
from dispatcher.domain.item import Comment, Status
from dispatcher.domain.proposal import Proposal
from dispatcher.domain.record import RunRecord
from dispatcher.domain.text import one_line, strip_controls
from dispatcher.errors import DispatcherError, Impossible
from dispatcher.messages.render import render
from dispatcher.policy.constraints import ConstraintChecker, Denied
from dispatcher.repository.branches import BranchPush, extend_branch, push_once
from dispatcher.repository.git import GitError
from dispatcher.system.process import ShouldStop, with_grace_period
from dispatcher.trackers.contract import TrackerError, UnknownItem
from dispatcher.verifier.proposal import read_proposal
from dispatcher.worker.drafts import commit_for_branch, kept_off_branch
from dispatcher.worker.noticed import file_in_inbox
from engines.contract import Interrupted

_STOP_GRACE_SECONDS = 30


def deliver(context: Context, run_id: str, stop: ShouldStop) -> RunRecord:
    """Send the run's unsettled effects and return its record. What fails is tried at a later poll."""
    runs = context.ledger.runs
    stop = with_grace_period(stop, _STOP_GRACE_SECONDS)
    with logger.contextualize(run=run_id):
        for effect in runs.record(run_id).effects:
            if effect.stage is not EffectStatus.SETTLED and not stop():
                _send_and_record(context, run_id, effect, stop)
    record = runs.record(run_id)
    if record.is_settled:
        context.executor.clean_up(record.plan, context.mirror_for(record), stop)
    return record


def _send_and_record(context: Context, run_id: str, effect: Effect, stop: ShouldStop) -> None:
    outbox = context.ledger.outbox
    try:
        outbox.mark(effect, _send(context, run_id, effect, stop))
    except Interrupted:
        outbox.mark(effect, EffectStatus.UNKNOWN, error="The worker was stopped before there was an answer.")
    except Denied as error:  # nothing was sent, and it may be allowed later
        outbox.mark(effect, effect.stage, error=str(error))
    except (UnknownItem, Impossible) as error:
        outbox.mark(effect, EffectStatus.SETTLED, error=strip_controls(str(error)))
        logger.warning("the {} cannot be sent: {}", effect.intent.kind, one_line(str(error), 500))
    except DispatcherError as error:
        outbox.mark(effect, EffectStatus.UNKNOWN, error=strip_controls(str(error)))
        if strip_controls(str(error)) != effect.error:
            logger.warning("the {} will be tried again: {}", effect.intent.kind, one_line(str(error), 500))


@retry(
    retry=retry_if_exception_type((GitError, TrackerError)),
    stop=stop_after_attempt(3),
    wait=wait_exponential(0.25),
    reraise=True,
)
def _send(context: Context, run_id: str, effect: Effect, stop: ShouldStop) -> EffectStatus:
    """Send one effect and return its new status.

    It is marked UNKNOWN before it is sent, so that is the status which a crash leaves behind.
    """
    record = context.ledger.runs.record(run_id)
    outbox = context.ledger.outbox
    item_id = record.plan.item_id
    unpushed = record.push is not None and record.branch is None
    match effect.intent:
        case Push():
            as_last_tried = next(each for each in record.effects if each.id == effect.id)
            _push(context, record, as_last_tried, effect.intent, stop)
        case OpenPullRequest() | ReplyOnPullRequest() if unpushed:
            return EffectStatus.INTENDED
        case OpenPullRequest(draft):
            from dispatcher.worker.pull_requests import publish_pull_request  # slow to import

            outbox.mark(effect, EffectStatus.UNKNOWN)
            address = publish_pull_request(context, record, draft=draft)
            outbox.mark(effect, EffectStatus.UNKNOWN, result=address)
            logger.info("its pull request is {}", one_line(address, 500))
        case ReplyOnPullRequest():
            from dispatcher.worker.pull_requests import reply_on_pull_request

            outbox.mark(effect, EffectStatus.UNKNOWN)
            reply_on_pull_request(context, record)
        case Capture(text):
            outbox.mark(effect, EffectStatus.UNKNOWN)
            new_id = effect.result or file_in_inbox(context, record, text)
            outbox.mark(effect, EffectStatus.UNKNOWN, result=new_id)
        case PostComment():
            outbox.mark(effect, EffectStatus.UNKNOWN)
            context.tracker.comment(item_id, Comment(comment_text(context, record), run_id))
            reported = (e for e in record.effects if isinstance(e.intent, Push | OpenPullRequest | Capture))
            if any(each.stage is not EffectStatus.SETTLED for each in reported):
                return EffectStatus.INTENDED  # rewrite it once all that it names exists
        case Release(status):
            if context.ledger.runs.history(item_id)[-1].plan != record.plan:
                return EffectStatus.SETTLED  # a later run decides the item's status
            if unpushed and status is Status.REVIEW:  # there is nothing to review yet
                return EffectStatus.INTENDED
            outbox.mark(effect, EffectStatus.UNKNOWN)
            context.tracker.release(item_id, status)
    return EffectStatus.SETTLED


def _push(context: Context, record: RunRecord, effect: Effect, push: Push, stop: ShouldStop) -> None:
    if denial := ConstraintChecker.for_run(context, record).why_push_denied():
        raise Denied(denial)
    mirror = context.mirror_for(record)
    revision = record.plan.revision
    if revision and push.branch == revision.branch and effect.result is None:
        context.ledger.outbox.mark(effect, EffectStatus.UNKNOWN)
        if extend_branch(mirror, revision.branch, revision.tip, push.commit, stop):
            context.ledger.outbox.mark(effect, EffectStatus.UNKNOWN, result=revision.branch)
            logger.info("{} is at {:.10}", revision.branch, push.commit)
            return
        logger.warning(
            "{} is checked out, changed or gone, so this revision starts a branch", revision.branch
        )
    tried = (effect.result or push.branch) if effect.stage is EffectStatus.UNKNOWN else None
    record_branch_name = partial(context.ledger.outbox.mark, effect, EffectStatus.UNKNOWN)
    commit = commit_for_branch(mirror, record, push.commit)
    name = push_once(mirror, BranchPush(commit, push.branch, tried), record_branch_name, stop)
    logger.info("pushed {}", name)


def proposal_of(context: Context, record: RunRecord) -> Proposal | None:
    """Return the proposal that a clarify run has proven, if it has one."""
    if not (receipt := record.proposal_receipt):
        return None
    return read_proposal(context.mirror_for(record), record.plan.candidate(receipt.commit))


def comment_text(context: Context, record: RunRecord) -> str:
    """Return the comment that reports a run's result on its item."""
    if record.plan.is_clarifying:
        return _clarify_comment(context, record)
    mirror = context.state_dir.mirror(record.plan.project)
    return render("comment", record=record, mirror=mirror, remote=not context.project_of(record).is_checkout)


def _clarify_comment(context: Context, record: RunRecord) -> str:
    from dispatcher.task_files.held_back import public_text  # the Markdown parser is slow to import

    store, proposal = context.mirror_for(record), proposal_of(context, record)
    return render(
        "clarify_comment",
        record=record,
        proposal=proposal and replace(proposal, text=public_text(proposal.text)),
        kept_off_branch=kept_off_branch(store, record),
        mirror=store.path,
    )
