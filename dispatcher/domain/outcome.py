"""The five ways in which a run ends, and what follows from each."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import takewhile
from typing import ClassVar

from dispatcher.domain.evidence import Claim, Receipt
from dispatcher.domain.item import Status
from dispatcher.domain.text import slug

MAX_UNEXPLAINED = 3


class Disposition(StrEnum):
    DONE = "done"
    BLOCKED = "blocked"
    FAILED = "failed"
    INFRA = "infra"
    CANCELED = "canceled"

    @property
    def exit_code(self) -> int:
        return {"done": 0, "blocked": 10, "failed": 20, "infra": 1, "canceled": 130}[self]

    @property
    def spends_attempt(self) -> bool:
        """Whether the run counts as an attempt. An outage or a cancellation is not the item's fault."""
        return self not in (Disposition.INFRA, Disposition.CANCELED)


class FailureMode(StrEnum):
    FINISH_DISCIPLINE = "FinishDiscipline"
    STOPPED_WITHOUT_FINISH = "StoppedWithoutFinish"
    MAX_ITERATIONS = "MaxIterations"
    BUDGET_EXHAUSTED = "BudgetExhausted"
    LOOP = "Loop"
    CLAIM_REFUSED = "ClaimRefused"
    GAVE_UP = "GaveUp"
    MODEL_REFUSAL = "ModelRefusal"  # the model, or its provider's filter, declined the task


class Cause(StrEnum):
    """What caused an `infra` run."""

    ACCOUNT = "account"  # a limit, a bill, a dead login
    LANE = "lane"  # an endpoint that is down, a model that is not there
    PROJECT = "project"  # a broken setup
    BASE = "base"  # the only tests that fail on the claim fail on the base too
    DISK = "disk"  # it filled up
    WORKER = "worker"  # the worker itself died
    UNEXPLAINED = "unexplained"


@dataclass(frozen=True)
class Done:
    disposition: ClassVar = Disposition.DONE
    claim: Claim
    receipt: Receipt

    def __post_init__(self) -> None:
        if self.claim.disposition != "done" or not self.receipt.passed:
            raise ValueError("Done takes a claim of done and a passing receipt")

    @property
    def summary(self) -> str:
        return self.claim.summary


@dataclass(frozen=True)
class Blocked:
    disposition: ClassVar = Disposition.BLOCKED
    summary: str  # the question, or the answer
    is_answer: bool = False  # the engine says that nothing needs changing


@dataclass(frozen=True)
class Failed:
    disposition: ClassVar = Disposition.FAILED
    mode: FailureMode
    summary: str
    final: bool = False  # the item's own cap is spent, so no other lane could go on


@dataclass(frozen=True)
class Infra:
    disposition: ClassVar = Disposition.INFRA
    cause: Cause
    summary: str
    retry_after: float | None = None
    guessed: bool = False


@dataclass(frozen=True)
class Canceled:
    disposition: ClassVar = Disposition.CANCELED
    summary: str
    by_cap: bool = False  # one that it shares with other runs. Otherwise it was stopped from outside


Outcome = Done | Blocked | Failed | Infra | Canceled


def branch_label(item_id: str, title: str, workdir: str, untitled: str = "item") -> str:
    """Return what tells a branch from others of its kind. Two configs in a repository both have an item 1."""
    return "-".join(filter(None, (slug(item_id), slug(workdir), slug(title) or untitled)))


def branch_name(outcome: Outcome, item_id: str, title: str, attempt: int, workdir: str = "") -> str:
    label = branch_label(item_id, title, workdir)
    return f"dispatch/{label}" if isinstance(outcome, Done) else f"wip/{label}-{attempt}"


def candidate_branch_name(item_id: str, title: str, candidate: str, attempt: int, workdir: str = "") -> str:
    """Return the branch for the work of a candidate that was not chosen."""
    return f"wip/{branch_label(item_id, title, workdir)}-{slug(candidate) or 'candidate'}-{attempt}"


def draft_branch_name(item_id: str, title: str, attempt: int, workdir: str = "") -> str:
    """Return the branch for the files of a clarify run that ended with no proposal."""
    return f"wip/{branch_label(item_id, title, workdir)}-clarify-{attempt}"


def is_named_like_a_result(name: str) -> bool:
    """Return whether the name is of the kind that a run's or a mission's branch gets."""
    return re.fullmatch(r"dispatch/[a-z0-9-]+|wip/[a-z0-9-]+-\d+|mission/m\d+-[a-z0-9-]+", name) is not None


@dataclass(frozen=True)
class Escalation:
    """A run's place among lanes that hand failed work on to each other."""

    climbed: bool = False  # a failure on another lane sent the item here
    above: str | None = None  # the lane that takes over after a failure
    takes_unclaimed: bool = False  # whether it also takes over work that is green but was never claimed

    def next_lane(self, lane: str, outcome: Outcome, green: bool | None) -> str | None:
        """Return the lane that the item's next run must use, or None if this outcome does not decide it."""
        match outcome:
            case Failed(FailureMode.FINISH_DISCIPLINE) if green is not False and not self.takes_unclaimed:
                return None  # the work is probably finished, and a review costs no tokens
            case Failed(final=False):
                return self.above
            case Infra() | Canceled() if self.climbed:
                return lane
        return None


def is_out_of_tries(causes: Sequence[Cause | None]) -> bool:
    """Return whether an item's last runs have crashed so often that a person has to look."""
    in_a_row = len(list(takewhile(lambda cause: cause is Cause.UNEXPLAINED, reversed(causes))))
    # The remainder gives an item that a person sent back a full set of tries again.
    return in_a_row > 0 and in_a_row % MAX_UNEXPLAINED == 0


def next_status(outcome: Outcome, next_lane: str | None, earlier_causes: Sequence[Cause | None]) -> Status:
    """Return the item's status after a run. `earlier_causes` has an entry per earlier run, oldest first."""
    match outcome:
        case Done():
            return Status.REVIEW
        case Failed() if next_lane:
            return Status.READY
        case Blocked() | Failed() | Infra(cause=Cause.BASE):
            return Status.WAITING
        case Infra(cause=cause) if is_out_of_tries([*earlier_causes, cause]):
            return Status.WAITING
        case _:
            return Status.READY


def backoff_seconds(strikes: int) -> float:
    """Return how long to wait after `strikes` failures in a row. It doubles from a minute up to an hour."""
    return float(min(60 * 2 ** (strikes - 1), 3600))
