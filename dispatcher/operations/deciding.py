"""`approve`, `retry`, `discard` and `restore`. Each is refused if the item is no longer as it was `seen`."""

from collections.abc import Sequence

from dispatcher.context import Context
from dispatcher.decisions import approve as approvals
from dispatcher.decisions import decide
from dispatcher.decisions import retry as retries
from dispatcher.decisions.decide import DecisionOutcome
from dispatcher.decisions.seen import Outdated, Seen, fingerprint
from dispatcher.domain.feedback import Feedback
from dispatcher.operations import agent_limits
from dispatcher.operations.notices import store_notice
from dispatcher.operations.session import Session


def approve(
    session: Session, item_id: str, subject: str | None = None, seen: Seen | None = None
) -> DecisionOutcome:
    """Approve a proposal or a gate. `subject` is the commit of the one, or a digest of the other.

    With no `seen`, the subject is the one that the terminal last showed. A proposal that it has never shown
    counts as read in the item's comment. A gate is in no comment.
    """
    with session.open() as context:
        item_id = context.tracker.get(item_id).id
        subject = subject if seen else context.ledger.last_shown.get(item_id)
        outcome = approvals.approve(context, item_id, session.stop, seen=subject, shown=seen)
        store_notice(context, item_id, outcome)
    return outcome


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
    with session.open() as context:
        check_not_queued(context, item_id, seen)
        if session.via:
            item = context.tracker.get(item_id)
            if not session.may_decide:
                agent_limits.check_retry(context, item, lane)
            latest = context.ledger.runs.latest(item.id)
            run_id = latest.plan.run_id if latest else None
            seen = Seen(fingerprint=fingerprint(context.ledger, item, run_id, with_text=True))  # as checked
            approvals.assume_shown(context, item)
        return retries.retry(
            context,
            item_id,
            session.stop,
            lane=lane,
            note=note,
            fresh=fresh,
            feedback=feedback,
            seen=seen,
            remember=remember,
        )


def discard(session: Session, item_id: str, seen: Seen | None = None) -> DecisionOutcome:
    with session.open() as context:
        check_not_queued(context, item_id, seen)
        return decide.discard(context, item_id, session.stop, seen=seen)


def restore(session: Session, item_id: str, seen: Seen | None = None) -> DecisionOutcome:
    with session.open() as context:
        return decide.restore(context, item_id, session.stop, seen=seen)


def check_not_queued(context: Context, item_id: str, seen: Seen | None) -> None:
    """Raise `Outdated` if a decision has been queued, since what was seen then offered no other."""
    if seen and item_id in context.ledger.queued_decisions.all():
        raise Outdated(item_id, "has had a decision queued")
