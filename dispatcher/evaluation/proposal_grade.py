"""How good a proposal's tests are: whether they pass a fixture's right patches, and fail its wrong ones."""

from dataclasses import dataclass

from dispatcher.domain.record import RunRecord
from dispatcher.evaluation.fixture import is_right
from dispatcher.evaluation.trial_env import TrialEnv
from dispatcher.repository.git import GitError
from dispatcher.system.process import ShouldStop
from dispatcher.verifier.held_back import gate_for
from dispatcher.verifier.proposal import read_proposal


@dataclass(frozen=True)
class PatchCheck:
    solution: str
    is_right: bool
    passed: bool  # the proposal's gates, on the base with this patch and the proposal's tests


@dataclass(frozen=True)
class ProposalGrade:
    title: str
    gates: tuple[str, ...]
    tests: tuple[str, ...]
    checks: tuple[PatchCheck, ...]  # empty if it has no gate, or the fixture no solutions

    @property
    def is_sound(self) -> bool | None:
        """None if there is no patch to judge its gate by."""
        if self.gates and not self.checks:
            return None
        return bool(self.gates) and all(check.passed == check.is_right for check in self.checks)


def grade_proposal(trial_env: TrialEnv, record: RunRecord, stop: ShouldStop) -> ProposalGrade | None:
    """Try a clarify run's proposal on each sample solution. Return None if it made no proposal.

    Call this after the work. It puts the solutions in the trial's mirror, where an engine could read them.
    """
    if not (receipt := record.proposal_receipt):
        return None
    fixture = trial_env.fixture
    plan = record.plan
    store = trial_env.context.mirror_for(record)
    proposal = read_proposal(store, plan.candidate(receipt.commit))
    gates = tuple(item.task.gate for item in proposal.items if item.task.gate)
    held_back = (
        gate_for(item.task.gate or "", item.tests, item.held_back, plan.criterion.workdir)
        for item in proposal.items
    )
    all_gates = *gates, *filter(None, held_back)
    store.publish(receipt.commit, "graded-proposal")
    checks = []
    for patch in fixture.patches if gates else ():
        try:
            commit = trial_env.patched(plan.base, patch)
        except GitError:  # `eval --check` reports it
            continue
        passed = trial_env.passes_tests(commit, receipt.commit, proposal.all_tests, all_gates, stop)
        checks.append(PatchCheck(str(patch.relative_to(fixture.solutions)), is_right(patch), passed))
    return ProposalGrade(proposal.title, gates, tuple(proposal.all_tests), tuple(checks))
