"""What came of the latest request on each item, for a person who was not waiting for it."""

import time
from collections.abc import Iterable
from dataclasses import dataclass

from dispatcher.context import Context
from dispatcher.decisions.decide import DecisionOutcome
from dispatcher.domain.decision import DecisionKind, Notice, Undo
from dispatcher.errors import reportable
from dispatcher.operations.session import Session


@dataclass(frozen=True)
class Undoable:
    """What has been done, and how to take it back. `undoing.undoable` makes one."""

    message: str
    undo: Undo


Outcome = DecisionOutcome | Undoable | Exception | str  # a string says what has been done

_SUCCESS_SECONDS = 300
_DECIDED = {
    DecisionKind.ACCEPTED: "is accepted",
    DecisionKind.ANSWER_ACCEPTED: "is closed with its answer",
    DecisionKind.APPROVED: "is approved",
    DecisionKind.MERGED_BY_HAND: "was merged",
    DecisionKind.RETRIED: "is queued again",
    DecisionKind.DISCARDED: "is discarded",
    DecisionKind.RESTORED: "is restored",
}


def notify(session: Session, item_id: str, outcome: Outcome) -> Notice:
    with session.open() as context:
        return store_notice(context, item_id, outcome)


def store_notice(context: Context, item_id: str, outcome: Outcome) -> Notice:
    notice = notice_of(item_id, outcome)
    context.ledger.notices.add(notice)
    return notice


def dismiss(session: Session, item_id: str) -> None:
    with session.open() as context:
        context.ledger.notices.remove(item_id)


def recent_notices(session: Session) -> dict[str, Notice]:
    """Return the notices by their items, newest first.

    A refusal stays until it is dismissed, or its item is run or decided on. A success stays five minutes.
    """
    with session.open() as context:
        return context.ledger.notices.since(time.time() - _SUCCESS_SECONDS)


def notice_of(item_id: str, outcome: Outcome) -> Notice:
    """Word an outcome. A decision's own message will not do, since it may name a command to type."""
    now = time.time()
    if isinstance(outcome, str):
        return Notice(item_id, outcome, now)
    if isinstance(outcome, Undoable):
        return Notice(item_id, outcome.message, now, undo=outcome.undo)
    if isinstance(outcome, Exception):
        (message,) = _storable([str(reportable(outcome)).removesuffix(".")])
        return Notice(item_id, f"{message[:1].upper()}{message[1:]}.", now, is_refusal=True)
    message, *details = _storable([outcome.message, *outcome.details])
    verb = outcome.decision.verb if outcome.decision else None
    if outcome.decision and verb is DecisionKind.ACCEPTED and outcome.decision.claimant == "maintainer":
        message = f"Item {item_id} is accepted, as your own claim that it is done."
    elif verb:
        message = f"Item {item_id} {_DECIDED[verb]}."
    elif outcome.pull_request:
        message = f"Item {item_id} passes when merged, but its base is protected. Merge its pull request."
    is_refusal = not (verb or outcome.pull_request)
    return Notice(item_id, message, now, is_refusal, tuple(details), verb, outcome.pull_request)


def _storable(texts: Iterable[str]) -> list[str]:
    """Replace what UTF-8 cannot carry, such as some bytes in a file's name."""
    return [text.encode(errors="replace").decode() for text in texts]
