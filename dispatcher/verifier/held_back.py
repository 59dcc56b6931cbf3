"""The checks of held-back tests: on the base when they are proposed, and on the work after its claim."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from dispatcher.domain.evidence import Candidate, Receipt, Verdict
from dispatcher.domain.held_back import each_of, held_back_gates, left_unrun, outcomes_in
from dispatcher.domain.proposal import ProposedItem
from dispatcher.domain.test_report import TestStatus
from dispatcher.domain.text import join_names
from dispatcher.repository import history
from dispatcher.system.process import ShouldStop
from dispatcher.system.shell import stopping_at_first_failure
from dispatcher.verifier.gate_run import Examination, run_gate
from dispatcher.verifier.proposal import commit_tests
from dispatcher.workspace.workspace import Workspace
from engines.contract import Exit

_NO_PROGRAM = ")( No language can read this, so a gate that runs the file fails.\n"


def gate_for(gate: str, visible: Sequence[str], held_back: Sequence[str]) -> str:
    """Return the gate that runs the held-back tests. It is the same one, unless that names the others."""
    gates = held_back_gates(gate, visible, held_back)
    return each_of([stopping_at_first_failure(each) for each in gates]) if gates[1:] else (gates or [gate])[0]


def refusal_on_base(
    item: ProposedItem,
    prove: Callable[[ProposedItem], Examination],
    candidate: Candidate,
    workspace: Workspace,
    stop: ShouldStop,
) -> Examination | None:
    """Return why the item's held-back tests are unsound, or None if they are run and `prove` takes them."""
    assert item.task.gate
    held_back = item.held_back
    gate = gate_for(item.task.gate, item.tests, held_back)
    together = replace(item, task=replace(item.task, gate=gate), tests=(*item.tests, *held_back))
    proof = prove(together)
    if unrun := left_unrun(proof.tests, held_back):
        return _never_run(unrun, proof)
    is_seen = any(each.has_failed or item.is_refactor for each in outcomes_in(proof.tests, held_back))
    if proof.verdict is Verdict.PASSED and gate == item.task.gate and not is_seen:
        proof = prove(replace(together, tests=held_back))  # so far, the visible tests may have decided it
        if proof.verdict is Verdict.PASSED and not _depends_on_them(
            proof, together, candidate, workspace, stop
        ):
            return _never_run(held_back, proof)
    if proof.verdict is Verdict.PASSED:
        return None
    # A reason may quote a test, and may end up in the item's comment.
    details = Exit(proof.gate.code, f"With them, {proof.reason}.\n\n{proof.gate.output}")
    return replace(proof, reason="the held-back tests would show nothing", gate=details)


def failure_on_work(
    candidate: Candidate,
    paths: Sequence[str],
    workspace: Workspace,
    verify: Callable[[Candidate], Receipt],
    claimed: Receipt,
) -> str | None:
    """Run the held-back tests' gate, and return what went wrong. None means that they ran and passed.

    `claimed` is the receipt of the work without them.
    """
    receipt = verify(candidate)
    if not receipt.passed:
        return f"With the held-back tests, {receipt.reason}.\n\n{receipt.output}"
    report = receipt.tests
    own = outcomes_in(report, paths)
    if report and claimed.tests:  # some runners do not say which file a test is in
        known = {each.name for each in claimed.tests.outcomes}
        own += (each for each in report.outcomes if not each.file and each.name not in known)
    unrun = [*left_unrun(report, paths), *(e.name for e in own if e.status is not TestStatus.PASSED)]
    if report and not (report.is_complete or unrun):
        unrun = list(paths)
    if not (own or unrun):
        spoiled = _spoiled(workspace, candidate.base, candidate.commit, paths)
        unrun = list(paths) if verify(replace(candidate, commit=spoiled)).passed else []
    if unrun:
        return f"The gate passed, but was not seen to run and pass {join_names(unrun)}.\n\n{receipt.output}"
    return None


def _depends_on_them(
    proof: Examination, item: ProposedItem, candidate: Candidate, workspace: Workspace, stop: ShouldStop
) -> bool:
    """Return whether the gate ends otherwise without the held-back tests, or with unreadable ones."""
    assert item.task.gate
    if any(PurePosixPath(path).name in proof.gate.output for path in item.held_back):
        return True
    commit = candidate.base
    if proof.gate.code == 0:
        tests = commit_tests(workspace.mirror, candidate, item.held_back, workspace.run_id)
        commit = _spoiled(workspace, candidate.base, tests, item.held_back)
    criterion = candidate.criterion.of_gate(item.task.gate)
    other = run_gate(replace(candidate, commit=commit, criterion=criterion), workspace, stop)
    return other.gate.code != proof.gate.code


def _spoiled(workspace: Workspace, base: str, commit: str, paths: Sequence[str]) -> str:
    """Return a commit in which these files cannot be read. A gate that passes on it does not run them."""
    mirror, tree = workspace.mirror, commit
    for path in paths:
        tree = history.with_file(mirror.path, tree, path, _NO_PROGRAM, "100755")
    return mirror.checkpoint(tree, base, workspace.run_id)


def _never_run(paths: Sequence[str], proof: Examination) -> Examination:
    reason = (
        f"nothing would run the held-back {join_names(paths)}. Have the gate run their folder, or name the "
        "visible tests by their files alone. Hold back only tests, and no helper"
    )
    return Examination(Verdict.CHECK_ERROR, reason, proof.gate)
