"""The check of tests whose failure is in doubt: they are run again, several times if need be."""

import time
from dataclasses import replace

from dispatcher.domain.evidence import Candidate, Verdict
from dispatcher.system.process import ShouldStop
from dispatcher.verifier.gate_run import Examination, gate_runs
from dispatcher.workspace.workspace import Workspace
from engines.contract import Exit

_SECONDS = 120  # no further run starts after this


def check(candidate: Candidate, workspace: Workspace, stop: ShouldStop) -> Examination:
    """Fail as soon as one of the tests does, and pass if each passes every time.

    The exit code is not asked, since a gate that wants full coverage, say, fails when it is narrowed.
    """
    repeats = candidate.criterion.repeats
    assert repeats
    started = time.monotonic()
    with gate_runs(candidate, workspace, stop) as runs:
        for count, run in enumerate(runs, 1):
            if run.tests and run.tests.failed.intersection(repeats.tests):
                return replace(run, verdict=Verdict.CHECK_FAILED)
            if not (run.tests and run.tests.passed.issuperset(repeats.tests)):
                return replace(run, verdict=Verdict.CHECK_ERROR, reason="the tests were not all run")
            if count == repeats.times or time.monotonic() - started > _SECONDS:
                break
    return Examination(
        Verdict.PASSED, "the tests passed each time", Exit(0, run.gate.output), tests=run.tests
    )
