"""The check for each kind of criterion. Each is one file of this package."""

from collections.abc import Callable, Mapping

from dispatcher.domain.evidence import Candidate, CriterionKind
from dispatcher.system.process import ShouldStop
from dispatcher.verifier.checks import gate_passes, proposal_fails, setup_works, tests_repeated
from dispatcher.verifier.gate_run import Examination
from dispatcher.workspace.workspace import Workspace

Check = Callable[[Candidate, Workspace, ShouldStop], Examination]

CHECKS: Mapping[CriterionKind, Check] = {
    CriterionKind.GATE_PASSES: gate_passes.check,
    CriterionKind.PROPOSAL_FAILS: proposal_fails.check,
    CriterionKind.SETUP_WORKS: setup_works.check,
    CriterionKind.TESTS_REPEATED: tests_repeated.check,
}
