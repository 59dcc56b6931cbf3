"""The check of a proposal: its gate has to fail on the base with its tests."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from dispatcher.domain.evidence import Candidate, Verdict
from dispatcher.domain.proposal import Proposal, ProposedItem
from dispatcher.domain.text import clip, join_names, one_line
from dispatcher.errors import UsageError
from dispatcher.system.process import ShouldStop
from dispatcher.verifier.gate_run import Examination, gate_runs, run_gate
from dispatcher.verifier.held_back import refusal_on_base
from dispatcher.verifier.missing_program import missing_program, unparsable_test
from dispatcher.verifier.proposal import check_no_test_is_left_out, commit_tests, read_proposal
from dispatcher.workspace.workspace import Workspace
from engines.contract import Exit

_OUTPUT_CHARACTERS = 7_000  # for all items together, so that the receipt cuts none of them out
_SHORTEST_TELLING_LINE = 10
_FAILS_OTHERWISE = (
    "With these tests the project's gate fails too, in another way. If it objects to the tests themselves, "
    "as a formatter may, put that right now: the work cannot edit them."
)


def check(candidate: Candidate, workspace: Workspace, stop: ShouldStop) -> Examination:
    """Pass the candidate if its proposal is well formed, and each of its gates fails twice for its tests."""
    try:
        proposal = read_proposal(workspace.mirror, candidate)
        check_no_test_is_left_out(workspace.mirror, candidate, proposal)
    except UsageError as error:
        return Examination(Verdict.CHECK_ERROR, str(error))
    examination = _examine(proposal, candidate, workspace, stop)
    if not proposal.left_out:
        return examination
    left_out = f"Only test files are taken, so the changes to {join_names(proposal.left_out)} are left out"
    return replace(examination, reason=f"{examination.reason}. {left_out}")


def _examine(proposal: Proposal, candidate: Candidate, workspace: Workspace, stop: ShouldStop) -> Examination:
    items = proposal.items
    prove = partial(_prove, candidate=candidate, workspace=workspace, stop=stop)
    failures = []
    for item in (item for item in items if item.task.gate):
        examination = prove(item)
        # The output of held-back tests that are sound is left out, since a receipt is posted on the item.
        if examination.verdict is Verdict.PASSED and item.held_back:
            examination = refusal_on_base(item, prove, candidate, workspace, stop) or examination
        if examination.verdict is not Verdict.PASSED:
            place = f'for "{one_line(item.task.title, 60)}", ' if len(items) > 1 else ""
            return replace(examination, reason=place + examination.reason)
        failures.append(examination)
    if not failures:
        return Examination(Verdict.PASSED, "the proposal has no gate, and says why", Exit(0, ""))
    outputs = [each.gate.output for each in failures]
    if other := _other_failure(proposal.tests, outputs, candidate, workspace, stop):
        outputs.append(f"{_FAILS_OTHERWISE}\n{other}")
    output = "\n".join(clip(each, _OUTPUT_CHARACTERS // len(outputs)) for each in outputs)
    reason = failures[0].reason if len(items) == 1 else "each gate failed twice on the base with its tests"
    return Examination(Verdict.PASSED, reason, Exit(0, output), environment=failures[0].environment)


def _prove(item: ProposedItem, candidate: Candidate, workspace: Workspace, stop: ShouldStop) -> Examination:
    gate = item.task.gate
    assert gate
    tests = commit_tests(workspace.mirror, candidate, item.tests, workspace.run_id)
    on_base = replace(candidate, commit=tests, criterion=candidate.criterion.of_gate(gate))
    with gate_runs(on_base, workspace, stop) as runs:
        first = next(runs)
        others = [next(runs)] if first.gate.code else []
    where = "on the base with the proposal's tests"
    if first.gate.code == 0:
        reason = f"the gate passes {where}, so it could not show that the work is done. It has to fail now"
        return Examination(Verdict.CHECK_FAILED, reason, first.gate)
    for examination in (first, *others):
        if examination.gate.code is None:
            return replace(examination, reason=f"{examination.reason}. It has to end, and fail, {where}")
        if examination.gate.code == 0:
            reason = f"the gate failed {where}, and then passed. It has to fail every time"
            return Examination(Verdict.CHECK_FAILED, reason, first.gate)
        if words := missing_program(gate, examination.gate.code, examination.gate.output):
            reason = f"the gate fails because a program or test is missing, which shows nothing: {words}"
            return Examination(Verdict.CHECK_ERROR, reason, examination.gate)
        if path := unparsable_test(item.tests, examination.gate.output):
            reason = f"the gate fails because {path} has a syntax error, which shows nothing"
            return Examination(Verdict.CHECK_ERROR, reason, examination.gate)
        if examination.rewritten:
            reason = (
                f"the gate changes tracked files, so it could never pass: {join_names(examination.rewritten)}"
            )
            return Examination(Verdict.CHECK_ERROR, reason, examination.gate)
    reason = f"{first.reason} {where}, and failed again when repeated"
    return Examination(Verdict.PASSED, reason, first.gate, environment=first.environment, tests=first.tests)


def _other_failure(
    tests: Sequence[str],
    failures: Sequence[str],
    candidate: Candidate,
    workspace: Workspace,
    stop: ShouldStop,
) -> str | None:
    """Return the project's gate's output, if the tests make it fail with no line of their own failures.

    That is no reason to refuse them, since a type checker rightly objects to a name that the work will add.
    """
    if not tests:
        return None
    criterion = candidate.criterion.of_gate(candidate.criterion.gates[0])
    commit = commit_tests(workspace.mirror, candidate, tests, workspace.run_id)
    with_tests = run_gate(replace(candidate, commit=commit, criterion=criterion), workspace, stop)
    output = with_tests.gate.output
    # A formatter and a test runner both quote the tests, so those lines say nothing of who has failed.
    source = "".join(workspace.mirror.text_of(commit, path) for path in tests)
    lines = (line.strip() for failure in failures for line in failure.splitlines()[1:])
    telling = (line for line in lines if len(line) >= _SHORTEST_TELLING_LINE and line not in source)
    if with_tests.gate.code == 0 or any(line in output for line in telling):
        return None
    without = run_gate(replace(candidate, commit=candidate.base, criterion=criterion), workspace, stop)
    return output if without.gate.code == 0 else None
