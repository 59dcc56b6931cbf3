"""Where an item stands at this moment. Every view takes its words and its buttons from here."""

import time
from enum import Enum

from dispatcher.domain.decision import RESTORABLE_SECONDS, Decision, DecisionKind
from dispatcher.domain.item import Status
from dispatcher.domain.record import RunRecord
from dispatcher.ledger.queued_decisions import QueuedDecision


class Phase(Enum):
    """Each value is a label, a sentence, and the action that is offered, if there is one."""

    OPEN = "", "", None  # it waits for a decision
    QUEUED = "Queued", "Your decision is queued.", "withdraw"
    VERIFYING = "Verifying", "It is being merged and verified.", "withdraw"
    LANDING = "Landing", "The gate has passed, and the base is being moved.", None
    APPROVING = "Approving", "It is being approved.", None
    PROVING = "Proving", "Its gate is being run on the base. Read how that ends before you approve.", None
    STARTING = "Starting", "Its run is about to start.", None
    RUNNING = "Running", "It is running.", "cancel"
    CLARIFYING = "Clarifying", "It is being clarified.", "cancel"
    CROSS_CHECKING = (
        "Cross-checking",
        "Its run has ended. You can decide once it has been cross-checked.",
        None,
    )
    DELIVERING = "Delivering", "Its run has ended. You can decide once the result has been delivered.", None
    ORPHANED = (
        "Interrupted",
        "Its worker has died. The work is kept, and the next run goes on from it.",
        "run",
    )
    READY = "In the queue", "It is in the queue.", "run"
    SENT_BACK = "Sent back", "It has been sent back, and is in the queue.", "run"
    APPROVED = "Approved", "It is approved, and in the queue.", "run"
    CAPTURED = "Captured", "It has been captured, and not clarified yet.", "run"
    DEFERRED = "Deferred", "It is deferred, so nothing is spent on it before its day.", None
    WAITING = "Waiting", "It is on the waiting list, and out of the queue.", None
    SOMEDAY = "Someday", "It is on the someday list, so nothing is spent on it.", None
    IN_MISSION = "In its mission", "It is accepted or discarded together with its mission.", None
    REOPENED = "Reopened", "A part of it has changed, so it has to be verified again.", None
    ACCEPTED = "Accepted", "It has been accepted.", None
    MERGED = "Merged", "It has been merged, by hand or on its forge.", None
    DISCARDED = "Discarded", "It has been discarded.", "restore"
    CLOSED = "Closed", "It has been closed.", None
    ELSEWHERE = "Moved", "It has been moved in the tracker, and has no result that waits for you.", None

    def __init__(self, label: str, sentence: str, action: str | None) -> None:
        self.label = label
        self.sentence = sentence
        self.action = action

    @property
    def is_busy(self) -> bool:
        return self in _BUSY


_BUSY = {
    *(Phase.QUEUED, Phase.VERIFYING, Phase.LANDING, Phase.APPROVING, Phase.PROVING),
    *(Phase.STARTING, Phase.RUNNING, Phase.CLARIFYING, Phase.CROSS_CHECKING, Phase.DELIVERING),
}
_AFTER_DECISION = {
    DecisionKind.ACCEPTED: Phase.ACCEPTED,
    DecisionKind.ANSWER_ACCEPTED: Phase.ACCEPTED,
    DecisionKind.MERGED_BY_HAND: Phase.MERGED,
    DecisionKind.APPROVED: Phase.APPROVED,
    DecisionKind.RETRIED: Phase.SENT_BACK,
    DecisionKind.DISCARDED: Phase.DISCARDED,
}
_BY_STATUS = {
    Status.READY: Phase.READY,
    Status.INBOX: Phase.CAPTURED,
    Status.WAITING: Phase.WAITING,
    Status.SOMEDAY: Phase.SOMEDAY,
    Status.DONE: Phase.CLOSED,
    Status.CANCELLED: Phase.CLOSED,
}


def phase_in_queue(queued: QueuedDecision, *, is_under_way: bool) -> Phase:
    if queued.action == "approve":
        return Phase.APPROVING if queued.is_final else Phase.QUEUED
    return Phase.LANDING if queued.is_final else Phase.VERIFYING if is_under_way else Phase.QUEUED


def phase_of_run(record: RunRecord) -> Phase:
    """Return the phase of an item whose run a worker is busy with."""
    if record.ending:
        return Phase.CROSS_CHECKING
    return Phase.CLARIFYING if record.plan.is_clarifying else Phase.RUNNING


def phase_at_rest(latest: RunRecord | None, decision: Decision | None, status: Status | None) -> Phase:
    """Return the phase of an item that is neither running nor in the inbox. `status` may be unknown."""
    if decision and decision.verb in _AFTER_DECISION and status in (None, decision.becomes):
        is_expired = decision.verb is DecisionKind.DISCARDED and not is_restorable(decision)
        return Phase.CLOSED if is_expired else _AFTER_DECISION[decision.verb]
    if latest and not latest.is_settled and status in (None, Status.ACTIVE):
        return Phase.DELIVERING
    if latest and latest.plan.mission and status is Status.REVIEW:
        return Phase.IN_MISSION
    if status is None:
        return Phase.READY if latest and latest.is_requeued else Phase.ELSEWHERE
    return _BY_STATUS.get(status, Phase.ELSEWHERE)


def is_restorable(decision: Decision) -> bool:
    return decision.verb is DecisionKind.DISCARDED and time.time() - decision.at <= RESTORABLE_SECONDS
