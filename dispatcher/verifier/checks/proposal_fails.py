"""The check of a proposal: its gate has to fail on the base with its tests, or for a refactor to pass."""

import re
from dataclasses import replace
from functools import partial

from dispatcher.domain.evidence import Candidate, Verdict
from dispatcher.domain.proposal import Proposal, ProposedItem
from dispatcher.domain.text import clip, join_names, one_line
from dispatcher.errors import UsageError
from dispatcher.system.process import ShouldStop
from dispatcher.verifier.faulty_tests import misspelling, unknown_names, why_faulty
from dispatcher.verifier.gate_objection import objection
from dispatcher.verifier.gate_run import Examination, gate_runs
from dispatcher.verifier.held_back import refusal_on_base
from dispatcher.verifier.proposal import check_no_test_is_left_out, commit_tests, read_proposal
from dispatcher.workspace.workspace import Workspace
from engines.contract import Exit

_OUTPUT_CHARACTERS = 7_000  # for all items together, so that the receipt cuts none of them out
_WHERE = "on the base with the proposal's tests"
_FAILS_OTHERWISE = (
    "With these tests the project's gate fails too, in another way. If it objects to the tests themselves, "
    "as a formatter may, put that right now: the work cannot edit them."
)


def check(candidate: Candidate, workspace: Workspace, stop: ShouldStop) -> Examination:
    """Pass the candidate if its proposal is well formed, and each of its gates ends twice as it must."""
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
    prove = partial(_prove, text=proposal.text, candidate=candidate, workspace=workspace, stop=stop)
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
    outputs = [(each.tests.failure_text if each.tests else "") + each.gate.output for each in failures]
    if other := objection(proposal.tests, failures, candidate, workspace, stop):
        outputs.append(f"{_FAILS_OTHERWISE}\n{other}")
    output = "\n".join(clip(each, _OUTPUT_CHARACTERS // len(outputs)) for each in outputs)
    reason = (
        failures[0].reason if len(items) == 1 else "each gate ended as it must on the base with its tests"
    )
    environment = failures[0].environment
    return Examination(
        Verdict.PASSED, reason, Exit(0, output), environment=environment, has_objection=bool(other)
    )


def _prove(
    item: ProposedItem, text: str, candidate: Candidate, workspace: Workspace, stop: ShouldStop
) -> Examination:
    """Run an item's gate twice. `text` is the whole proposal's."""
    assert item.task.gate
    workdir = candidate.criterion.workdir
    tests = commit_tests(workspace.mirror, candidate, item.tests, workspace.run_id)
    on_base = replace(candidate, commit=tests, criterion=candidate.criterion.of_gate(item.task.gate))
    with gate_runs(on_base, workspace, stop) as runs:
        first = next(runs)
        if item.is_refactor:
            refusal = _unless_pinning(item, first) or _unless_pinning(item, next(runs))
            return refusal or replace(first, reason=f"the gate passes {_WHERE}, as it must for a refactor")
        if first.gate.code == 0:
            reason = (
                f"the gate passes {_WHERE}, so it could not show that the work is done. It has to fail now"
            )
            return Examination(Verdict.CHECK_FAILED, reason, first.gate, tests=first.tests)
        if refusal := _unless_fair(item, first, workdir) or _unless_spelt_right(
            first, text, on_base, workspace
        ):
            return refusal
        second = next(runs)
    if second.gate.code == 0 or (_failed(first) and _failed(first).isdisjoint(_failed(second))):
        reason = f"the gate failed {_WHERE}, and then passed or failed otherwise. It has to fail every time"
        return Examination(Verdict.CHECK_FAILED, reason, first.gate)
    reason = f"{first.reason} {_WHERE}, and failed again when repeated"
    return _unless_fair(item, second, workdir) or replace(first, verdict=Verdict.PASSED, reason=reason)


def _unless_fair(item: ProposedItem, run: Examination, workdir: str) -> Examination | None:
    """Return a refusal, unless the gate has failed in a way that the work could put right."""
    if run.gate.code is None:
        return replace(run, reason=f"{run.reason}. It has to end, and fail, {_WHERE}")
    own = [each for each in (run.tests.outcomes if run.tests else ()) if each.file in item.tests]
    if fault := why_faulty(
        item.task.gate or "", item.tests, run.gate.code, run.gate.output, run.tests, workdir
    ):
        reason = f"the gate's failure shows nothing, because {fault}"
    elif run.rewritten:
        reason = f"the gate changes tracked files, so it could never pass: {join_names(run.rewritten)}"
    elif own and not any(each.has_failed for each in own):
        reason = "the gate fails, but none of the proposal's tests does"
    else:
        return None
    return replace(run, verdict=Verdict.CHECK_ERROR, reason=reason)


def _unless_spelt_right(
    run: Examination, text: str, on_base: Candidate, workspace: Workspace
) -> Examination | None:
    if not (unknown := unknown_names(run.gate.output)):
        return None
    pattern = r"(def|fn|func|function|class|const|exports\.) *[[:alnum:]_]+"
    _, found = workspace.mirror.git.answer("grep", "-I", "-h", "-o", "-w", "-E", pattern, on_base.base)
    reason = misspelling(unknown, text, set(re.findall(r"\w+$", found, re.MULTILINE)))
    return replace(run, verdict=Verdict.CHECK_ERROR, reason=reason) if reason else None


def _unless_pinning(item: ProposedItem, run: Examination) -> Examination | None:
    """Return a refusal, unless the tests of a refactor have passed."""
    if run.verdict is not Verdict.PASSED:
        return replace(run, reason=f"{run.reason} {_WHERE}. The tests of a refactor have to pass now")
    if not item.tests or (run.tests and not run.tests.passed):
        reason = "a refactor needs tests that pin today's behaviour, and none was seen to pass"
        return replace(run, verdict=Verdict.CHECK_ERROR, reason=reason)
    return None


def _failed(run: Examination) -> frozenset[str]:
    return run.tests.failed if run.tests else frozenset()
