"""The check of work: the gate has to pass."""

from dispatcher.domain.evidence import Candidate, Verdict
from dispatcher.system.process import ShouldStop
from dispatcher.verifier.criterion import precheck
from dispatcher.verifier.gate_run import Examination, run_gate
from dispatcher.workspace.workspace import Workspace


def check(candidate: Candidate, workspace: Workspace, stop: ShouldStop) -> Examination:
    """Run the gate once, unless the candidate is such that a pass would prove nothing."""
    if candidate.commit != candidate.base and (reason := precheck(workspace.mirror, candidate)):
        return Examination(Verdict.CHECK_ERROR, reason)
    return run_gate(candidate, workspace, stop)
