"""Another lane reads the work at its first claim. It gets a checkout of its own, which is thrown away."""

from dataclasses import replace
from typing import Any

from dispatcher.config import Lane
from dispatcher.domain.evidence import Claim
from dispatcher.domain.text import clip
from dispatcher.worker.brief import in_parts
from dispatcher.worker.facilities import Facilities
from dispatcher.worker.job import Job
from dispatcher.worker.messages import render
from dispatcher.worker.purse import Purse
from dispatcher.worker.trail import Trail
from dispatcher.worker.transcript import Kind
from dispatcher.workspace import history, process
from dispatcher.workspace.checkout import Checkout
from dispatcher.workspace.commands import Commands
from engines.contract import Answer, ClaimKind, Engine, Exit, GoOn, Interrupted, Iteration, Stop

_MOST_ITERATIONS = 20
_FINDINGS_CHARACTERS = 4_000
_DIFF_CHARACTERS = 16_000  # the rest is in its checkout, and its window may be small


def second_opinion(job: Job, trail: Trail, purse: Purse, cancelled: process.Stop, claim: Claim) -> str | None:
    """The findings. None if there is no review to be had, which is never the item's trouble."""
    assert job.reviewer and job.lane.review_with and trail.tally.checkpoint
    plan, site, name = job.plan, job.site, job.lane.review_with
    checkout = Checkout(site.layout.reviewer_checkout(plan.run_id), site.mirror, site.redact, "reviewer")
    diff = clip(history.patch(site.mirror.path, plan.base, trail.tally.checkpoint), _DIFF_CHARACTERS)
    brief = in_parts(job, trail, render("review_brief", item=job.item, summary=claim.summary, diff=diff))
    iterations, engine = min(job.reviewer.max_iterations, _MOST_ITERATIONS), job.reviewer.build_engine(name)
    trail.event("review", f"lane {name} is reading the work")
    with site.temporary_folder() as temp:
        try:
            checkout.create(plan.base, trail.tree, cancelled, base_branch=plan.base_branch)
            checkout.mark_ready(after_setup=False)
            commands = Commands(site, plan.criterion, checkout, temp, {"PYTHONDONTWRITEBYTECODE": "1"})
            host = _ReviewHost(engine, job.reviewer, commands, trail, purse, cancelled, iterations)
            engine.run(replace(brief, iterations_left=iterations, read_only=True), host)
            findings, trouble = host.findings, "it gave no verdict"
        except Exception as error:
            if cancelled():
                raise Interrupted from None
            findings, trouble = (
                "",
                "the run's budget is spent" if isinstance(error, Interrupted) else str(error),
            )
        finally:
            checkout.remove()
    if not findings.strip():
        trail.warn(f"The review by lane {name} was not completed: {clip(trouble, 500)}")
        return None
    return clip(trail.clean(findings).strip(), _FINDINGS_CHARACTERS)


class _ReviewHost(Facilities):
    """Its `finish` is no claim on the item: only the words count."""

    def __init__(
        self,
        engine: Engine[Any],
        lane: Lane,
        commands: Commands,
        trail: Trail,
        purse: Purse,
        cancelled: process.Stop,
        iterations: int,
    ) -> None:
        super().__init__(engine, lane, commands, trail, purse, cancelled)
        self.findings = ""
        self._replies, self._most_replies = 0, iterations

    def report(self, iteration: Iteration) -> Answer:
        self.sleep(0)
        self._purse.count(0, self._requests_in(iteration.count))
        self._replies += iteration.count
        if iteration.ended_turn and not (self.findings or iteration.failure):
            self.findings = iteration.text
        is_over = (
            self.findings or iteration.ended_turn or iteration.failure or self._replies >= self._most_replies
        )
        is_spent = self._lane.budget.reached(self._purse.usage_of(self._lane), self._replies)
        return Stop() if is_over or is_spent or self._purse.overspent() else GoOn()

    def finish(self, disposition: ClaimKind, summary: str) -> None:
        self.findings = summary

    def run_checks(self) -> Exit:
        return Exit(1, "A reviewer does not run the gate. The verifier will.")

    def log(self, kind: Kind, text: str) -> None:
        super().log("review", f"{kind}: {text}")
