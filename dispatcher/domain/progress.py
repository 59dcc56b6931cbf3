"""A run's progress, and the report with which its attempt ends.

The ledger stores `RunProgress` as JSON, so its fields, and those of its parts, keep their names. A renamed
field that has a default would be read back as that default, with no error.
"""

from dataclasses import dataclass, replace

from dispatcher.domain.budget import Spend
from dispatcher.domain.evidence import (
    GateFailure,
    Receipt,
    Verdict,
)
from dispatcher.domain.finding import Finding
from dispatcher.domain.outcome import (
    Canceled,
    Outcome,
)
from dispatcher.domain.plan import Sandboxing, Wording
from dispatcher.domain.test_changes import TestChanges
from engines.contract import Usage


@dataclass(frozen=True)
class CommandCounts:
    """How many commands an engine's guard has seen, refused and let through."""

    proposed: int = 0
    refused: int = 0
    executed: int = 0

    def with_command(self, *, refused: bool) -> "CommandCounts":
        """Return the counts with one more command."""
        return CommandCounts(self.proposed + 1, self.refused + refused, self.executed + (not refused))


@dataclass(frozen=True)
class Critique:
    """What the critic lane found in the work."""

    lane: str
    findings: str | None  # None if it was not completed
    tree: str | None = None  # the one that it read

    @property
    def found_something(self) -> bool:
        return self.findings is not None and self.findings.strip(' .*`"').lower() != "no findings"


@dataclass(frozen=True)
class ClaimCounts:
    """Claims of done, and what the verifier made of them."""

    proposed: int = 0
    accepted: int = 0
    check_failed: int = 0
    check_error: int = 0

    @property
    def refused(self) -> int:
        return self.check_failed + self.check_error

    def with_proposal(self) -> "ClaimCounts":
        return replace(self, proposed=self.proposed + 1)

    def with_refusal(self) -> "ClaimCounts":
        """Return the counts with one more claim, which was refused before it reached the verifier."""
        return replace(self, proposed=self.proposed + 1, check_failed=self.check_failed + 1)

    def with_verdict(self, receipt: Receipt) -> "ClaimCounts":
        if receipt.passed:
            return replace(self, accepted=self.accepted + 1)
        if receipt.verdict is Verdict.CHECK_ERROR:
            return replace(self, check_error=self.check_error + 1)
        return replace(self, check_failed=self.check_failed + 1)


@dataclass(frozen=True)
class HeldBackRun:
    """How the tests that the engine never saw fared on its work. No engine is ever told."""

    passed: bool  # and so they are in the delivered commit
    output: str = ""  # of their failure


@dataclass(frozen=True)
class Choice:
    """Which of a run's candidates is its result."""

    name: str
    reason: str
    instead_of: str | None = None  # the worker's own choice, if a person has asked for another


@dataclass(frozen=True)
class RunProgress:
    """A run so far. It is stored after every iteration, so a crash loses none of it."""

    spend: Spend = Spend()
    claims: ClaimCounts = ClaimCounts()
    nudges: int = 0
    nudge_statuses: tuple[str, ...] = ()  # the engine's answers to the nudges
    checkpoint: str | None = None  # the present tree; None while it is the base's
    last_green: str | None = None  # the latest checkpoint on which the gate passed
    open_claim: str | None = None  # the summary of a claim of done on this tree, until it is judged
    claimed_task: str | None = None  # a digest of the task that a claim which awaits its base was for
    is_answer: bool = False  # it ended with `finish answered`
    base_green: bool | None = None  # with the approved tests, if it has any
    acceptance_red: bool = False  # the approved gate was seen to fail on this base
    acceptance_green: bool = False  # it was seen to pass there
    base_failure: GateFailure | None = None  # of `RunPlan.base_candidate`
    acceptance_failure: GateFailure | None = None  # of `RunPlan.acceptance_candidate`
    warnings: tuple[Finding, ...] = ()
    notes: tuple[Finding, ...] = ()  # about the project or the lane, and so no reason to doubt this work
    ignored_files: str | None = None  # a commit with the files that the engine wrote in ignored paths
    base_moved_to: str | None = None  # the base branch's tip, if it moved during the run
    commands: CommandCounts = CommandCounts()
    review: Critique | None = None
    host: str | None = None  # in a fleet, the last machine to run it
    sandbox: Sandboxing | None = None  # the sandbox that applied on that machine
    refused_hosts: tuple[str, ...] = ()  # each as the entry that `network` lacks
    unpaid: Usage = Usage()  # the request at which a cap that it shares with other runs stopped it
    tests: TestChanges | None = None  # on the final tree. None if the gate gave no outcomes
    held_back: HeldBackRun | None = None
    wording: Wording = Wording()  # of the latest claim of done
    noticed: tuple[str, ...] = ()  # what the engine has captured. Each is sent when the run has ended
    choice: Choice | None = None

    @property
    def failures(self) -> list[GateFailure]:
        """How the gates failed before the work began."""
        return [each for each in (self.base_failure, self.acceptance_failure) if each]

    def with_warnings(self, *warnings: Finding) -> "RunProgress":
        return replace(self, warnings=(*self.warnings, *warnings))


@dataclass(frozen=True)
class AttemptReport:
    """What an attempt hands back."""

    outcome: Outcome
    progress: RunProgress
    exit_check: Receipt | None  # the verifier on the final tree; None if there was no time to ask

    @property
    def is_capped(self) -> bool:
        """Whether a cap that the run shares with others has stopped it."""
        return isinstance(self.outcome, Canceled) and self.outcome.by_cap

    @property
    def green(self) -> bool | None:
        return self.exit_check.passed if self.exit_check else None


@dataclass(frozen=True)
class Conclusion:
    """A report whose progress is final, with the commit that is to be on a branch."""

    report: AttemptReport
    commit: str | None  # None when the tree is the base's
    diffstat: str = ""
