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
    """Run the tests until that decides, and give the verdict of the last run.

    The exit code is not asked, since a gate that wants full coverage, say, fails when it is narrowed.
    """
    repeats = candidate.criterion.repeats
    assert repeats
    started = time.monotonic()
    with gate_runs(candidate, workspace, stop) as runs:
        for count, run in enumerate(runs, 1):
            has_failed = bool(run.tests and run.tests.failed.intersection(repeats.tests))
            if not (has_failed or (run.tests and run.tests.passed.issuperset(repeats.tests))):
                return replace(run, verdict=Verdict.CHECK_ERROR, reason="the tests were not all run")
            is_decided = not has_failed if repeats.until_pass else has_failed
            if is_decided or count == repeats.times or time.monotonic() - started > _SECONDS:
                break
    if has_failed:
        return replace(run, verdict=Verdict.CHECK_FAILED)
    return Examination(Verdict.PASSED, "the tests passed", Exit(0, run.gate.output), tests=run.tests)
