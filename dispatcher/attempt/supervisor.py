"""Deciding after each iteration, for any engine, whether the run goes on and what the engine is told."""

from collections.abc import Sequence
from dataclasses import dataclass

from dispatcher.attempt.budget import RunBudget
from dispatcher.attempt.claims import ClaimJudge
from dispatcher.attempt.critic import run_critic
from dispatcher.attempt.job import Job
from dispatcher.attempt.state import AttemptState
from dispatcher.domain.commit_subject import clean_subject, fitted, is_allowed
from dispatcher.domain.evidence import Claim
from dispatcher.domain.finish_watch import Check, FinishWatch, Prompt, Step
from dispatcher.domain.outcome import Blocked, Canceled, Done, Failed, FailureMode, Outcome
from dispatcher.domain.plan import Wording
from dispatcher.domain.progress import Critique
from dispatcher.domain.pull_request_template import split_answers
from dispatcher.domain.summary import LONGEST_SUMMARY, shortened
from dispatcher.domain.text import clip, one_line
from dispatcher.messages.commit_messages import pushable
from dispatcher.messages.render import render
from dispatcher.messages.transcript import EventKind
from dispatcher.system import process
from dispatcher.workspace.checkout import Checkout
from engines.contract import ActionResult, Answer, ClaimKind, Deliver, Exit, GoOn, Iteration, Stop

MAX_REFUSALS = 5
_FAILURE_SUMMARIES = {
    FailureMode.FINISH_DISCIPLINE: "The engine sat on a green, changed tree and never claimed it.",
    FailureMode.STOPPED_WITHOUT_FINISH: "The engine stopped on a red or untouched tree, without a claim.",
    FailureMode.LOOP: "The engine was getting nowhere: it repeated itself or a failure, or changed nothing.",
}


@dataclass(frozen=True)
class _Message:
    """Text for the engine, with the kind of event that it is logged as."""

    kind: EventKind
    text: str
    is_logged_on_one_line: bool = False  # live progress shows only an event's first line


PendingMessage = Prompt | _Message | None  # a prompt from the watch, the answer to a claim, or nothing


@dataclass
class Supervisor:
    """Answers the engine's claims, consults the finish watch and enforces the caps.

    `outcome` is set once the run is decided.
    """

    _job: Job
    state: AttemptState
    _judge: ClaimJudge
    budget: RunBudget
    _worktree: Checkout
    _cancelled: process.ShouldStop
    _takes_messages: bool

    def __post_init__(self) -> None:
        self.outcome: Outcome | None = None
        self._watch = FinishWatch.start(self._job.lane.rules, self.state.base_tree, self.state.tree)
        self._was_told_of_ignored = False
        self._was_told_of_base = False
        self._knows_base_is_red = False
        self._claim: Claim | None = None
        self._wording = Wording()  # of that claim
        self._is_cut = False  # that claim's summary was too long
        self._long_answer: Claim | None = None  # the engine has been asked to shorten it
        self._checks: list[Check] = []
        self._owes_nudge_answer = False
        self._warned_of_budget = False

    def claim(self, disposition: ClaimKind, summary: str, subject: str) -> None:
        """Keep the engine's claim, to be answered at the end of this iteration."""
        state = self.state
        if disposition == "done":
            summary, answers = split_answers(state.sanitize(summary), state.plan.pull_request_template)
            self._wording = Wording(
                clean_subject(pushable(self._job.mirror, state.sanitize(subject))),
                tuple((heading, shortened(self._summary(text))) for heading, text in answers.items()),
            )
        summary = self._summary(summary)
        self._claim = Claim(disposition, clip(summary, LONGEST_SUMMARY))
        self._is_cut = len(summary) > LONGEST_SUMMARY
        self.state.event("claim", f"{disposition}: {summary}")

    def catch_up_with_base(self, *, wait: bool) -> None:
        """Take in a check of the base that has run beside the engine, so that what it makes is not work."""
        self._judge.finish_base_check(wait=wait)
        if receipt := self._judge.late_base_check:
            self._worktree.expect_by_products(receipt.by_products)

    def run_checks(self) -> Exit:
        """Answer `run_checks` with what the verifier makes of the present tree or proposal."""
        receipt = self._judge.run_checks()
        self._checks.append(Check(self.state.tree, receipt.passed))
        if self.state.plan.is_clarifying:
            text = render("proposal_check", receipt=receipt)
        else:
            changes = self._judge.compare(receipt)
            text = self._render(
                "gate_check",
                receipt=receipt,
                untouched=self.state.tree == self.state.base_tree,
                has_only_old_failures=bool(changes and changes.has_only_old_failures),
                ignored=[] if receipt.passed else self._worktree.ignored_files(self.state.made_by_gate),
            )
        return Exit(0 if receipt.passed else receipt.exit_code or 1, self.state.redact(text))

    def on_iteration(self, iteration: Iteration) -> Answer:
        """Return what the engine is to do next. The caller has already checkpointed this iteration's tree."""
        claim = self._claim
        self._claim = None
        self.state.event("iteration", str(self.state.progress.spend.iterations))
        if iteration.watched:
            self._record_nudge_answer(iteration, claim)
            actions = frozenset(zip(iteration.actions, _results_of(iteration), strict=True))
            checks = tuple(self._checks)
            self._watch = self._watch.after(Step(self.state.tree, actions, checks, iteration.ended_turn))
            self._checks.clear()

        result: Outcome | PendingMessage = None
        if claim:
            result = self._answer_claim(claim)
        elif iteration.failure:
            result = Failed(FailureMode(iteration.failure), shortened(self._summary(iteration.text)))
        elif iteration.watched:
            result = self._consult_watch()
        if not isinstance(result, PendingMessage):
            self.end(result)
        elif cap := self.cap_reached():
            self.end(cap)
        elif message := self._message_for(result):
            text = message.text
            self.state.event(message.kind, " ".join(text.split()) if message.is_logged_on_one_line else text)
            self._wait_for_place()
            return Deliver(text)
        else:
            return GoOn()
        return Stop()

    def end(self, outcome: Outcome) -> Outcome:
        """Decide the run and return its outcome.

        A claim that a critique or a crash kept from being judged is judged first, if the tree is the same. If
        it passes, it replaces any failure except giving up. So does an answer that was never shortened.
        """
        if isinstance(outcome, Failed) and outcome.mode is not FailureMode.GAVE_UP:
            long_answer = self._long_answer
            outcome = self.judge_open_claim() or (self._answered(long_answer) if long_answer else outcome)
        self.outcome = outcome
        return outcome

    def judge_open_claim(self) -> Done | None:
        """Return Done if a claim on the present tree has not been judged yet, and passes now."""
        summary = self.state.progress.open_claim
        if summary is None:
            return None
        claim = Claim("done", summary)
        receipt = self._judge.judge(claim)
        return Done(claim, receipt) if receipt.passed else None

    def end_on_budget(self) -> Outcome:
        """End a run whose time or money ran out mid-iteration. A claim made before that is still answered."""
        if self._claim:
            self.budget.spending.count_iterations(1)
            self.on_iteration(Iteration())
        return self.outcome or self.end(self.budget.limit_reached() or self._no_time_left())

    def cap_reached(self) -> Failed | Canceled | None:
        """Return the run's outcome if it has used up its iterations, its time or its budget."""
        limit = self._job.lane.max_iterations
        if self.budget.total.iterations >= limit:
            return Failed(FailureMode.MAX_ITERATIONS, f"The engine used all {limit} iterations.")
        return self._no_time_left() if self.budget.seconds_left() <= 0 else self.budget.limit_reached()

    def _wait_for_place(self) -> None:
        """Wait, off the item's clock, if another run has taken the place during a claim that was refused."""

        def must_stop() -> bool:
            self.budget.spending.settle()  # the other run may be waiting for what a request has reserved
            return self._cancelled()

        if self._job.place:
            with self.budget.idling():
                self._job.place.take_again(must_stop)

    def _render(self, template: str, **values: object) -> str:
        return render(template, is_clarifying=self.state.plan.is_clarifying, **values)

    def _summary(self, text: str) -> str:
        return self.state.sanitize(text).strip() or "(no summary)"

    def _no_time_left(self) -> Failed:
        seconds = self._job.lane.wall_clock_seconds
        return Failed(FailureMode.BUDGET_EXHAUSTED, f"The engine used all {seconds:g} s of wall clock.")

    def _answer_claim(self, claim: Claim) -> Outcome | _Message:
        if claim.disposition == "answered":
            if self._is_cut and self._takes_messages and not self._long_answer:
                self._long_answer = claim
                return _Message("refusal", render("answer_too_long", limit=LONGEST_SUMMARY))
            return self._answered(claim)
        self._long_answer = None
        if claim.disposition == "blocked":
            return Blocked(claim.summary)
        if claim.disposition == "failed":
            return Failed(FailureMode.GAVE_UP, claim.summary)
        if refusal := self._check_subject():
            return refusal
        if ignored := self._ignored_files(claim):
            return _Message("reminder", render("ignored_files", paths=ignored), is_logged_on_one_line=True)
        if findings := self._ask_critic(claim):
            return _Message("review", self._render("findings", findings=findings))
        if self._job.place:
            self._job.place.leave()
        receipt = self._judge.judge(claim)
        if receipt.passed:
            return Done(claim, receipt)
        self._watch = self._watch.refused(self.state.tree)
        left = self._refusals_left()
        if self._judge.fails_only_as_the_base(receipt, self._job.item):
            if self._was_told_of_base or self._knows_base_is_red or left <= 0 or self.cap_reached():
                return self._judge.wait_for_base(claim, self._job.item)
            self._was_told_of_base = True
            return _Message("refusal", render("base_failing", receipt=receipt))
        if left <= 0:
            return Failed(FailureMode.CLAIM_REFUSED, f"The claim of done was refused: {receipt.reason}.")
        untouched = not self.state.progress.checkpoint
        may_be_flaky = self._judge.is_in_doubt(receipt)
        text = self._render(
            "refusal", receipt=receipt, left=left, untouched=untouched, may_be_flaky=may_be_flaky
        )
        return _Message("refusal", text)

    def _answered(self, claim: Claim) -> Blocked:
        self._warn_of_doubtful_answer()
        if self._is_cut:
            limit = f"{LONGEST_SUMMARY:,} characters"
            self.state.warn(f"Its answer is over {limit}, so its middle is only in `dispatcher logs`.")
        return Blocked(claim.summary, is_answer=True)

    def _refusals_left(self) -> int:
        return (MAX_REFUSALS if self._takes_messages else 1) - self.state.progress.claims.refused

    def _check_subject(self) -> Failed | _Message | None:
        """Keep the claim's wording, and refuse the claim if its subject does not match `commit_pattern`.

        An engine that cannot be told of a refusal has its subject reworded instead, if that makes it match.
        """
        state, pattern = self.state, self.state.plan.commit_pattern
        state.record_wording(self._wording)
        subject = self._judge.subject
        if is_allowed(pattern, subject) or state.tree == self._job.mirror.tree(state.plan.base):
            return None  # a claim that changes nothing is refused for that
        if not self._takes_messages and (reworded := fitted(pattern, subject)):
            state.note(f'The worker worded the subject "{reworded}", to match commit_pattern.')
            return None
        state.count_refused_subject()
        if (left := self._refusals_left()) <= 0:
            reason = f'its subject, "{subject}", does not match commit_pattern'
            return Failed(FailureMode.CLAIM_REFUSED, f"The claim of done was refused: {reason}.")
        is_given = bool(state.progress.wording.subject)
        text = render("subject_refusal", subject=subject, pattern=pattern, is_given=is_given, left=left)
        return _Message("refusal", text)

    def _warn_of_doubtful_answer(self) -> None:
        plan, progress = self.state.plan, self.state.progress
        if plan.is_clarifying:
            return
        if progress.checkpoint:
            self.state.warn("It says that nothing needs changing, and yet its branch changes files.")
        elif plan.criterion.gates[1:] and not progress.base_green:
            self.state.warn("It says that nothing needs changing, and yet the gate fails on the base.")

    def _ignored_files(self, claim: Claim) -> list[str]:
        """Once in a run, return the files that the engine wrote and that its claim would leave out."""
        state, worktree = self.state, self._worktree
        if self._was_told_of_ignored or not self._takes_messages or self.cap_reached():
            return []
        if state.plan.finds_setup or not worktree.ignored_files(state.made_by_gate):
            return []
        # The engine may only have run the build, whose output the gate then makes too.
        self._judge.check_tree()
        if paths := worktree.ignored_files(state.made_by_gate):
            self._was_told_of_ignored = True
            state.defer_claim(claim)
        return paths

    def _ask_critic(self, claim: Claim) -> str | None:
        """Run the critic, once in an attempt. Return its findings if the engine can still act on them."""
        state = self.state
        lane = self._job.lane.review_with
        if not lane or state.plan.finds_setup or state.progress.review or not state.progress.checkpoint:
            return None
        state.defer_claim(claim)
        critique = Critique(
            lane, run_critic(self._job, state, self.budget, self._cancelled, claim), state.tree
        )
        state.record_critique(critique)
        return critique.findings if critique.found_something and not self.cap_reached() else None

    def _consult_watch(self) -> Failed | Prompt | None:
        """Return the finish watch's decision. A nudge or reminder that cannot be sent is a failure."""
        if self._watch.needs_verdict:
            self._watch = self._watch.with_verdict(green=self._judge.check_tree().passed)
        self._watch, move = self._watch.decide()
        if not self._takes_messages and isinstance(move, Prompt):
            move = {
                Prompt.NUDGE: FailureMode.FINISH_DISCIPLINE,
                Prompt.REMINDER: FailureMode.STOPPED_WITHOUT_FINISH,
            }.get(move)
        return Failed(move, _FAILURE_SUMMARIES[move]) if isinstance(move, FailureMode) else move

    def _message_for(self, pending: PendingMessage) -> _Message | None:
        state = self.state
        base = self._judge.late_base_check
        match pending:
            case _Message():
                return pending
            case None if base and not base.passed and not self._knows_base_is_red:
                self._knows_base_is_red = True
                text = render("base_is_red", receipt=base)
            case None:
                limit = self.budget.nearly_spent()
                if not limit or self._warned_of_budget or not self._takes_messages:
                    return None
                self._warned_of_budget = True
                text = render("budget_warning", limit=limit)
            case Prompt.NUDGE:
                self._owes_nudge_answer = True
                state.count_nudge()
                return _Message("nudge", self._render("nudge", is_last=self._watch.is_out_of_nudges))
            case Prompt.REMINDER:
                untouched = state.tree == state.base_tree
                text = self._render("reminder", receipt=self._judge.check_tree(), untouched=untouched)
            case Prompt.RESEARCH_WARNING:
                used, allowed = self._watch.idle_counters.iterations, self._job.lane.max_research_iterations
                text = self._render("research_warning", used=used, limit=allowed)
            case Prompt.LOOP_WARNING:
                text = render("loop_warning", echoes=self._watch.echoes)
        return _Message("reminder", text)

    def _record_nudge_answer(self, iteration: Iteration, claim: Claim | None) -> None:
        if not self._owes_nudge_answer:
            return
        self._owes_nudge_answer = False
        fallback = f"(no answer; went on with {iteration.actions[0]})" if iteration.actions else "(no answer)"
        answer = iteration.text.strip() or (f"{claim.disposition}: {claim.summary}" if claim else fallback)
        self.state.record_nudge_answer(one_line(self.state.sanitize(answer), 300))


def _results_of(iteration: Iteration) -> Sequence[ActionResult | None]:
    """Return a result for each action, or None for each if the engine did not report them all."""
    count = len(iteration.actions)
    return iteration.results if len(iteration.results) == count else [None] * count
