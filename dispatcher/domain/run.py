"""A run's states, and the only moves between them."""

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import ClassVar

from dispatcher.domain.evidence import Claim
from dispatcher.domain.outcome import Disposition, Done, Outcome
from dispatcher.domain.state_machine import IllegalTransition, StateMachine


class RunKind(StrEnum):
    WORK = "work"
    CLARIFY = "clarify"  # it writes a proposal and tests for the item, and does not do the work


class RunState(StrEnum):
    RUNNING = "RUNNING"
    VERIFYING = "VERIFYING"
    SUCCEEDED = "SUCCEEDED"
    BLOCKED = "BLOCKED"
    FAILED = "FAILED"
    CANCELED = "CANCELED"


_FINAL_STATE = {
    Disposition.DONE: RunState.SUCCEEDED,
    Disposition.BLOCKED: RunState.BLOCKED,
    Disposition.FAILED: RunState.FAILED,
    Disposition.INFRA: RunState.FAILED,
    Disposition.CANCELED: RunState.CANCELED,
}


@dataclass(frozen=True, kw_only=True)
class Run(StateMachine[RunState]):
    noun: ClassVar = "run"
    moves: ClassVar = {
        RunState.RUNNING: {
            RunState.RUNNING,
            RunState.VERIFYING,
            RunState.BLOCKED,
            RunState.FAILED,
            RunState.CANCELED,
        },
        RunState.VERIFYING: {RunState.RUNNING, RunState.SUCCEEDED, RunState.FAILED, RunState.CANCELED},
    }

    base: str
    criterion: str
    state: RunState = RunState.RUNNING
    claim: Claim | None = None
    candidate: str | None = None

    def progressed(self) -> "Run":
        """Return the run at its next revision. Progress is not written while a claim is being verified."""
        if self.state is RunState.VERIFYING:
            raise IllegalTransition(f"run {self.id}: its claim has to be accepted or voided first")
        return self.to(RunState.RUNNING)

    def claim_voided(self) -> "Run":
        """Return the run to RUNNING, because its claim was refused or could not be verified."""
        return replace(self.to(RunState.RUNNING), claim=None, candidate=None)

    def verifying(self, claim: Claim, candidate: str) -> "Run":
        """Return the run in VERIFYING, with a claim of done on the commit `candidate`."""
        run = self.to(RunState.VERIFYING)
        if claim.disposition != "done":
            raise IllegalTransition(f"run {self.id}: only a claim of done is verified")
        return replace(run, claim=claim, candidate=candidate)

    def ended(self, outcome: Outcome, now: float) -> "Run":
        """Return the run in its final state. `Done` needs a fresh receipt for the claim being verified."""
        run = self.to(_FINAL_STATE[outcome.disposition])
        if isinstance(outcome, Done):
            receipt = outcome.receipt
            proved = outcome.claim, receipt.commit, receipt.base, receipt.criterion
            if proved != (self.claim, self.candidate, self.base, self.criterion):
                raise IllegalTransition(
                    f"run {self.id}: the evidence is for another claim, commit or criterion"
                )
            if not receipt.is_fresh(now):
                raise IllegalTransition(f"run {self.id}: the receipt is too old, or from the future")
        return run
