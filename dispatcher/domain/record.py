"""What is known about a run: its plan, its progress, its attempt's report and its stored record.

The ledger stores `RunPlan` and `RunProgress` as JSON, so their fields, and those of their parts, keep their
names. A renamed field that has a default would be read back as that default, with no error.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Literal

from dispatcher.domain.budget import Share, Spend
from dispatcher.domain.commit_subject import subject_from_title
from dispatcher.domain.effect import Capture, Effect, EffectStatus, OpenPullRequest, Push, Release
from dispatcher.domain.evidence import (
    NOTHING_COMPARED,
    AcceptanceTests,
    Candidate,
    Claim,
    Criterion,
    CrossCheck,
    Evidence,
    GateFailure,
    Receipt,
    Verdict,
)
from dispatcher.domain.feedback import Feedback, FeedbackKind
from dispatcher.domain.finding import Finding, FindingKind
from dispatcher.domain.item import Status
from dispatcher.domain.lesson import GivenLesson
from dispatcher.domain.noticed import Captured
from dispatcher.domain.outcome import (
    Blocked,
    Canceled,
    Cause,
    Disposition,
    Done,
    Escalation,
    Failed,
    FailureMode,
    Infra,
    Outcome,
)
from dispatcher.domain.proposal import PROPOSAL_FILE, SETUP_FILE
from dispatcher.domain.run import Run, RunKind, RunState
from dispatcher.domain.test_changes import TestChanges
from dispatcher.domain.weighing import Observations, weigh
from engines.contract import Usage

Sandboxing = Literal["bubblewrap", "off"]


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
class Wording:
    """What an engine gives with a claim of done, besides its summary."""

    subject: str = ""  # of the commit
    answers: tuple[tuple[str, str], ...] = ()  # to the pull request template, each after its heading

    def over(self, earlier: "Wording") -> "Wording":
        """Return this wording, with whatever it lacks taken from the earlier one."""
        return Wording(self.subject or earlier.subject, self.answers or earlier.answers)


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


@dataclass(frozen=True)
class RunEnding:
    """How a run ended, as the ledger stores it."""

    disposition: Disposition
    failure_mode: FailureMode | None
    cause: Cause | None
    summary: str
    commit: str | None  # what the branch holds; None when the tree is the base's
    diffstat: str
    exit_check: Receipt | None
    next_lane: str | None
    at: float


@dataclass(frozen=True)
class RunRecord:
    """Everything that the ledger holds about one run."""

    plan: RunPlan
    state: RunState
    started_at: float
    progress: RunProgress
    ending: RunEnding | None
    effects: tuple[Effect, ...]
    cross_check: CrossCheck | None = None
    candidates: tuple["RunRecord", ...] = ()

    @property
    def name(self) -> str:
        """A candidate's name, or else the run's lane."""
        return self.plan.candidate_name or self.plan.lane

    @property
    def chosen(self) -> "RunRecord | None":
        """The candidate whose result the run has."""
        return self.candidate_named(self.progress.choice.name) if self.progress.choice else None

    @property
    def preferred(self) -> str | None:
        """The name that `preferring` was given, if that is not the chosen candidate's."""
        choice = self.progress.choice
        return choice.name if choice and choice.instead_of else None

    @property
    def result(self) -> str:
        """One word for how the run ended, or for what it is doing."""
        if self.progress.is_answer:
            return "answered"
        if self.plan.is_clarifying and self.is_done:
            return "proposal"
        return (self.ending.failure_mode or self.ending.disposition) if self.ending else self.state.lower()

    def candidate_named(self, name: str) -> "RunRecord":
        return next(each for each in self.candidates if each.name == name)

    def preferring(self, name: str) -> "RunRecord":
        """Return the run as if this candidate had been chosen, but with that one's own branch."""
        other, chosen = self.candidate_named(name), self.chosen
        assert chosen
        if other is chosen:
            return self
        choice = Choice(name, f"The worker chose {chosen.name} instead.", instead_of=chosen.name)
        progress = replace(other.progress, spend=self.progress.spend, choice=choice)
        return replace(other, plan=self.plan, progress=progress, candidates=self.candidates)

    @property
    def report(self) -> AttemptReport:
        """The report of a run that has ended, without what only served to place a hold."""
        ending = self.ending
        assert ending
        outcome: Outcome = Canceled(ending.summary)
        if self.is_done and ending.exit_check:
            outcome = Done(Claim("done", ending.summary), ending.exit_check)
        elif ending.failure_mode:
            outcome = Failed(ending.failure_mode, ending.summary)
        elif ending.cause:
            outcome = Infra(ending.cause, ending.summary)
        elif ending.disposition is Disposition.BLOCKED:
            outcome = Blocked(ending.summary, self.progress.is_answer)
        return AttemptReport(outcome, self.progress, ending.exit_check)

    @property
    def concerns(self) -> tuple[Finding, ...]:
        """The warnings that are about the work itself."""
        return (*self.progress.warnings, *weigh(self.observations).warnings)

    @property
    def warnings(self) -> tuple[Finding, ...]:
        """The concerns, the notes, and a remark if the base branch has moved."""
        plan = self.plan
        warnings = [*self.concerns, *self.progress.notes]
        if tip := self.progress.base_moved_to:
            moved = (
                f"{plan.base_branch} has moved on to {tip[:10]}. This work was checked on {plan.base[:10]}."
            )
            warnings.append(Finding(FindingKind.BASE_MOVED, moved))
        return tuple(warnings)

    @property
    def sandbox(self) -> Sandboxing:
        return self.progress.sandbox or self.plan.sandbox

    @property
    def push(self) -> Effect | None:
        """The push of the run's own commit. Its other candidates have theirs in their own records."""
        return next((e for e in self.effects if isinstance(e.intent, Push) and not e.intent.candidate), None)

    @property
    def pull_request(self) -> Effect | None:
        return next((effect for effect in self.effects if isinstance(effect.intent, OpenPullRequest)), None)

    @property
    def captures(self) -> list[Captured]:
        return [
            Captured(e.intent.text, self.plan.item_id, self.plan.run_id, e.result, e.stage, e.error)
            for e in self.effects
            if isinstance(e.intent, Capture)
        ]

    @property
    def branch(self) -> str | None:
        """The run's branch, or None until the repository is known to have it."""
        return self.push.result if self.push and self.push.stage is EffectStatus.SETTLED else None

    @property
    def branches(self) -> set[str]:
        """The run's branch, and those of its candidates."""
        return {each.branch for each in (self, *self.candidates) if each.branch}

    @property
    def gates_green_at_exit(self) -> bool | None:
        return self.ending.exit_check.passed if self.ending and self.ending.exit_check else None

    @property
    def is_done(self) -> bool:
        return self.ending is not None and self.ending.disposition is Disposition.DONE

    @property
    def awaits_base(self) -> bool:
        """Whether its claim is to be verified again once the base is green."""
        return self.ending is not None and self.ending.cause is Cause.BASE

    @property
    def proposal_receipt(self) -> Receipt | None:
        """The receipt for a clarify run's sound proposal, even if its engine never claimed it."""
        ending = self.ending
        if not (ending and self.plan.is_clarifying and self.gates_green_at_exit):
            return None
        is_unclaimed = ending.failure_mode not in (None, FailureMode.GAVE_UP)
        return ending.exit_check if self.is_done or is_unclaimed else None

    @property
    def observations(self) -> Observations:
        """What has been seen of the commit that the run ended on. A proposal does not count as green."""
        has_work = bool(self.ending and self.ending.commit) and not self.plan.is_clarifying
        tests = self.plan.tests  # held-back ones that have been delivered are among its `paths`
        return Observations(
            is_green=has_work and bool(self.gates_green_at_exit),
            has_own_change=bool(self.progress.checkpoint),
            base_green=self.progress.base_green,
            failures_on_base=tuple(name for each in self.progress.failures for name in each.tests),
            tests=self.progress.tests or TestChanges(),
            cross_check=self.cross_check or NOTHING_COMPARED,
            approved_tests_failed=self.progress.acceptance_red,
            has_unseen_tests=self.plan.tests is not None and self.plan.tests.approved_by is None,
            has_held_back_tests=bool(tests and set(tests.held_back).difference(tests.paths)),
            held_back_tests_pass=self.progress.held_back.passed if self.progress.held_back else None,
        )

    @property
    def tests(self) -> TestChanges | None:
        """What the final tree does to each test, or None if the gate gave no outcomes."""
        tests, check = self.progress.tests, self.cross_check
        if not (tests and check):
            return tests
        return tests.corrected(flaky=check.flaky, broken=check.intermittent or ())

    @property
    def evidence(self) -> Evidence | None:
        return weigh(self.observations).evidence

    @property
    def evidence_text(self) -> str | None:
        return weigh(self.observations).text

    @property
    def evidence_detail(self) -> str:
        return weigh(self.observations).detail

    @property
    def summaries(self) -> tuple[str, ...]:
        """What the whole change does: the first Done's summary, and then each revision's."""
        earlier = self.plan.summaries
        if not (self.ending and self.is_done) or self.left_branch_unchanged:
            return earlier
        return earlier if self.ending.summary in earlier else (*earlier, self.ending.summary)

    @property
    def wording(self) -> Wording:
        """The wording of the whole change. A revision's own subject describes only what that has changed."""
        earlier, own = self.plan.wording, self.progress.wording
        return earlier if self.plan.revision else own.over(earlier)

    @property
    def subjects(self) -> tuple[str, ...]:
        """What the whole change could be called, the best first."""
        choices = self.wording.subject, self.plan.title_as_subject, self.progress.wording.subject
        return tuple(filter(None, choices))

    @property
    def left_branch_unchanged(self) -> bool:
        """Whether this is a revision that has added nothing to its branch."""
        return bool(self.ending and self.plan.revision and self.ending.commit == self.plan.revision.tip)

    @property
    def checks_left_failing(self) -> list[str]:
        """The failed checks that a revision was given, if it has finished without a change."""
        is_unchanged = (self.is_done and self.left_branch_unchanged) or self.progress.is_answer
        return self.plan.failed_checks if is_unchanged else []

    @property
    def failed_effects(self) -> list[Effect]:
        """The effects that have failed for good, or at their latest try. `captures` has its own errors."""
        return [effect for effect in self.effects if effect.error and not isinstance(effect.intent, Capture)]

    @property
    def is_settled(self) -> bool:
        return all(effect.stage is EffectStatus.SETTLED for effect in self.effects)

    @property
    def awaits_delivery(self) -> bool:
        """The run has ended, and nothing of it has been sent yet."""
        return self.ending is not None and all(
            effect.stage is EffectStatus.INTENDED for effect in self.effects
        )

    @property
    def is_requeued(self) -> bool:
        """Whether the item went back to the queue, to be run again without a person's decision."""
        if self.plan.is_clarifying:  # the item never left the inbox
            return self.ending is not None and not self.spent_attempt
        return any(effect.intent == Release(Status.READY) for effect in self.effects)

    @property
    def closes_item(self) -> bool:
        """Whether the run closes its item with no decision, as a chore that needed no change may."""
        return any(effect.intent == Release(Status.DONE) for effect in self.effects)

    @property
    def spent_attempt(self) -> bool:
        return self.ending is not None and self.ending.disposition.spends_attempt


def run_or_candidate(history: Sequence[RunRecord], run_id: str | None) -> RunRecord | None:
    """Return the run, or the candidate of one, that has this id. With no id, return the latest run."""
    records = (each for run in reversed(history) for each in (run, *run.candidates))
    return next((each for each in records if run_id in (None, each.plan.run_id)), None)


def next_attempt(history: Sequence[RunRecord], kind: RunKind = RunKind.WORK) -> int:
    return 1 + sum(record.spent_attempt for record in history if record.plan.kind is kind)


def latest_of_kind(history: Sequence[RunRecord], kind: RunKind) -> tuple[RunRecord, ...]:
    """Return the runs since the last one of another kind, oldest first."""
    return tuple(takewhile(lambda record: record.plan.kind is kind, reversed(history)))[::-1]


def run_to_continue(history: Sequence[RunRecord]) -> RunRecord | None:
    """Return the run whose work the next one goes on from.

    That is the last, unless it was a revision that left no change. Its branch then still has the work.
    """
    last = history[-1] if history else None
    if last and (revision := last.plan.revision) and not last.progress.checkpoint:
        return next((run for run in reversed(history) if run.is_done and run.branch == revision.branch), None)
    return last


def continued_plans(history: Sequence[RunRecord]) -> tuple[RunPlan, ...]:
    """Return the plans of the runs that the last one goes on from, back to one that began with no work."""
    plans = [record.plan for record in history]
    first = max((number for number, plan in enumerate(plans) if not plan.continues), default=0)
    return tuple(plans[first:-1])


def carried_spend(history: Sequence[RunRecord]) -> Spend:
    """Return what the interrupted runs of the present attempt have already used."""
    interrupted = takewhile(lambda record: not record.spent_attempt, reversed(history))
    return sum((record.progress.spend for record in interrupted), Spend())


def unattended_usage(history: Sequence[RunRecord], *, is_follow_up: bool = False) -> Usage:
    """Return what the item has used since a person last chose to run it.

    `is_follow_up` says that the next run was started by its pull request, and so by no such choice.
    """
    usage = Usage()
    for record in reversed(history):
        if not (record.is_requeued or is_follow_up or (record.plan.may_auto_approve and record.is_done)):
            break
        usage += record.progress.spend.committed
        is_follow_up = record.plan.is_follow_up
    return usage
