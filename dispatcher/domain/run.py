"""A run's states, and the only moves between them."""

from dataclasses import dataclass, replace
from enum import StrEnum

from dispatcher.domain.evidence import Claim
from dispatcher.domain.outcome import Disposition, Done, Outcome


class State(StrEnum):
    RUNNING = "RUNNING"
    VERIFYING = "VERIFYING"
    SUCCEEDED = "SUCCEEDED"
    BLOCKED = "BLOCKED"
    FAILED = "FAILED"
    CANCELED = "CANCELED"


_MOVES = {
    State.RUNNING: {State.RUNNING, State.VERIFYING, State.BLOCKED, State.FAILED, State.CANCELED},
    State.VERIFYING: {State.RUNNING, State.SUCCEEDED, State.FAILED, State.CANCELED},
}
_FINAL_STATE = {
    Disposition.DONE: State.SUCCEEDED,
    Disposition.BLOCKED: State.BLOCKED,
    Disposition.FAILED: State.FAILED,
    Disposition.INFRA: State.FAILED,
    Disposition.CANCELED: State.CANCELED,
}


class TransitionError(Exception):
    pass


class Stale(TransitionError):
    """Someone else has written the run since it was read."""


class Illegal(TransitionError):
    """The move does not exist, or its evidence is missing."""


class Terminal(TransitionError):
    """The run has ended. A retry is a new run."""


@dataclass(frozen=True)
class Run:
    """Each move returns the run at its next revision, for the ledger to compare and swap."""

    id: str
    base: str
    criterion: str
    state: State = State.RUNNING
    revision: int = 0
    claim: Claim | None = None
    candidate: str | None = None

    def running(self) -> "Run":
        """Carry on: after an iteration, or after a refusal, which voids the claim."""
        return replace(self._to(State.RUNNING), claim=None, candidate=None)

    def verifying(self, claim: Claim, candidate: str) -> "Run":
        run = self._to(State.VERIFYING)
        if claim.disposition != "done":
            raise Illegal(f"run {self.id}: only a claim of done is verified")
        return replace(run, claim=claim, candidate=candidate)

    def ended(self, outcome: Outcome, now: float) -> "Run":
        run = self._to(_FINAL_STATE[outcome.disposition])
        if isinstance(outcome, Done):
            receipt = outcome.receipt
            proved = outcome.claim, receipt.commit, receipt.base, receipt.criterion
            if proved != (self.claim, self.candidate, self.base, self.criterion):
                raise Illegal(f"run {self.id}: the evidence is for another claim, commit or criterion")
            if not receipt.is_fresh(now):
                raise Illegal(f"run {self.id}: the receipt is too old, or from the future")
        return run

    def _to(self, state: State) -> "Run":
        if self.state not in _MOVES:
            raise Terminal(f"run {self.id} has already ended as {self.state}")
        if state not in _MOVES[self.state]:
            raise Illegal(f"run {self.id} cannot go from {self.state} to {state}")
        return replace(self, state=state, revision=self.revision + 1)
