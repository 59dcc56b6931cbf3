"""A maintainer's decision on a result. A decision never rewrites the run that it is about."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal

from dispatcher.domain.evidence import Receipt
from dispatcher.domain.feedback import Feedback
from dispatcher.domain.item import Item, Priority, Status

RESTORABLE_SECONDS = 30 * 24 * 3600

# The decisions that wait for a gate.
QueuedAction = Literal["accept", "accept-verified", "accept-last-green", "approve"]


class DecisionKind(StrEnum):
    ACCEPTED = "accepted"
    ANSWER_ACCEPTED = "answer_accepted"  # the item needed no change, so the base did not move
    APPROVED = "approved"  # a proposal
    MERGED_BY_HAND = "merged_by_hand"
    RETRIED = "retried"
    DISCARDED = "discarded"
    RESTORED = "restored"


@dataclass(frozen=True, kw_only=True)
class Decision:
    item_id: str
    run_id: str | None  # the item's latest run, if it has one
    verb: DecisionKind
    by: str | None  # a login name. None if no person decided it here, as for a merge by hand
    via: str | None = None  # "mcp" if that person's agent made it
    at: float
    was: Status  # the item's status before the decision
    becomes: Status  # the item's status after it
    branches: Mapping[str, str] = field(default_factory=dict)  # to remove or to restore, with their tips
    commit: str | None = None  # the work that went into the base
    claimant: Literal["engine", "maintainer"] | None = None  # who said that this commit is done
    receipt: Receipt | None = None  # for the merged commit
    lane: str | None = None  # for the next run
    fresh: bool = False  # the next run starts from the base
    feedback: tuple[Feedback, ...] = ()  # for the next run
    events: tuple[str, ...] = ()  # the events on its pull request that it acts on. A person's has none
    candidate: str | None = None  # the one that was accepted in place of the chosen one
    in_base_since: str | None = None  # nothing was merged: the base had gained the change at this commit

    def __post_init__(self) -> None:
        is_proved = self.receipt and self.receipt.passed and self.claimant
        if self.verb is DecisionKind.ACCEPTED and not is_proved:
            raise ValueError("accepting takes a claimant and a passing receipt")


def without_withdrawn(decisions: Sequence[Decision]) -> list[Decision]:
    """Leave out each restore by a pull request, and the retries that it undoes: those with its events."""
    kept: list[Decision] = []
    for decision in decisions:
        if decision.verb is DecisionKind.RESTORED and decision.events:
            kept = [each for each in kept if set(each.events).isdisjoint(decision.events)]
        else:
            kept.append(decision)
    return kept


@dataclass(frozen=True)
class NextRun:
    """What the decisions on an item's last run, taken together, ask of its next one."""

    fresh: bool = False
    lane: str | None = None
    feedback: tuple[Feedback, ...] = ()
    is_follow_up: bool = False

    @classmethod
    def after(cls, decisions: Sequence[Decision]) -> "NextRun":
        """Combine the decisions, oldest first.

        A later retry adds to an earlier one. After a discard or a merge, the next run is a fresh one.
        What was asked of a proposal is not asked of the work that follows its approval.
        """
        in_force: list[Decision] = []
        for decision in without_withdrawn(decisions):
            if decision.verb is DecisionKind.RESTORED:
                del in_force[-1:]  # the discard that it undoes
            elif decision.verb is DecisionKind.APPROVED:
                in_force = [decision]
            else:
                in_force.append(decision)
        return cls(
            fresh=any(decision.fresh or decision.becomes is Status.DONE for decision in in_force),
            lane=next((decision.lane for decision in reversed(in_force) if decision.lane), None),
            feedback=tuple(dict.fromkeys(each for decision in in_force for each in decision.feedback)),
            is_follow_up=bool(in_force) and all(decision.events for decision in in_force),
        )


@dataclass(frozen=True)
class Refusal:
    """Why `accept` would not land a commit: it conflicts with the base, or fails the gate once merged."""

    reason: str
    at: float
    output: str = ""  # of the gate


@dataclass(frozen=True)
class Place:
    """Where an item is in the lists."""

    status: Status
    priority: Priority
    due: float | None
    defer: float | None

    @classmethod
    def of(cls, item: Item) -> "Place":
        return cls(item.status, item.priority, item.due, item.defer)


@dataclass(frozen=True)
class Undo:
    """How to take back a move. It holds only while the item is where the move left it."""

    was: Place
    became: Place
    note: str | None  # what the item was waiting for
    since: float | None  # when it got its earlier status


@dataclass(frozen=True)
class Notice:
    """What came of a request, for a person who was not waiting for it."""

    item_id: str  # empty if it is about no item
    message: str
    at: float
    is_refusal: bool = False
    details: tuple[str, ...] = ()
    verb: DecisionKind | None = None
    pull_request: str | None = None  # where it has to be merged instead
    undo: Undo | None = None

    @property
    def can_be_undone(self) -> bool:
        return self.undo is not None or self.verb is DecisionKind.DISCARDED
