"""Whether the project's gate objects to a proposal's tests themselves, as a linter may.

The work cannot edit them, so it could then never pass. That is no reason to refuse them, since a type
checker rightly objects to a name that the work will add.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from dispatcher.domain.evidence import Candidate
from dispatcher.domain.workdir import without_folder
from dispatcher.system.process import ShouldStop
from dispatcher.verifier.gate_run import Examination, run_gate
from dispatcher.verifier.proposal import commit_tests
from dispatcher.verifier.second_try import repeating
from dispatcher.workspace.workspace import Workspace

_SHORTEST_TELLING_LINE = 10


def objection(
    tests: Sequence[str],
    failures: Sequence[Examination],
    candidate: Candidate,
    workspace: Workspace,
    stop: ShouldStop,
) -> str | None:
    """Return the project's gate's output, if the tests make it fail otherwise than by their own `failures`.

    A gate that stops at a failing test would never reach its linter. So where the runner allows, the gate is
    run again with only a test that passes.
    """
    if not tests:
        return None
    mirror = workspace.mirror
    commit = commit_tests(mirror, candidate, tests, workspace.run_id)
    probe = replace(
        candidate, commit=commit, criterion=candidate.criterion.of_gate(candidate.criterion.gates[0])
    )
    run = run_gate(probe, workspace, stop)
    if run.tests and run.tests.failed and run.tests.can_narrow:
        others = (each.name for each in run.tests.outcomes if each.file not in tests and not each.has_failed)
        probe = repeating(probe, [next(others, "no test")], times=1)
        run = run_gate(probe, workspace, stop)
    workdir = candidate.criterion.workdir
    sources = {without_folder(workdir, path): mirror.text_of(commit, path) for path in tests}
    if run.gate.code == 0 or _is_among(run, failures, sources):
        return None
    without = run_gate(replace(probe, commit=candidate.base), workspace, stop)
    return run.gate.output if without.gate.code == 0 else None


def _is_among(run: Examination, failures: Sequence[Examination], sources: Mapping[str, str]) -> bool:
    """Return whether a run fails by the tests' own failures. Without outcomes, it shares a line with one."""
    if any(each.tests for each in (run, *failures)):
        return bool(run.tests and run.tests.failed)
    # A formatter and a test runner both quote the tests, so those lines say nothing of who has failed.
    lines = (line.strip() for failure in failures for line in failure.gate.output.splitlines()[1:])
    source = "".join(sources.values())
    if telling := [line for line in lines if len(line) >= _SHORTEST_TELLING_LINE and line not in source]:
        return any(line in run.gate.output for line in telling)
    printed = run.gate.output.partition("\n")[2]
    return not any(
        path in printed for path in sources
    )  # the tests fail in silence, and a linter names a file
