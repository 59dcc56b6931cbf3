"""A run's plan: all that is fixed before its engine starts.

The ledger stores `RunPlan` as JSON, so its fields, and those of its parts, keep their names. A renamed
field that has a default would be read back as that default, with no error.
"""

from dataclasses import dataclass
from typing import Literal

from dispatcher.domain.budget import Share
from dispatcher.domain.commit_subject import subject_from_title
from dispatcher.domain.evidence import (
    AcceptanceTests,
    Candidate,
    Criterion,
)
from dispatcher.domain.feedback import Feedback, FeedbackKind
from dispatcher.domain.lesson import GivenLesson
from dispatcher.domain.outcome import (
    Escalation,
)
from dispatcher.domain.proposal import PROPOSAL_FILE, SETUP_FILE
from dispatcher.domain.run import Run, RunKind

Sandboxing = Literal["bubblewrap", "off"]


@dataclass(frozen=True)
class Wording:
    """What an engine gives with a claim of done, besides its summary."""

    subject: str = ""  # of the commit
    answers: tuple[tuple[str, str], ...] = ()  # to the pull request template, each after its heading

    def over(self, earlier: "Wording") -> "Wording":
        """Return this wording, with whatever it lacks taken from the earlier one."""
        return Wording(self.subject or earlier.subject, self.answers or earlier.answers)


@dataclass(frozen=True)
class Dependency:
    """Another item's result, which a run or a mission is built on."""

    item_id: str
    run_id: str
    commit: str


@dataclass(frozen=True)
class Person:
    name: str
    email: str

    def __str__(self) -> str:
        return f"{self.name} <{self.email}>"


@dataclass(frozen=True)
class Revision:
    """The `dispatch/` branch that a run adds to."""

    branch: str
    tip: str  # as it was when the run began
    parents: tuple[str, ...]  # of the run's commit. There are two if it has to resolve a merge with the base


@dataclass(frozen=True)
class RunPlan:
    """What was decided before the run began."""

    run_id: str
    item_id: str
    title: str
    attempt: int
    project: str
    lane: str
    base_branch: str
    base: str
    criterion: Criterion
    ladder: Escalation = Escalation()  # which lane takes over if this run fails
    repo: str = ""  # kept because it may come from a tracker, which may be down at delivery
    commit_type: str | None = None
    sandbox: Sandboxing = "off"
    files: tuple[str, ...] = ()  # the item's stated scope
    scope_out: tuple[str, ...] = ()
    foundations: tuple[Dependency, ...] = ()  # results that are in `base`, but not yet in the base branch
    stacked_on: str | None = None  # with `foundations`, the last commit of the base branch that `base` has
    mission: str | None = None
    terms: tuple[str, ...] = ()  # digests of that mission's constraints
    is_remote: bool = False  # its attempt is made by a host of the fleet
    author: Person | None = None  # the maintainer, if their git knows who they are
    start: str | None = None  # a commit of the tree that the run began with, if that is not the base's
    revision: Revision | None = None
    summaries: tuple[str, ...] = ()  # of the earlier Dones whose work it goes on from
    feedback: tuple[Feedback, ...] = ()
    base_gains: tuple[str, ...] = ()  # a line for each commit that the base has gained since the earlier work
    joins_blockers: bool = False  # its blockers conflict with each other, so they can land only with it
    is_follow_up: bool = False  # an event on its pull request started it, and not a person's command
    kind: RunKind = RunKind.WORK
    tests: AcceptanceTests | None = None  # laid on `base`
    may_auto_approve: bool = False  # a clarify run under `clarify = "auto"`
    lessons: tuple[GivenLesson, ...] = ()
    shares: tuple[Share, ...] = ()  # in a fleet, what is reserved for it of each cap that it shares
    caps_dollars: bool = False  # so its tokens need a price, even under a cap that it only counts towards
    continues: str | None = None  # the earlier work that `start` is made from, with a person's commits to it
    known_flaky: tuple[str, ...] = ()  # tests of the project
    gate_is_task: bool = False  # as in an evaluation, so the base's failures are the engine's to mend
    commit_pattern: str | None = None
    pull_request_template: str = ""  # as the base branch has it
    wording: Wording = Wording()  # of the earlier work that it goes on from
    notes: tuple[str, ...] = ()  # what people have told the item's engines, which no commit may quote
    may_capture: bool = False
    already_captured: tuple[str, ...] = ()  # the titles of the project's latest captures
    candidates: tuple[str, ...] = ()  # the lanes that each make an attempt, in place of `lane`
    stops_at_proven: bool = False  # the first candidate that is proven stops the others
    part_of: str | None = None  # in a candidate's own plan, the id of the whole run
    candidate_name: str | None = None  # likewise, its name

    @property
    def new_run(self) -> Run:
        """The state machine of the run, at its start."""
        return Run(id=self.run_id, base=self.base, criterion=self.criterion.digest)

    @property
    def title_as_subject(self) -> str:
        return subject_from_title(self.title, self.commit_type)

    @property
    def failed_checks(self) -> list[str]:
        """The names of those that it is to repair."""
        return [each.source for each in self.feedback if each.kind is FeedbackKind.FAILED_CHECK]

    @property
    def has_reviewers_comments(self) -> bool:
        """Whether it is given comments from its pull request. Those from `retry` have no `source`."""
        return any(each.kind is FeedbackKind.COMMENT and each.source for each in self.feedback)

    @property
    def joined_paths(self) -> list[str]:
        """The files in which its blockers conflict, so that its own work there holds some of theirs."""
        blockers = {dependency.commit for dependency in self.foundations}
        return [conflict.path for conflict in self.criterion.conflicts if conflict.theirs.commit in blockers]

    @property
    def is_clarifying(self) -> bool:
        return self.kind is RunKind.CLARIFY

    @property
    def finds_setup(self) -> bool:
        """Whether it is a clarify run that proposes the project's `setup` and gate."""
        return self.criterion.finds_setup

    @property
    def activity(self) -> str:
        """What a clarify run does, in words for a person."""
        return "finding the setup" if self.finds_setup else "clarifying"

    @property
    def proposal_file(self) -> str:
        """The file that a clarify run writes."""
        return SETUP_FILE if self.finds_setup else PROPOSAL_FILE

    @property
    def approved_gate(self) -> str | None:
        """The gate that runs the approved tests, unless a person has removed it."""
        return self.criterion.gates[-1] if self.tests and self.criterion.gates[1:] else None

    @property
    def untouched(self) -> str:
        """The commit that the engine's own work is measured from: the base, with any approved tests."""
        return self.tests.commit if self.tests and self.tests.base == self.base else self.base

    @property
    def base_candidate(self) -> Candidate:
        """The base, to be checked first: by the project's gate alone if there is a proposal or tests."""
        if (self.is_clarifying or self.tests) and not self.finds_setup:
            return self._one_gate(self.base, self.criterion.gates[0])
        return self.candidate(self.base)

    @property
    def acceptance_candidate(self) -> Candidate | None:
        """The base with the approved tests, to be checked by the approved gate alone."""
        return self._one_gate(self.untouched, self.approved_gate) if self.approved_gate else None

    @property
    def parents(self) -> tuple[str, ...]:
        """The parents of the commit that the run delivers."""
        return self.revision.parents if self.revision else (self.base,)

    def candidate(self, commit: str) -> Candidate:
        return Candidate(self.base, commit, self.criterion, self.base_branch)

    def _one_gate(self, commit: str, gate: str) -> Candidate:
        return Candidate(commit, commit, self.criterion.of_gate(gate), self.base_branch)
