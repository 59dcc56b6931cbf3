"""`approve`, `discard` and `restore`. Each is refused if the item is no longer as it was `seen`."""

from dispatcher.decisions import approve as approvals
from dispatcher.decisions import decide
from dispatcher.decisions.decide import DecisionOutcome
from dispatcher.decisions.seen import Seen, check_not_queued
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
        outcome = approvals.approve(context, item_id, session.stop, subject, seen)
        store_notice(context, item_id, outcome)
    return outcome


def discard(session: Session, item_id: str, seen: Seen | None = None) -> DecisionOutcome:
    with session.open() as context:
        check_not_queued(context, item_id, seen)
        return decide.discard(context, item_id, session.stop, seen=seen)


def restore(session: Session, item_id: str, seen: Seen | None = None) -> DecisionOutcome:
    with session.open() as context:
        return decide.restore(context, item_id, session.stop, seen=seen)
