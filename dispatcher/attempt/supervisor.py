"""What happens after each iteration, for every engine alike: the claim, the finish watch, the caps."""

from collections.abc import Sequence

from dispatcher.attempt.budget import RunBudget
from dispatcher.attempt.claims import ClaimJudge
from dispatcher.attempt.critic import run_critic
from dispatcher.attempt.job import Job
from dispatcher.attempt.state import AttemptState
from dispatcher.domain.evidence import Claim
from dispatcher.domain.finish_watch import Check, FinishWatch, Prompt, Step
from dispatcher.domain.outcome import Blocked, Canceled, Done, Failed, FailureMode, Outcome
from dispatcher.domain.record import Critique
from dispatcher.domain.text import clip, one_line
from dispatcher.messages.render import render
from dispatcher.system import process
from dispatcher.workspace.checkout import Checkout
from engines.contract import ActionResult, Answer, ClaimKind, Deliver, GoOn, Iteration, Stop

MAX_REFUSALS = 5
_SUMMARY_CHARACTERS = 4_000
_WHY = {
    FailureMode.FINISH_DISCIPLINE: "The engine sat on a green, changed tree and never claimed it.",
    FailureMode.STOPPED_WITHOUT_FINISH: "The engine stopped on a red or untouched tree, without a claim.",
    FailureMode.LOOP: "The engine was getting nowhere: it repeated itself or a failure, or changed nothing.",
}


class Findings(Deliver):
    """A reviewer's, and so no refusal."""


class IgnoredFiles(Deliver):
    """Names the engine's files that git ignores. It is no refusal either."""


PendingMessage = Prompt | Deliver | None  # a message from the watch, a refusal or findings, or nothing


class Supervisor:
    def __init__(
        self,
        job: Job,
        state: AttemptState,
        judge: ClaimJudge,
        budget: RunBudget,
        worktree: Checkout,
        cancelled: process.ShouldStop,
        *,
        takes_messages: bool,
    ) -> None:
        self.outcome: Outcome | None = None
        self.state = state
        self.budget = budget
        self._job = job
        self._judge = judge
        self._worktree = worktree
        self._was_told_of_ignored = False
        self._cancelled = cancelled
        self._takes_messages = takes_messages
        self._watch = FinishWatch.start(job.lane.rules, state.base_tree, state.tree)
        self._claim: Claim | None = None
        self._checks: list[Check] = []
        self._owes_answer = self._warned_of_budget = False

    def claim(self, disposition: ClaimKind, summary: str) -> None:
        self._claim = Claim(disposition, self._summary(summary))
        self.state.event("claim", f"{disposition}: {self._claim.summary}")

    def checked(self, check: Check) -> None:
        self._checks.append(check)

    def on_iteration(self, iteration: Iteration) -> Answer:
        """The trail already holds the tree that this iteration left."""
        claim, self._claim = self._claim, None
        self.state.event("iteration", str(self.state.progress.spend.iterations))
        if iteration.watched:
            self._note_answer(iteration, claim)
            actions = frozenset(zip(iteration.actions, _results_of(iteration), strict=True))
            checks = tuple(self._checks)
            self._watch = self._watch.after(Step(self.state.tree, actions, checks, iteration.ended_turn))
            self._checks.clear()

        result: Outcome | PendingMessage = None
        if claim:
            result = self._answer_claim(claim)
        elif iteration.failure:
            result = Failed(FailureMode(iteration.failure), self._summary(iteration.text))
        elif iteration.watched:
            result = self._consult_watch()
        if not isinstance(result, PendingMessage):
            self.end(result)
        elif cap := self.cap_reached():
            self.end(cap)
        else:
            return self._message_for(result)
        return Stop()

    def end(self, outcome: Outcome) -> Outcome:
        """A claim that a review or a crash kept from being judged still stands, if the tree is the same."""
        if isinstance(outcome, Failed) and outcome.mode is not FailureMode.GAVE_UP:
            outcome = self.judge_open_claim() or outcome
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
        """Time or money ran out during an iteration. A claim that was made before still gets its hearing."""
        if self._claim:
            self.budget.count(1, 0)
            self.on_iteration(Iteration())
        return self.outcome or self.end(self.budget.limit_reached() or self._no_time_left())

    def cap_reached(self) -> Failed | Canceled | None:
        limit = self._job.lane.max_iterations
        if self.budget.total.iterations >= limit:
            return Failed(FailureMode.MAX_ITERATIONS, f"The engine used all {limit} iterations.")
        return self._no_time_left() if self.budget.seconds_left() <= 0 else self.budget.limit_reached()

    def _summary(self, text: str) -> str:
        return clip(self.state.sanitize(text).strip(), _SUMMARY_CHARACTERS) or "(no summary)"

    def _no_time_left(self) -> Failed:
        seconds = self._job.lane.wall_clock_seconds
        return Failed(FailureMode.BUDGET_EXHAUSTED, f"The engine used all {seconds:g} s of wall clock.")

    def _answer_claim(self, claim: Claim) -> Outcome | Deliver:
        if claim.disposition == "blocked":
            return Blocked(claim.summary)
        if claim.disposition == "answered":
            if self.state.progress.checkpoint:
                self.state.warn("It says that nothing needs changing, and yet its branch changes files.")
            return Blocked(claim.summary, is_answer=True)
        if claim.disposition == "failed":
            return Failed(FailureMode.GAVE_UP, claim.summary)
        if ignored := self._ignored_files(claim):
            return IgnoredFiles(render("ignored_files", paths=ignored))
        if findings := self._ask_critic(claim):
            return Findings(render("findings", findings=findings))
        receipt = self._judge.judge(claim)
        if receipt.passed:
            return Done(claim, receipt)
        self._watch = self._watch.refused(self.state.tree)
        left = (MAX_REFUSALS if self._takes_messages else 1) - self.state.progress.claims.refused
        if left <= 0:
            return Failed(FailureMode.CLAIM_REFUSED, f"The claim of done was refused: {receipt.reason}.")
        return Deliver(
            render("refusal", receipt=receipt, left=left, untouched=not self.state.progress.checkpoint)
        )

    def _ignored_files(self, claim: Claim) -> list[str]:
        """Once in a run, return the files that the engine wrote and that its claim would leave out."""
        state, worktree = self.state, self._worktree
        if self._was_told_of_ignored or not self._takes_messages or self.cap_reached():
            return []
        if not worktree.ignored_files(state.made_by_gate):
            return []
        # The engine may only have run the build, whose output the gate then makes too.
        self._judge.check_tree()
        if paths := worktree.ignored_files(state.made_by_gate):
            self._was_told_of_ignored = True
            state.defer_claim(claim)
        return paths

    def _ask_critic(self, claim: Claim) -> str | None:
        """Once in an attempt. Returns findings that the engine can still act on."""
        state, lane = self.state, self._job.lane.review_with
        if not lane or state.progress.review or not state.progress.checkpoint:
            return None
        state.defer_claim(claim)
        critique = Critique(lane, run_critic(self._job, state, self.budget, self._cancelled, claim))
        state.record_critique(critique)
        return critique.findings if critique.found_something and not self.cap_reached() else None

    def _consult_watch(self) -> Failed | Prompt | None:
        if self._watch.needs_verdict:
            self._watch = self._watch.with_verdict(green=self._judge.check_tree().passed)
        self._watch, move = self._watch.decide()
        if not self._takes_messages and isinstance(move, Prompt):
            move = {
                Prompt.NUDGE: FailureMode.FINISH_DISCIPLINE,
                Prompt.REMINDER: FailureMode.STOPPED_WITHOUT_FINISH,
            }.get(move)
        return Failed(move, _WHY[move]) if isinstance(move, FailureMode) else move

    def _message_for(self, pending: PendingMessage) -> GoOn | Deliver:
        state = self.state
        match pending:
            case None:
                limit = self.budget.nearly_spent()
                if not limit or self._warned_of_budget or not self._takes_messages:
                    return GoOn()
                self._warned_of_budget = True
                state.event("reminder", message := render("budget_warning", limit=limit))
            case Findings(message):
                state.event("review", message)
            case IgnoredFiles(message):
                state.event("reminder", " ".join(message.split()))  # live progress shows one line
            case Deliver(message):
                state.event("refusal", message)
            case Prompt.NUDGE:
                self._owes_answer = True
                state.count_nudge()
                state.event("nudge", message := render("nudge", is_last=self._watch.is_out_of_nudges))
            case Prompt.REMINDER:
                message = render(
                    "reminder", receipt=self._judge.check_tree(), untouched=state.tree == state.base_tree
                )
                state.event("reminder", message)
            case Prompt.RESEARCH_WARNING:
                used, most = self._watch.idle_counters.iterations, self._job.lane.max_research_iterations
                state.event("reminder", message := render("research_warning", used=used, limit=most))
            case Prompt.LOOP_WARNING:
                state.event("reminder", message := render("loop_warning", echoes=self._watch.echoes))
        return Deliver(message)

    def _note_answer(self, iteration: Iteration, claim: Claim | None) -> None:
        if not self._owes_answer:
            return
        self._owes_answer = False
        did = f"(no answer; went on with {iteration.actions[0]})" if iteration.actions else "(no answer)"
        answer = iteration.text.strip() or (f"{claim.disposition}: {claim.summary}" if claim else did)
        self.state.record_nudge_answer(one_line(self.state.sanitize(answer), 300))


def _results_of(iteration: Iteration) -> Sequence[ActionResult | None]:
    """Return a result for each action, or None for each if the engine did not report them all."""
    count = len(iteration.actions)
    return iteration.results if len(iteration.results) == count else [None] * count
