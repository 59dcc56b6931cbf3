"""The gates that are run before an engine starts, which may show that it need not."""

from dataclasses import dataclass

from dispatcher.attempt.claims import ClaimJudge
from dispatcher.attempt.job import Job
from dispatcher.attempt.state import AttemptState
from dispatcher.domain.evidence import Receipt
from dispatcher.domain.outcome import Blocked, Disposition
from dispatcher.domain.plan import RunPlan
from dispatcher.verifier.faulty_tests import why_faulty
from dispatcher.workspace.checkout import SetupError


@dataclass(frozen=True)
class StartingChecks:
    base_check: Receipt
    acceptance_failure: str | None = None  # the approved gate's output, if it fails on this base
    outcome: Blocked | None = None  # if there is no reason to start the engine
    is_earlier: bool = False  # `base_check` is from before, and the base is yet to be judged


def check_start(job: Job, state: AttemptState, judge: ClaimJudge) -> StartingChecks:
    """Run the gate on the base, and see any approved tests fail there now."""
    if job.earlier_base_check and not _needs_base_first(job):
        return StartingChecks(job.earlier_base_check, is_earlier=True)
    base_check = judge.check_base()
    if job.plan.finds_setup:  # it has no gate yet, so that says nothing of the base
        return StartingChecks(base_check)
    state.record_base_check(base_check)
    if job.project.hold_on_red_base and not base_check.passed:
        raise SetupError(f"on the base, {base_check.reason} (hold_on_red_base)", base_check.output)
    tests, gate = job.plan.tests, job.plan.approved_gate
    if not (tests and gate) or tests.unpinned:  # a conflicting test cannot be run until it is resolved
        return StartingChecks(base_check)
    receipt = judge.check_acceptance_tests()
    if receipt.exit_code == 0:  # the run goes on, since nothing else would deliver the tests
        state.record_acceptance_check(receipt)
        if not tests.is_refactor:
            state.note("The approved tests passed before the engine started.")
        return StartingChecks(base_check)
    if outcome := _why_gate_cannot_run(job.plan, gate, receipt):
        return StartingChecks(base_check, outcome=outcome if _may_end_early(job) else None)
    state.record_acceptance_check(receipt)
    return StartingChecks(base_check, receipt.output)


def _needs_base_first(job: Job) -> bool:
    """Return whether the base decides if the engine starts, or is something that only the brief can tell."""
    plan = job.plan
    decides_start = job.project.hold_on_red_base or job.waiting_claim or plan.tests or plan.start
    is_about_base = plan.is_clarifying or plan.gate_is_task or plan.criterion.gates[1:]
    return bool(decides_start or is_about_base) or not job.lane.build_engine(plan.lane).takes_messages


def _why_gate_cannot_run(plan: RunPlan, gate: str, receipt: Receipt) -> Blocked | None:
    paths = plan.tests.paths if plan.tests else ()
    trouble = (
        receipt.reason
        if not receipt.exit_code
        else why_faulty(gate, paths, receipt.exit_code, receipt.output, receipt.tests, plan.criterion.workdir)
    )
    if not trouble:
        return None
    where = f"{plan.base_branch} at {plan.base[:10]}"
    return Blocked(f"The approved gate cannot run on {where}: {trouble}. Will you amend it, or its tests?")


def _may_end_early(job: Job) -> bool:
    """Return False for an item that a person has sent back after such an ending.

    Nor may a revision, or work on unmerged blockers, whose tests still have to be delivered.
    """
    return not (job.plan.summaries or job.plan.foundations) and not any(
        run.ending and run.ending.disposition is Disposition.BLOCKED and not run.progress.spend.iterations
        for run in job.previous_runs[-1:]
    )
