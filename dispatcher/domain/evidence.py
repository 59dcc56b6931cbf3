"""An engine claims, a criterion says what would prove it, and a receipt records the proof."""

import hashlib
import json
from collections.abc import Collection, Iterable
from dataclasses import astuple, dataclass, replace
from enum import Enum, StrEnum, auto
from functools import cached_property

from dispatcher.domain.constraints import Domains
from dispatcher.domain.test_report import TestReport
from engines.contract import ClaimKind

# The ledger's triggers hold the same two numbers.
RECEIPT_LIFETIME_SECONDS = 24 * 60 * 60
CLOCK_SKEW_SECONDS = 5 * 60

_CARRIED_SECONDS = 15 * 60  # for how long a pass on a tree can stand for a claim of it


def digest(value: object) -> str:
    """Return the SHA-256 of a JSON value, in hex."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


@dataclass(frozen=True)
class Claim:
    disposition: ClaimKind
    summary: str


@dataclass(frozen=True)
class PinnedFile:
    path: str
    mode: str
    blob: str


@dataclass(frozen=True)
class Side:
    """One side of a merge."""

    commit: str
    label: str  # for its markers, such as "main"


@dataclass(frozen=True)
class Conflict:
    """A file that a run starts with conflict markers in."""

    path: str
    ours: Side  # the upper one
    theirs: Side
    lookalikes: int  # lines of the file's own that look like markers, such as a heading's underline


@dataclass(frozen=True)
class AcceptanceTests:
    """The tests of an approved proposal, as one commit on a base. With no files, that is the base itself."""

    base: str
    commit: str
    paths: tuple[str, ...]
    approved_by: str | None  # a login name. None if no person has seen them
    origin: str | None = None  # in a run's plan, the approved commit that these were laid from
    unpinned: tuple[str, ...] = ()  # files that conflict with `base`, and that `commit` therefore lacks
    held_back: tuple[str, ...] = ()  # the paths of further tests, which `commit` lacks and no engine sees
    is_refactor: bool = False  # they pin what the code does today, and so pass before the work too


class CriterionKind(Enum):
    """What a commit has to show. `verifier/checks/` has a check for each."""

    GATE_PASSES = auto()
    PROPOSAL_FAILS = auto()  # it has a sound proposal, whose gate fails on the base
    SETUP_WORKS = auto()  # it proposes a `setup` and a gate, which pass the trial on the base
    TESTS_REPEATED = auto()  # some tests pass each time that they are run


@dataclass(frozen=True)
class Repeats:
    tests: tuple[str, ...]
    times: int
    until_pass: bool = False  # then one pass decides. Otherwise one failure does


@dataclass(frozen=True)
class Criterion:
    """What done means for one run, fixed before its engine starts."""

    setup: str | None
    gates: tuple[str, ...]  # the project's, then the item's own
    timeout_seconds: float
    pins: tuple[str, ...]  # patterns of the paths that must not change
    pinned: tuple[PinnedFile, ...]  # the base's files that match them
    keeps_files: bool = False  # no tracked file may be deleted
    conflicts: tuple[Conflict, ...] = ()  # each has to be resolved
    proposal_tests: tuple[str, ...] | None = None  # in a clarify run, the patterns of test files
    domains: Domains = ()  # they limit what every command reaches, and so may decide what the gate says
    repeats: Repeats | None = None  # then only these tests are judged, and a pass is no evidence of Done
    workdir: str = ""  # the folder in which `setup` and the gates start
    finds_setup: bool = False  # then it has no `setup` and no gate, since the commit is to propose them

    @property
    def kind(self) -> CriterionKind:
        """It follows from the fields, so the digest covers it, and it cannot disagree with a stored one."""
        if self.repeats:
            return CriterionKind.TESTS_REPEATED
        if self.finds_setup:
            return CriterionKind.SETUP_WORKS
        return CriterionKind.GATE_PASSES if self.proposal_tests is None else CriterionKind.PROPOSAL_FAILS

    @cached_property
    def digest(self) -> str:
        """Unset fields after the first five do not count at the end, so the digests in older ledgers hold."""
        fields = list(astuple(self))
        unset = astuple(Criterion(None, (), 0, (), ()))
        while len(fields) > 5 and fields[-1] == unset[len(fields) - 1]:
            fields.pop()
        return digest(fields)

    def of_gate(self, *gates: str) -> "Criterion":
        """Return a criterion that asks only whether these gates pass, after the same setup."""
        return Criterion(
            self.setup, gates, self.timeout_seconds, (), (), domains=self.domains, workdir=self.workdir
        )


def all_of(commands: Iterable[str | None]) -> str | None:
    """Join commands into one shell command that passes only if each does. Return None if there are none."""
    unique = list(dict.fromkeys(filter(None, commands)))
    return " && ".join(f"(\n{command}\n)" if len(unique) > 1 else command for command in unique) or None


@dataclass(frozen=True)
class Candidate:
    """A commit to verify. When it is the base itself, the gate is the only check."""

    base: str
    commit: str
    criterion: Criterion
    base_branch: str | None = None  # the name that the gate finds `base` under; by default the project's


class Verdict(StrEnum):
    PASSED = "passed"
    CHECK_FAILED = "check_failed"  # the gate failed or timed out
    CHECK_ERROR = "check_error"  # whatever the gate says would prove nothing


@dataclass(frozen=True)
class Receipt:
    """The verifier's record of one candidate."""

    criterion: str  # its digest
    base: str
    commit: str
    tree: str
    verdict: Verdict
    reason: str
    exit_code: int | None  # None when the gate timed out or was not run. 0 for a proposal that is sound
    duration_seconds: float
    output: str
    output_digest: str
    issued_at: float
    by_products: tuple[str, ...] = ()  # files that the gate made; a folder with very many ends in /
    environment: str | None = None  # the digest of what `setup` depends on, if the project says what that is
    # The ledger keeps these two only for as long as the receipt may be reused.
    tests: TestReport | None = None  # None if the gate gave no outcomes
    flaky: tuple[str, ...] = ()  # tests that passed here, and failed in the run just before
    # These two are not stored.
    has_objection: bool = False  # the project's gate rejects a proposal's tests
    holds_for_tree: bool = False  # no command looked up the commit, so any with these files would do as well

    @property
    def passed(self) -> bool:
        return self.verdict is Verdict.PASSED and self.exit_code == 0

    @property
    def failed_tests(self) -> frozenset[str]:
        return self.tests.failed if self.tests else frozenset()

    @property
    def passed_tests(self) -> frozenset[str]:
        return self.tests.passed if self.tests else frozenset()

    def for_commit(self, commit: str, now: float) -> "Receipt | None":
        """Return this pass as a receipt for another commit of the same tree, if it is sure to hold there."""
        holds = self.passed and self.holds_for_tree and now - self.issued_at <= _CARRIED_SECONDS
        return replace(self, commit=commit) if holds else None

    def is_fresh(self, now: float) -> bool:
        """Return whether the receipt has not expired, and is not dated in the future."""
        return -CLOCK_SKEW_SECONDS <= now - self.issued_at <= RECEIPT_LIFETIME_SECONDS


@dataclass(frozen=True)
class GateFailure:
    """How a gate failed, as far as is needed to tell whether it fails in the same way again."""

    exit_code: int
    tests: tuple[str, ...]

    @classmethod
    def of(cls, receipt: Receipt) -> "GateFailure | None":
        """Return None for a pass, and for a timeout, which is no failure of a test."""
        return cls(receipt.exit_code, tuple(sorted(receipt.failed_tests))) if receipt.exit_code else None

    def is_repeated_by(self, again: Receipt, flaky: Collection[str]) -> bool:
        """Return whether the exit code is the same, and a test that is not flaky has failed both times."""
        both = again.failed_tests.intersection(self.tests).difference(flaky)
        return again.exit_code == self.exit_code and bool(both or not (self.tests or again.failed_tests))


@dataclass(frozen=True)
class CrossCheck:
    """What the gate said on the trees that a green result is compared with.

    A field is None where the gate was not run, or could show nothing.
    """

    # The work's tests on the base's code, and the base's checks on the work's code.
    new_tests_fail_on_base: bool | None = None
    base_tests_pass: bool | None = None
    acceptance_tests_pass: bool | None = None  # the same for the approved gate alone, if the whole one fails
    changes_checks: bool = True  # if not, there was no need to run those
    failing_base_tests: tuple[str, ...] = ()
    were_to_change: bool = False  # the approved proposal lists each check that the work has edited

    # A red base, once more.
    base_fails_again: bool | None = None  # in the same way
    base_passed_again: bool = False
    flaky: tuple[str, ...] = ()  # tests that passed this time
    fixed_by: tuple[str, ...] | None = None  # the changed files that are known to be under test
    doubtful: tuple[str, ...] = ()  # files that may be checks, if no known check was edited

    intermittent: tuple[str, ...] | None = (
        None  # tests that fail now and then on the work, and not on the base
    )
    notices_breakage: bool | None = None  # approved tests that passed on the base fail on broken code


NOTHING_COMPARED = CrossCheck(changes_checks=False)


class Evidence(StrEnum):
    """How much a green gate shows. The members are listed strongest first."""

    PROVEN = "proven"
    PRESERVED = "preserved"
    TESTED = "tested"
    UNPROVEN = "unproven"

    @property
    def meaning(self) -> str:
        return {
            "proven": "a check that the engine did not write failed before its work, and passes now",
            "preserved": "approved tests pin the changed code's behaviour, and pass before and after",
            "tested": "new tests fail without the change and pass with it, but the engine wrote them itself",
            "unproven": "the gate passes, but nothing shows that the change was needed or works",
        }[self]

    def is_at_least(self, other: "Evidence") -> bool:
        return list(Evidence).index(self) <= list(Evidence).index(other)
