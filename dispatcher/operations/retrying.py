"""`retry`: sending an item back to the queue, with a note or comments on its lines."""

import posixpath
from collections.abc import Sequence
from dataclasses import replace

from dispatcher.context import Context
from dispatcher.decisions.approve import assume_shown
from dispatcher.decisions.decide import OPEN_STATUSES, DecisionOutcome, decision_on, lock_for_decision
from dispatcher.decisions.excerpts import excerpt_at
from dispatcher.decisions.seen import Seen, check_not_queued
from dispatcher.domain.decision import Decision, DecisionKind
from dispatcher.domain.feedback import Feedback
from dispatcher.domain.item import Comment, Status
from dispatcher.domain.outcome import Disposition
from dispatcher.domain.record import RunRecord
from dispatcher.domain.run import RunKind
from dispatcher.domain.run_history import latest_of_kind, run_to_continue
from dispatcher.errors import UsageError
from dispatcher.missions.reopen import reopen_after_decision
from dispatcher.operations import agent_limits
from dispatcher.operations.lessons import remember_from_retry
from dispatcher.operations.session import Session
from dispatcher.policy.clarifying import unapproved_run
from dispatcher.repository.base_history import was_reverted
from dispatcher.repository.mirror import Mirror
from dispatcher.repository.quick_fetch import quick_fetch
from dispatcher.system.process import ShouldStop
from dispatcher.worker.apply import apply_decision
from dispatcher.worker.noticed import touch


def retry(
    session: Session,
    item_id: str,
    *,
    note: str | None = None,
    feedback: Sequence[Feedback] = (),
    lane: str | None = None,
    fresh: bool = False,
    remember: bool = False,
    seen: Seen | None = None,
) -> DecisionOutcome:
    """Queue an item again. It goes on from its branch, unless `fresh` is set or its work was reverted."""
    with session.open() as context:
        ledger, stop = context.ledger, session.stop
        if mission := ledger.missions.find(item_id):
            raise UsageError(f"{mission.id} is a mission. Retry the item that has to change")
        check_not_queued(context, item_id, seen)
        with lock_for_decision(context, item_id, (*OPEN_STATUSES, Status.CANCELLED), stop, seen) as item:
            if not session.may_decide:
                agent_limits.check_retry(context, item, lane)
            if session.via:
                assume_shown(context, item)
            asked, latest = ledger.decisions.next_run(item.id), ledger.runs.latest(item.id)
            lane = context.config.lane_for(item, lane) if lane else asked.lane
            feedback = [c if c.line is None else _with_excerpt(context, latest, c, stop) for c in feedback]
            lessons = remember_from_retry(context, item, note, feedback) if remember else []
            if note and Comment(note) not in item.comments[-1:]:
                context.tracker.comment(item.id, Comment(note))
            decision = decision_on(
                context,
                item,
                DecisionKind.RETRIED,
                Status.INBOX if unapproved_run(ledger, item) else Status.READY,
                lane=lane,
                fresh=fresh or asked.fresh,
                feedback=tuple(feedback),
            )
            apply_decision(context, ledger.decisions.intend(decision), decision, stop)
            touch(context.tracker, item)
        remarks = [f"Lesson {each.id} is added to project {each.project}: {each.text}" for each in lessons]
        if latest and _asks_question(latest) and not (note or feedback):
            remarks.append("You gave no answer to its question, so its next run may only ask again.")
        return _outcome(context, decision, [*remarks, *reopen_after_decision(context, item.id, stop)], stop)


def _outcome(context: Context, decision: Decision, remarks: list[str], stop: ShouldStop) -> DecisionOutcome:
    """Say what the next run will be, and where it will start."""
    item_id = decision.item_id
    on_lane = f", on lane {decision.lane}" if decision.lane else ""
    if decision.becomes is Status.INBOX:
        advice = f"`dispatcher clarify {item_id}` does it now, or `dispatcher work` in turn."
        message = f"Item {item_id} is queued to be clarified again{on_lane}. {advice}"
        return DecisionOutcome(item_id, message, decision, remarks)
    start = "the base"
    last = run_to_continue(latest_of_kind(context.ledger.runs.history(item_id), RunKind.WORK))
    if last and last.branch and not (decision.fresh or _was_reverted(context.mirror_for(last), last, stop)):
        start = last.branch
        if last.branch not in context.mirror_for(last).branches():
            remarks.append("That branch has been deleted, but its work is kept. A fresh retry leaves it out.")
    return DecisionOutcome(
        item_id, f"Item {item_id} is queued again, from {start}{on_lane}.", decision, remarks
    )


def _asks_question(record: RunRecord) -> bool:
    is_blocked = record.ending is not None and record.ending.disposition is Disposition.BLOCKED
    return is_blocked and not record.progress.is_answer


def _with_excerpt(
    context: Context, latest: RunRecord | None, comment: Feedback, stop: ShouldStop
) -> Feedback:
    """Return a line comment with the lines around it. Raises `UsageError` if the result has no such line."""
    if not (latest and latest.ending):
        raise UsageError("the item has no result to comment on yet. Use --note")
    mirror = context.mirror_for(latest)
    quick_fetch([mirror], stop)  # the branch as it was last fetched will do
    work = mirror.branches().get(latest.branch or "", latest.ending.commit or latest.plan.base)
    in_workdir = posixpath.join(latest.plan.criterion.workdir, comment.path or "")
    if not mirror.tracks(work, comment.path or "") and mirror.tracks(work, in_workdir):
        comment = replace(comment, path=in_workdir)
    if not (excerpt := excerpt_at(mirror, work, comment)):
        where = latest.branch or latest.plan.base_branch
        has_file = any(entry.path == comment.path for entry in mirror.entries(work))
        missing = f"line {comment.line} in" if has_file else "file"
        raise UsageError(f"{where} has no {missing} {comment.path} to comment on, so nothing was changed")
    return replace(comment, excerpt=excerpt)


def _was_reverted(mirror: Mirror, record: RunRecord, stop: ShouldStop) -> bool:
    quick_fetch([mirror], stop)  # a retry does not need the repository to answer
    plan = record.plan
    commit = record.ending and record.ending.commit
    if not (commit and mirror.has(commit) and (tip := mirror.branches().get(plan.base_branch))):
        return False
    return was_reverted(mirror, plan, commit, mirror.branches().get(record.branch or "", commit), tip)
