"""A run as the ledger has it: its plan, its progress, its ending and what was sent."""

from dataclasses import dataclass, replace

from dispatcher.domain.effect import Capture, Effect, EffectStatus, OpenPullRequest, Push, Release
from dispatcher.domain.evidence import (
    NOTHING_COMPARED,
    Claim,
    CrossCheck,
    Evidence,
    Receipt,
)
from dispatcher.domain.finding import Finding, FindingKind
from dispatcher.domain.item import Status
from dispatcher.domain.noticed import Captured
from dispatcher.domain.outcome import (
    Blocked,
    Canceled,
    Cause,
    Disposition,
    Done,
    Failed,
    FailureMode,
    Infra,
    Outcome,
)
from dispatcher.domain.plan import RunPlan, Sandboxing, Wording
from dispatcher.domain.progress import AttemptReport, Choice, RunProgress
from dispatcher.domain.run import RunState
from dispatcher.domain.test_changes import TestChanges
from dispatcher.domain.weighing import Observations, weigh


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
        if self.awaits_base:
            return "base_failing"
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
