"""The checks of held-back tests: on the base when they are proposed, and on the work after its claim."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import PurePosixPath

from dispatcher.domain.evidence import AcceptanceTests, Candidate, Receipt, Verdict
from dispatcher.domain.held_back import each_of, held_back_gates, left_unrun, outcomes_in
from dispatcher.domain.proposal import ProposedItem
from dispatcher.domain.test_report import TestStatus
from dispatcher.domain.text import join_names
from dispatcher.domain.workdir import relative_to
from dispatcher.repository import history
from dispatcher.system.process import ShouldStop
from dispatcher.system.shell import stopping_at_first_failure
from dispatcher.verifier.gate_run import Examination, run_gate
from dispatcher.verifier.proposal import commit_tests
from dispatcher.workspace.workspace import Workspace
from engines.contract import Exit

_NO_PROGRAM = ")( No language can read this, so a gate that runs the file fails.\n"


def gate_for(gate: str, visible: Sequence[str], held_back: Sequence[str], workdir: str) -> str:
    """Return the gate that runs the held-back tests. It is the same one, unless that names the others."""
    in_gate = partial(relative_to, workdir)
    gates = held_back_gates(gate, list(map(in_gate, visible)), list(map(in_gate, held_back)))
    return each_of([stopping_at_first_failure(each) for each in gates]) if gates[1:] else (gates or [gate])[0]


def refusal_on_base(
    item: ProposedItem,
    prove: Callable[[ProposedItem], Examination],
    candidate: Candidate,
    workspace: Workspace,
    stop: ShouldStop,
) -> Examination | None:
    """Return why the item's held-back tests are unsound, or None if they are run and `prove` takes them.

    If the item's gate leaves them out, as a filter such as `-k` does, the project's may be seen to run them.
    """
    assert item.task.gate
    held_back = item.held_back

    def under(gate: str) -> ProposedItem:
        return replace(item, task=replace(item.task, gate=gate), tests=(*item.tests, *held_back))

    def shows_them(proof: Examination) -> bool:
        is_seen = any(each.has_failed or item.is_refactor for each in outcomes_in(proof.tests, held_back))
        return proof.verdict is Verdict.PASSED and is_seen and not left_unrun(proof.tests, held_back)

    own = under(gate_for(item.task.gate, item.tests, held_back, candidate.criterion.workdir))
    if shows_them(proof := prove(own)):
        return None
    if unrun := left_unrun(proof.tests, held_back):
        return None if shows_them(prove(under(candidate.criterion.gates[0]))) else _never_run(unrun, proof)
    if proof.verdict is Verdict.PASSED and own.task.gate == item.task.gate:
        proof = prove(replace(own, tests=held_back))  # so far, the visible tests may have decided it
        if proof.verdict is Verdict.PASSED and not _depends_on_them(proof, own, candidate, workspace, stop):
            return _never_run(held_back, proof)
    if proof.verdict is Verdict.PASSED:
        return None
    # A reason may quote a test, and may end up in the item's comment.
    details = Exit(proof.gate.code, f"With them, {proof.reason}.\n\n{proof.gate.output}")
    return replace(proof, reason="the held-back tests would show nothing", gate=details)


def failure_on_work(
    candidate: Candidate,
    tests: AcceptanceTests,
    workspace: Workspace,
    verify: Callable[[Candidate], Receipt],
    claimed: Receipt,
) -> str | None:
    """Run the held-back tests, and return what went wrong. None means that they ran and passed.

    `claimed` is the receipt of the work without them.
    """
    paths, criterion = tests.held_back, candidate.criterion
    visible = [path for path in (*tests.paths, *tests.unpinned) if path not in paths]
    gate = gate_for(criterion.gates[-1], visible, paths, criterion.workdir)
    candidate = replace(candidate, criterion=criterion.of_gate(gate))
    receipt = verify(candidate)
    if left_unrun(receipt.tests, paths):
        of_project = verify(replace(candidate, criterion=criterion.of_gate(criterion.gates[0])))
        receipt = of_project if outcomes_in(of_project.tests, paths) else receipt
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
