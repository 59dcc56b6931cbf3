"""A run's states, and the only moves between them."""

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import ClassVar

from dispatcher.domain.evidence import Claim
from dispatcher.domain.machine import Illegal, Machine
from dispatcher.domain.outcome import Disposition, Done, Outcome


class State(StrEnum):
    RUNNING = "RUNNING"
    VERIFYING = "VERIFYING"
    SUCCEEDED = "SUCCEEDED"
    BLOCKED = "BLOCKED"
    FAILED = "FAILED"
    CANCELED = "CANCELED"


_FINAL_STATE = {
    Disposition.DONE: State.SUCCEEDED,
    Disposition.BLOCKED: State.BLOCKED,
    Disposition.FAILED: State.FAILED,
    Disposition.INFRA: State.FAILED,
    Disposition.CANCELED: State.CANCELED,
}


@dataclass(frozen=True, kw_only=True)
class Run(Machine[State]):
    noun: ClassVar = "run"
    moves: ClassVar = {
        State.RUNNING: {State.RUNNING, State.VERIFYING, State.BLOCKED, State.FAILED, State.CANCELED},
        State.VERIFYING: {State.RUNNING, State.SUCCEEDED, State.FAILED, State.CANCELED},
    }

    base: str
    criterion: str
    state: State = State.RUNNING
    claim: Claim | None = None
    candidate: str | None = None

    def running(self) -> "Run":
        """Carry on: after an iteration, or after a refusal, which voids the claim."""
        return replace(self.to(State.RUNNING), claim=None, candidate=None)

    def verifying(self, claim: Claim, candidate: str) -> "Run":
        run = self.to(State.VERIFYING)
        if claim.disposition != "done":
            raise Illegal(f"run {self.id}: only a claim of done is verified")
        return replace(run, claim=claim, candidate=candidate)

    def ended(self, outcome: Outcome, now: float) -> "Run":
        run = self.to(_FINAL_STATE[outcome.disposition])
        if isinstance(outcome, Done):
            receipt = outcome.receipt
            proved = outcome.claim, receipt.commit, receipt.base, receipt.criterion
            if proved != (self.claim, self.candidate, self.base, self.criterion):
                raise Illegal(f"run {self.id}: the evidence is for another claim, commit or criterion")
            if not receipt.is_fresh(now):
                raise Illegal(f"run {self.id}: the receipt is too old, or from the future")
        return run
