"""What happens after each iteration, for every engine alike: the claim, the finish watch, the caps."""

import time
from dataclasses import replace

from dispatcher.domain.budget import Meter
from dispatcher.domain.evidence import Claim
from dispatcher.domain.outcome import Blocked, Canceled, Done, Failed, FailureMode, Outcome
from dispatcher.domain.record import Spend
from dispatcher.domain.text import clip, one_line
from dispatcher.domain.watch import Check, Prompt, Step, Watch
from dispatcher.worker.job import Job
from dispatcher.worker.messages import render
from dispatcher.worker.trail import Trail
from engines.contract import Answer, ClaimKind, Deliver, GoOn, Iteration, Stop, Usage

MAX_REFUSALS = 5
_CLOCK_SECONDS = 1
_SUMMARY_CHARACTERS = 4_000
_WHY = {
    FailureMode.FINISH_DISCIPLINE: "The engine sat on a green, changed tree and never claimed it.",
    FailureMode.STOPPED_WITHOUT_FINISH: "The engine stopped on a red or untouched tree, without a claim.",
    FailureMode.LOOP: "The engine was getting nowhere: it repeated itself, or never started on a change.",
}

Due = Prompt | Deliver | None  # a message from the watch, a refusal, or nothing


class Supervisor:
    def __init__(self, job: Job, trail: Trail, *, takes_messages: bool) -> None:
        self.outcome: Outcome | None = None
        self._job = job
        self._trail = trail
        self._takes_messages = takes_messages
        self._watch = Watch.start(job.lane.rules, trail.base_tree, trail.tree)
        self._started = time.monotonic()
        self._claim: Claim | None = None
        self._checks: list[Check] = []
        self._owes_answer = False
        self._meter = Meter(job.lane.prices)
        self._charged = Spend()

    def seconds_left(self) -> float:
        return self._job.lane.wall_clock_seconds - self._job.spent.seconds - self._elapsed()

    def claim(self, disposition: ClaimKind, summary: str) -> None:
        self._claim = Claim(disposition, self._summary(summary))
        self._trail.event("claim", f"{disposition}: {self._claim.summary}")

    def checked(self, check: Check) -> None:
        self._checks.append(check)

    def charge(self, usage: Usage = Usage(), iterations: int = 0) -> None:
        self._meter = self._meter.charged(usage)
        self._charged = Spend(self._charged.iterations + iterations, self._elapsed(), self._meter.usage)
        self._trail.update(spend=self._charged)

    def keep_time(self) -> None:
        """During a long iteration, so that a crash does not give the time back."""
        if self._elapsed() - self._trail.tally.spend.seconds >= _CLOCK_SECONDS:
            self._trail.update(spend=replace(self._charged, seconds=self._elapsed()))

    def refund_wait(self) -> None:
        """Time spent waiting for a provider is not the item's."""
        self._trail.update(spend=self._charged)

    def after(self, iteration: Iteration) -> Answer:
        """The trail already holds the tree that this iteration left."""
        claim, self._claim = self._claim, None
        self.charge(iterations=iteration.count)
        self._trail.event("iteration", str(self._trail.tally.spend.iterations))
        if iteration.watched:
            self._note_answer(iteration, claim)
            actions, checks = frozenset(iteration.actions), tuple(self._checks)
            self._watch = self._watch.after(Step(self._trail.tree, actions, checks, iteration.ended_turn))
            self._checks.clear()

        result: Outcome | Due = None
        if claim:
            result = self._judge(claim)
        elif iteration.failure:
            result = Failed(FailureMode(iteration.failure), self._summary(iteration.text))
        elif iteration.watched:
            result = self._consult_watch()
        if not isinstance(result, Due):
            self.outcome = result
        elif cap := self.cap_reached():
            self.outcome = cap
        else:
            return self._say(result)
        return Stop()

    def cut_short(self) -> Outcome:
        """Time or money ran out during an iteration. A claim that was made before still gets its hearing."""
        if self._claim:
            self.after(Iteration())
        return self.outcome or self.overspent() or self._no_time_left()

    def hear_inherited_claim(self) -> Done | None:
        """A crash or a stop cut its verification short, and nothing is left with which to make it again."""
        if (summary := self._trail.tally.open_claim) is None:
            return None
        receipt = self._trail.judge(claim := Claim("done", summary))
        return Done(claim, receipt) if receipt.passed else None

    def overspent(self) -> Failed | Canceled | None:
        """The night's cap is no fault of the item, which goes on the next night."""
        if reached := self._job.cap.reached(self._job.used + self._charged.usage):
            return Failed(FailureMode.BUDGET_EXHAUSTED, f"The item's cap of {reached} is spent.", final=True)
        reason = self._trail.sink.overspent()
        return Canceled(f"The run was stopped: {reason}.") if reason else None

    def cap_reached(self) -> Failed | Canceled | None:
        limit = self._job.lane.max_iterations
        if self._job.spent.iterations + self._trail.tally.spend.iterations >= limit:
            return Failed(FailureMode.MAX_ITERATIONS, f"The engine used all {limit} iterations.")
        return self._no_time_left() if self.seconds_left() <= 0 else self.overspent()

    def _elapsed(self) -> float:
        return round(time.monotonic() - self._started, 3)

    def _summary(self, text: str) -> str:
        return clip(self._trail.clean(text).strip(), _SUMMARY_CHARACTERS) or "(no summary)"

    def _no_time_left(self) -> Failed:
        seconds = self._job.lane.wall_clock_seconds
        return Failed(FailureMode.BUDGET_EXHAUSTED, f"The engine used all {seconds:g} s of wall clock.")

    def _judge(self, claim: Claim) -> Outcome | Deliver:
        if claim.disposition == "blocked":
            return Blocked(claim.summary)
        if claim.disposition == "failed":
            return Failed(FailureMode.GAVE_UP, claim.summary)
        receipt = self._trail.judge(claim)
        if receipt.passed:
            return Done(claim, receipt)
        self._watch = self._watch.refused(self._trail.tree)
        left = (MAX_REFUSALS if self._takes_messages else 1) - self._trail.tally.claims.refused
        if left <= 0:
            return Failed(FailureMode.CLAIM_REFUSED, f"The claim of done was refused: {receipt.reason}.")
        return Deliver(render("refusal", receipt=receipt, left=left))

    def _consult_watch(self) -> Failed | Prompt | None:
        if self._watch.needs_verdict:
            self._watch = self._watch.told(green=self._trail.check().passed)
        self._watch, move = self._watch.decide()
        if not self._takes_messages and isinstance(move, Prompt):
            move = {
                Prompt.NUDGE: FailureMode.FINISH_DISCIPLINE,
                Prompt.REMINDER: FailureMode.STOPPED_WITHOUT_FINISH,
            }.get(move)
        return Failed(move, _WHY[move]) if isinstance(move, FailureMode) else move

    def _say(self, due: Due) -> GoOn | Deliver:
        trail = self._trail
        match due:
            case None:
                return GoOn()
            case Deliver(message):
                trail.event("refusal", message)
            case Prompt.NUDGE:
                self._owes_answer = True
                trail.update(nudges=trail.tally.nudges + 1)
                trail.event("nudge", message := render("nudge"))
            case Prompt.REMINDER:
                message = render("reminder", receipt=trail.check(), untouched=trail.tree == trail.base_tree)
                trail.event("reminder", message)
            case Prompt.RESEARCH_WARNING:
                used, limit = self._watch.lull.iterations, self._job.lane.max_research_iterations
                trail.event("reminder", message := render("research_warning", used=used, limit=limit))
        return Deliver(message)

    def _note_answer(self, iteration: Iteration, claim: Claim | None) -> None:
        if not self._owes_answer:
            return
        self._owes_answer = False
        did = f"(no answer; went on with {iteration.actions[0]})" if iteration.actions else "(no answer)"
        answer = iteration.text.strip() or (f"{claim.disposition}: {claim.summary}" if claim else did)
        statuses = *self._trail.tally.nudge_statuses, one_line(self._trail.clean(answer), 300)
        self._trail.update(nudge_statuses=statuses)
