"""`retry`: sending an item back to the queue, with a note or comments on its lines."""

from collections.abc import Sequence
from dataclasses import replace

from dispatcher.context import Context
from dispatcher.decisions.decide import OPEN_STATUSES, DecisionOutcome, decision_on, lock_for_decision
from dispatcher.decisions.lessons import to_remember
from dispatcher.decisions.seen import Seen
from dispatcher.domain.decision import DecisionKind
from dispatcher.domain.feedback import Feedback, excerpt_around
from dispatcher.domain.item import Comment, Status
from dispatcher.domain.outcome import Disposition
from dispatcher.domain.record import RunRecord, latest_of_kind, run_to_continue
from dispatcher.domain.run import RunKind
from dispatcher.domain.text import strip_controls
from dispatcher.errors import UsageError
from dispatcher.missions.reopen import reopen_after_decision
from dispatcher.policy.clarifying import unapproved_run
from dispatcher.repository.base_history import Presence, presence
from dispatcher.repository.mirror import Mirror
from dispatcher.repository.objects import GITLINK
from dispatcher.repository.quick_fetch import quick_fetch
from dispatcher.system.process import ShouldStop
from dispatcher.worker.apply import apply_decision


def retry(
    context: Context,
    item_id: str,
    stop: ShouldStop,
    *,
    lane: str | None,
    note: str | None,
    fresh: bool,
    feedback: Sequence[Feedback] = (),
    seen: Seen | None = None,
    remember: bool = False,
) -> DecisionOutcome:
    """Queue an item again. It goes on from its branch, unless `fresh` is set or its work was reverted."""
    if mission := context.ledger.missions.find(item_id):
        raise UsageError(f"{mission.id} is a mission. Retry the item that has to change")
    with lock_for_decision(context, item_id, (*OPEN_STATUSES, Status.CANCELLED), stop, seen) as item:
        asked = context.ledger.decisions.next_run(item.id)
        latest = context.ledger.runs.latest(item.id)
        lane = context.config.lane_for(item, lane) if lane else asked.lane
        fresh = fresh or asked.fresh
        feedback = [
            each if each.line is None else _with_excerpt(context, latest, each, stop) for each in feedback
        ]
        texts = to_remember(context, item, note, feedback) if remember else {}
        project = context.config.project_for(item) if texts else ""
        lessons = [context.ledger.lessons.add(project, *each, item.id) for each in texts.items()]
        if note and Comment(note) not in item.comments[-1:]:
            context.tracker.comment(item.id, Comment(note))
        is_clarifying = unapproved_run(context.ledger, item) is not None
        decision = decision_on(
            context,
            item,
            DecisionKind.RETRIED,
            Status.INBOX if is_clarifying else Status.READY,
            lane=lane,
            fresh=fresh,
            feedback=tuple(feedback),
        )
        apply_decision(context, context.ledger.decisions.intend(decision), decision, stop)
    remarks = [f"Lesson {lesson.id} is added to project {project}: {lesson.text}" for lesson in lessons]
    if latest and _asks_question(latest) and not (note or feedback):
        remarks.append("You gave no answer to its question, so its next run may only ask again.")
    remarks += reopen_after_decision(context, item.id, stop)
    on_lane = f", on lane {lane}" if lane else ""
    if is_clarifying:
        advice = f"`dispatcher clarify {item.id}` does it now, or `dispatcher work` in turn."
        message = f"Item {item.id} is queued to be clarified again{on_lane}. {advice}"
        return DecisionOutcome(item.id, message, decision, remarks)
    start = "the base"
    last = run_to_continue(latest_of_kind(context.ledger.runs.history(item.id), RunKind.WORK))
    if last and last.branch and not (fresh or _was_reverted(context.mirror_for(last), last, stop)):
        start = last.branch
        if last.branch not in context.mirror_for(last).branches():
            remarks.append("That branch has been deleted, but its work is kept. A fresh retry leaves it out.")
    return DecisionOutcome(
        item.id, f"Item {item.id} is queued again, from {start}{on_lane}.", decision, remarks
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
    if not (excerpt := excerpt_at(mirror, work, comment)):
        where = latest.branch or latest.plan.base_branch
        has_file = any(entry.path == comment.path for entry in mirror.entries(work))
        missing = f"line {comment.line} in" if has_file else "file"
        raise UsageError(f"{where} has no {missing} {comment.path} to comment on, so nothing was changed")
    return replace(comment, excerpt=excerpt)


def excerpt_at(mirror: Mirror, commit: str, comment: Feedback) -> str:
    """Return the lines around a comment's line in a commit, or an empty string if it has no such line."""
    entry = next((entry for entry in mirror.entries(commit) if entry.path == comment.path), None)
    if not (entry and comment.line) or entry.mode == GITLINK:
        return ""
    content = mirror.objects.read(entry.oid)[1].decode(errors="replace")
    return strip_controls(excerpt_around(content, comment.line) or "")


def _was_reverted(mirror: Mirror, record: RunRecord, stop: ShouldStop) -> bool:
    quick_fetch([mirror], stop)  # a retry does not need the repository to answer
    plan = record.plan
    commit = record.ending and record.ending.commit
    if not (commit and mirror.has(commit) and (tip := mirror.branches().get(plan.base_branch))):
        return False
    return presence(mirror, plan.base, commit, tip, plan.run_id) is Presence.REVERTED
