"""What a maintainer made of a result. A decision never rewrites the run that it is about."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal

from dispatcher.domain.evidence import Receipt
from dispatcher.domain.item import Status

RESTORABLE_SECONDS = 30 * 24 * 3600


class DecisionKind(StrEnum):
    ACCEPTED = "accepted"
    ANSWER_ACCEPTED = "answer_accepted"  # the item needed no change, so the base did not move
    MERGED_BY_HAND = "merged_by_hand"
    RETRIED = "retried"
    DISCARDED = "discarded"
    RESTORED = "restored"


@dataclass(frozen=True, kw_only=True)
class Decision:
    item_id: str
    run_id: str | None  # the item's latest, if it has one
    verb: DecisionKind
    by: str | None  # a login. Nobody is known to have merged by hand
    at: float
    was: Status
    becomes: Status
    branches: Mapping[str, str] = field(default_factory=dict)  # to remove or to restore, with their tips
    commit: str | None = None  # the work that went into the base
    claimant: Literal["engine", "maintainer"] | None = None  # who said that this commit is done
    receipt: Receipt | None = None  # for the merged commit
    lane: str | None = None  # for the next run
    fresh: bool = False  # the next run starts from the base

    def __post_init__(self) -> None:
        if self.verb is DecisionKind.ACCEPTED and not (
            self.receipt and self.receipt.passed and self.claimant
        ):
            raise ValueError("accepting takes a claimant and a passing receipt")


@dataclass(frozen=True)
class NextRun:
    """What the decisions on an item's last run, taken together, ask of its next one."""

    fresh: bool = False
    lane: str | None = None

    @classmethod
    def after(cls, decisions: Sequence[Decision]) -> "NextRun":
        """A later retry adds to an earlier one. After a discard or a merge, the next run is a fresh one."""
        standing: list[Decision] = []
        for decision in decisions:
            if decision.verb is DecisionKind.RESTORED:
                del standing[-1:]  # the discard that it undoes
            else:
                standing.append(decision)
        fresh = any(decision.fresh or decision.becomes is Status.DONE for decision in standing)
        return cls(fresh, next((decision.lane for decision in reversed(standing) if decision.lane), None))
