"""The critic: another lane that reads the work at its first claim, in a throwaway checkout of its own."""

from dataclasses import replace

from dispatcher.attempt.base_host import BaseHost
from dispatcher.attempt.brief import build_brief
from dispatcher.attempt.budget import RunBudget
from dispatcher.attempt.job import Job
from dispatcher.attempt.state import AttemptState
from dispatcher.domain.evidence import Claim
from dispatcher.domain.text import clip
from dispatcher.messages.render import render
from dispatcher.messages.transcript import EventKind
from dispatcher.repository import history
from dispatcher.system import process
from dispatcher.workspace.checkout import Checkout
from dispatcher.workspace.commands import ProjectCommands
from engines.contract import Answer, Brief, ClaimKind, Exit, GoOn, Interrupted, Iteration, Stop

_MAX_ITERATIONS = 20
_FINDINGS_CHARACTERS = 4_000
_DIFF_CHARACTERS = 16_000  # the critic's context window may be small, and its checkout has the rest


def run_critic(
    job: Job, state: AttemptState, budget: RunBudget, cancelled: process.ShouldStop, claim: Claim
) -> str | None:
    """Run the critic and return its findings.

    Return None, with a warning, if it did not finish. That never counts against the item.
    """
    assert job.critic_lane and job.lane.review_with and state.progress.checkpoint
    plan, workspace = job.plan, job.workspace
    lane_name = job.lane.review_with
    checkout = Checkout(
        workspace.state_dir.reviewer_checkout(plan.run_id), workspace.mirror, workspace.redact, "reviewer"
    )
    diff = clip(history.patch(workspace.mirror.path, plan.base, state.progress.checkpoint), _DIFF_CHARACTERS)
    template = "proposal_review_brief" if plan.is_clarifying else "review_brief"
    brief = build_brief(
        job, state, render(template, item=job.item, plan=plan, summary=claim.summary, diff=diff)
    )
    iterations = min(job.critic_lane.max_iterations, _MAX_ITERATIONS)
    engine = job.critic_lane.build_engine(lane_name)
    state.event("review", f"lane {lane_name} is reading the work")
    with workspace.temporary_folder() as temp:
        try:
            checkout.create(plan.base, state.tree, cancelled, base_branch=plan.base_branch)
            checkout.mark_ready(after_setup=False)
            commands = ProjectCommands(
                workspace, plan.criterion, checkout, temp, {"PYTHONDONTWRITEBYTECODE": "1"}
            )
            account = budget.open_account(lane_name, job.critic_lane, engine)
            host = _CriticHost(account, commands, state, budget, cancelled)
            host.run(replace(brief, iterations_left=iterations, read_only=True))
            findings = host.findings
            why_incomplete = "it gave no verdict"
        except Exception as error:
            if cancelled():
                raise Interrupted from None
            findings = ""
            why_incomplete = "the run's budget is spent" if isinstance(error, Interrupted) else str(error)
        finally:
            checkout.remove()
    if not findings.strip():
        state.warn(f"The review by lane {lane_name} was not completed: {clip(why_incomplete, 500)}")
        return None
    return clip(state.sanitize(findings).strip(), _FINDINGS_CHARACTERS)


class _CriticHost(BaseHost):
    """The `Host` for a critic. Its `finish` makes no claim on the item, and only records the findings."""

    findings = ""

    def run(self, brief: Brief) -> None:
        self._replies_left = brief.iterations_left
        super().run(brief)

    def report(self, iteration: Iteration) -> Answer:
        self.sleep(0)  # raises `Interrupted` if the run must stop
        self._count(0, iteration.count)
        self._replies_left -= iteration.count
        if iteration.ended_turn and not (self.findings or iteration.failure):
            self.findings = iteration.text
        is_over = self.findings or iteration.ended_turn or iteration.failure or self._replies_left <= 0
        return Stop() if is_over or self._budget.limit_reached(self._account) else GoOn()

    def finish(self, disposition: ClaimKind, summary: str, subject: str = "") -> None:
        self.findings = summary

    def run_checks(self) -> Exit:
        return Exit(1, "A reviewer does not run the gate. The verifier will.")

    def log(self, kind: EventKind, text: str) -> None:
        super().log("review", f"{kind}: {text}")
