"""A result: the facts about an item's work, and the judgement of them. This is data only."""

from dataclasses import dataclass
from enum import StrEnum

from dispatcher.domain.decision import Refusal
from dispatcher.domain.diff import FileStat
from dispatcher.domain.evidence import Evidence
from dispatcher.domain.finding import Finding, FindingKind, without
from dispatcher.domain.mission import Mission
from dispatcher.domain.test_changes import TestChanges
from dispatcher.domain.text import counted
from dispatcher.domain.unchecked import UncheckedLines
from dispatcher.domain.weighing import Weighing
from dispatcher.repository.base_history import Presence
from dispatcher.results.subject import Subject


@dataclass(frozen=True)
class Work:
    """What git says of the commit that would land."""

    commit: str  # the branch's tip as it is now
    fork: str  # the commit of the base that it branches from
    files: tuple[FileStat, ...]
    presence: Presence = Presence.ABSENT  # whether the base has its change
    was_changed: bool = False  # it is not the commit that the run ended on
    is_as_built: bool = True  # False if it has changed so that `fork` had to be looked for anew
    is_branch_gone: bool = False


@dataclass(frozen=True)
class GreenTree:
    """An earlier tree of the run, which `accept --last-green` would take in place of the branch's tip."""

    commit: str
    files: tuple[FileStat, ...]
    warnings: tuple[Finding, ...]


@dataclass(frozen=True)
class Standing:
    """How the work stands now: with its base, with its checks, and with what was decided before."""

    in_base_since: str | None = None  # the commit at which the base gained its whole change
    base_conflicts: tuple[str, ...] = ()  # the files in which it conflicts with the base
    base_was_rewritten: bool = False  # it is built on commits that have been taken off the base
    stale_reason: str | None = None  # what has become of work that it builds on
    refusal: Refusal | None = None  # by `accept`, of this very commit
    diff_warnings: tuple[Finding, ...] = ()  # about its commit, if no run has ended on that
    awaits_cross_check: bool = False
    is_still_running: bool = False  # its run has ended, and is being cross-checked
    tests_were_amended: bool = False  # since its run began
    green_tree: GreenTree | None = None
    earlier_branches: tuple[str, ...] = ()  # if it has no work


@dataclass(frozen=True)
class Relations:
    """What a result has to do with the others that wait for a decision."""

    depends_on: tuple[str, ...] = ()  # the items that it builds on
    dependents: tuple[str, ...] = ()  # the items that build on it
    conflicting_items: tuple[str, ...] = ()
    part_of: Mission | None = None
    lands_with_mission: bool = False  # that has not ended, or has verified it together with other parts


class Group(StrEnum):
    """The sections of the inbox, by the decision that a result needs, easiest first."""

    VERIFIED = "verified"
    UNCLAIMED = "unclaimed"
    CHANGED = "changed"
    PROPOSAL = "proposal"
    ANSWERED = "answered"
    QUESTION = "question"
    BASE_FAILING = "base_failing"
    FAILED = "failed"
    EMPTY = "empty"

    @property
    def heading(self) -> str:
        return {
            "verified": "Verified",
            "unclaimed": "Green but unclaimed",
            "changed": "Changed since it was checked",
            "proposal": "Proposals to approve",
            "answered": "Answered, with no change needed",
            "question": "A question to answer",
            "base_failing": "Waiting for the base to be green",
            "failed": "Failed with work",
            "empty": "Nothing to keep",
        }[self]


@dataclass(frozen=True)
class Judgement:
    """What the facts amount to. `judgement.py` has the rules."""

    group: Group
    reason: str | None  # the question, the answer or the failure. None if it is done, and has changed a file
    is_green: bool | None  # what the verifier said of the present commit. None if it has not seen that
    gate: str  # its verdicts on the base and on that commit, in words such as "red to green"
    weighing: Weighing
    concerns: tuple[Finding, ...]  # those of the warnings that are about the work itself
    warnings: tuple[Finding, ...]  # reasons to read the work before accepting it
    notes: tuple[Finding, ...]  # facts that help the reviewer, and that cast no doubt on the work

    @property
    def warnings_beside_merging(self) -> list[Finding]:
        """The warnings that `accept --resolve` cannot put right."""
        return without(self.warnings, FindingKind.BASE_CONFLICT, FindingKind.REFUSED)


@dataclass(frozen=True, kw_only=True)
class Result(Subject):
    work: Work | None  # None if the run changed nothing, or its commit has been pruned
    standing: Standing
    relations: Relations
    judgement: Judgement
    unchecked: UncheckedLines | None = None  # of `commit`, once they have been worked out

    @property
    def commit(self) -> str | None:
        return self.work.commit if self.work else None

    @property
    def files(self) -> tuple[FileStat, ...]:
        return self.work.files if self.work else ()

    @property
    def added(self) -> int:
        return sum(file.added for file in self.files)

    @property
    def removed(self) -> int:
        return sum(file.removed for file in self.files)

    @property
    def size(self) -> str:
        return f"{counted(len(self.files), 'file')} +{self.added} -{self.removed}" if self.work else "-"

    @property
    def branch_was_changed(self) -> bool:
        return self.work is not None and self.work.was_changed

    @property
    def tests(self) -> TestChanges | None:
        """What the present commit does to each test, if the gate has given outcomes for it."""
        return self.record.tests if self.work and not self.work.was_changed else None

    @property
    def tests_by_name(self) -> dict[str, tuple[str, ...]]:
        """The tests that are worth naming, by a label."""
        tests = self.tests or TestChanges()
        lists = {
            "Fails": tests.broken,
            "No longer runs": tests.missing,
            "Flaky": tests.flaky,
            "Fixes": tests.fixed,
            "Adds": tests.added,
            "Failed on the base too": tests.already_failing,
        }
        return {label: names for label, names in lists.items() if names}

    @property
    def checks_text(self) -> str:
        """Words for its row, such as "3 of 41 lines unchecked; fixes test_x; 412 still pass"."""
        return "; ".join(str(each) for each in (self.unchecked, self.tests) if each)

    @property
    def can_check_hunks(self) -> bool:
        """Whether its unchecked lines are still to be worked out, and `verify --hunks` could do that."""
        is_runs_own = self.work and not (
            self.branch_was_changed or self.merged or self.record.plan.is_clarifying or self.record.preferred
        )
        return bool(is_runs_own and self.record.gates_green_at_exit and not self.unchecked)

    @property
    def held_back_text(self) -> str | None:
        """A sentence that names the held-back tests, and says how they fared on the present commit."""
        tests, run = self.record.plan.tests, self.record.progress.held_back
        if not (tests and tests.held_back):
            return None
        if run and not self.branch_was_changed:
            outcome = "passed, and are now in the diff" if run.passed else "failed"
        else:
            outcome = "have not been run on this commit"
        return f"The held-back tests {outcome}: {', '.join(tests.held_back)}."

    @property
    def held_back_failure(self) -> str | None:
        """The output of the held-back tests, if they failed on the present commit."""
        run = self.record.progress.held_back
        return run.output or "(no output)" if run and not (run.passed or self.branch_was_changed) else None

    @property
    def group(self) -> Group:
        return self.judgement.group

    @property
    def evidence(self) -> Evidence | None:
        return self.judgement.weighing.evidence

    @property
    def evidence_text(self) -> str | None:
        return self.judgement.weighing.text

    @property
    def warnings(self) -> tuple[Finding, ...]:
        return self.judgement.warnings

    @property
    def notes(self) -> tuple[Finding, ...]:
        return self.judgement.notes
