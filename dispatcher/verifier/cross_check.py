"""Two more runs of the gate, with the checks of one side and the code of the other.

The checks are the tests and the gate's own files. No pattern can know every way to weaken those, but the
base's own checks, run on the new code, are proof against them all.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

from dispatcher.domain.evidence import Candidate, CheckChanges, CrossCheck, Receipt, Verdict
from dispatcher.domain.patterns import matcher
from dispatcher.domain.record import RunPlan, RunRecord
from dispatcher.repository import history
from dispatcher.repository.mirror import Mirror
from dispatcher.verifier.diff_warnings import CODE
from dispatcher.verifier.gate_files import adds_gate_script, changed_gate_files


@dataclass(frozen=True)
class ChangedPaths:
    """The paths that a commit changes, divided into checks and code."""

    tests: frozenset[str]
    checks: frozenset[str]  # the tests, and the gate's files
    code: frozenset[str]
    only_adds_tests: bool  # each of the checks is a new file of test code, which no other check reads

    @classmethod
    def of(cls, mirror: Mirror, plan: RunPlan, commit: str) -> "ChangedPaths":
        changes = mirror.changes(plan.untouched, commit)
        paths = frozenset(change.path for change in changes)
        tests = frozenset(filter(matcher(mirror.project.tests, "tests"), paths))
        # These count as checks, because linters obey them.
        ignore_files = {path for path in paths if path.rpartition("/")[2] == ".gitignore"}
        gate_files = ignore_files.union(changed_gate_files(mirror, plan.untouched, commit, plan.criterion))
        checks = tests | gate_files
        new_code = {change.path for change in changes if change.status == "A" and CODE.search(change.path)}
        return cls(tests, checks, paths - checks, only_adds_tests=not gate_files and tests <= new_code)


def check_changes(mirror: Mirror, plan: RunPlan, commit: str) -> CheckChanges:
    if adds_gate_script(mirror, plan.untouched, commit, plan.criterion):
        return CheckChanges.SUPPLIED
    return CheckChanges.EDITED if ChangedPaths.of(mirror, plan, commit).checks else CheckChanges.NONE


def needs_cross_check(mirror: Mirror, plan: RunPlan, commit: str, *, base_green: bool) -> bool:
    """Return whether a cross-check could show anything.

    It cannot if no check changed, nor if only checks changed and the base passes its own.
    """
    sides = ChangedPaths.of(mirror, plan, commit)
    return bool(sides.checks) and (mirror.project.cross_check if sides.code else not base_green)


def cross_check(
    mirror: Mirror, record: RunRecord, commit: str, verify: Callable[[Candidate], Receipt]
) -> CrossCheck:
    """Run the gate with the new tests on the base's code, and with the base's checks on the new code."""
    plan, base_green = record.plan, bool(record.progress.base_green)
    sides = ChangedPaths.of(mirror, plan, commit)
    if not sides.code:  # the base's checks with this code are the base, on which the gate has been run
        return CrossCheck(new_tests_fail_on_base=None, base_tests_pass=base_green)

    def mixture(name: str, code: str, checks_from: str, paths: frozenset[str]) -> Candidate:
        tree = history.with_files_of(mirror.path, code, checks_from, paths)
        return plan.candidate(mirror.checkpoint(tree, plan.base, plan.run_id, name))

    def passes(candidate: Candidate) -> bool | None:
        receipt = verify(candidate)
        return None if receipt.verdict is Verdict.CHECK_ERROR else receipt.passed

    on_base = None
    if base_green and sides.tests:  # on a base that is red anyway, a failure would say nothing about them
        on_base = passes(mixture("new-tests", plan.untouched, commit, sides.tests))
    # The base's tests have just passed beside the new ones. On a red base, more rests on that: a new test
    # that patches the code as it is imported would make the result count as proven.
    if base_green and sides.only_adds_tests:
        return CrossCheck(None if on_base is None else not on_base, base_tests_pass=True)
    with_old_checks = mixture("base-tests", commit, plan.untouched, sides.checks)
    check = CrossCheck(None if on_base is None else not on_base, passes(with_old_checks))
    if check.base_tests_pass or not (record.progress.acceptance_red and plan.approved_gate):
        return check
    # The work may rightly have changed an old test, and the approved ones can still prove it.
    approved_gate = plan.criterion.of_gate(plan.approved_gate)
    return replace(check, acceptance_tests_pass=passes(replace(with_old_checks, criterion=approved_gate)))
