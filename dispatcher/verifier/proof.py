"""Proving a proposal. The question is reversed: its gate has to fail on the base with its tests."""

from dataclasses import replace

from dispatcher.domain.evidence import Candidate, Verdict
from dispatcher.domain.proposal import ProposedItem
from dispatcher.domain.text import clip, join_names, one_line
from dispatcher.errors import UsageError
from dispatcher.system.process import ShouldStop
from dispatcher.verifier.gate_run import Finding, run_gate
from dispatcher.verifier.missing_program import missing_program
from dispatcher.verifier.proposal import commit_tests, read_proposal
from dispatcher.workspace.workspace import Workspace
from engines.contract import Exit

_OUTPUT_CHARACTERS = 7_000  # for all items together, so that the receipt cuts none of them out


def prove_proposal(candidate: Candidate, workspace: Workspace, stop: ShouldStop) -> Finding:
    """Pass the candidate if its proposal is well formed, and each of its gates fails twice for its tests."""
    try:
        items = read_proposal(workspace.mirror, candidate).items
    except UsageError as error:
        return Finding(Verdict.CHECK_ERROR, str(error))
    failures = []
    for item in (item for item in items if item.task.gate):
        finding = _prove(item, candidate, workspace, stop)
        if finding.verdict is not Verdict.PASSED:
            place = f'for "{one_line(item.task.title, 60)}", ' if len(items) > 1 else ""
            return replace(finding, reason=place + finding.reason)
        failures.append(finding)
    if not failures:
        return Finding(Verdict.PASSED, "the proposal has no gate, and says why", Exit(0, ""))
    output = "\n".join(clip(each.gate.output, _OUTPUT_CHARACTERS // len(failures)) for each in failures)
    reason = failures[0].reason if len(items) == 1 else "each gate failed twice on the base with its tests"
    return Finding(Verdict.PASSED, reason, Exit(0, output))


def _prove(item: ProposedItem, candidate: Candidate, workspace: Workspace, stop: ShouldStop) -> Finding:
    gate = item.task.gate
    assert gate
    tests = commit_tests(workspace.mirror, candidate, item.tests, workspace.run_id)
    on_base = replace(candidate, commit=tests, criterion=candidate.criterion.of_gate(gate))
    first, *others = run_gate(on_base, workspace, stop, tries=2)
    where = "on the base with the proposal's tests"
    if first.gate.code == 0:
        reason = f"the gate passes {where}, so it could not show that the work is done. It has to fail now"
        return Finding(Verdict.CHECK_FAILED, reason, first.gate)
    for finding in (first, *others):
        if finding.gate.code is None:
            return replace(finding, reason=f"{finding.reason}. It has to end, and fail, {where}")
        if finding.gate.code == 0:
            reason = f"the gate failed {where}, and then passed. It has to fail every time"
            return Finding(Verdict.CHECK_FAILED, reason, first.gate)
        if words := missing_program(gate, finding.gate.code, finding.gate.output):
            reason = f"the gate fails because a program or test is missing, which shows nothing: {words}"
            return Finding(Verdict.CHECK_ERROR, reason, finding.gate)
        if finding.rewritten:
            reason = (
                f"the gate changes tracked files, so it could never pass: {join_names(finding.rewritten)}"
            )
            return Finding(Verdict.CHECK_ERROR, reason, finding.gate)
    return Finding(Verdict.PASSED, f"{first.reason} {where}, and failed again when repeated", first.gate)
