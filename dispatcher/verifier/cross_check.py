"""Two more runs of the gate, with the checks of one side and the code of the other.

The checks are the tests and the gate's own files. No pattern can know every way to weaken those, but the
base's own checks, run on the new code, are proof against them all.
"""

from collections.abc import Callable
from dataclasses import dataclass

from dispatcher.domain.evidence import Candidate, CrossCheck, Receipt, Verdict
from dispatcher.domain.record import RunPlan
from dispatcher.repository import history
from dispatcher.repository.mirror import Mirror
from dispatcher.verifier.criterion import matcher
from dispatcher.verifier.gate_files import changed_gate_files


@dataclass(frozen=True)
class ChangedPaths:
    """The paths that a commit changes, divided into checks and code."""

    tests: frozenset[str]
    checks: frozenset[str]  # the tests, and the gate's files
    code: frozenset[str]

    @classmethod
    def of(cls, mirror: Mirror, plan: RunPlan, commit: str) -> "ChangedPaths":
        paths = frozenset(change.path for change in mirror.changes(plan.base, commit))
        tests = frozenset(filter(matcher(mirror.project.tests, "tests"), paths))
        # These count as checks, because linters obey them.
        ignore_files = {path for path in paths if path.rpartition("/")[2] == ".gitignore"}
        checks = tests.union(ignore_files, changed_gate_files(mirror, plan.base, commit, plan.criterion))
        return cls(tests, checks, paths - checks)


def needs_cross_check(mirror: Mirror, plan: RunPlan, commit: str, *, base_green: bool) -> bool:
    """Return whether a cross-check could show anything.

    It cannot if no check changed, nor if only checks changed and the base passes its own.
    """
    sides = ChangedPaths.of(mirror, plan, commit)
    return bool(sides.checks) and (mirror.project.cross_check if sides.code else not base_green)


def cross_check(
    mirror: Mirror, plan: RunPlan, commit: str, verify: Callable[[Candidate], Receipt], *, base_green: bool
) -> CrossCheck:
    """Run the gate with the new tests on the base's code, and with the base's checks on the new code."""
    sides = ChangedPaths.of(mirror, plan, commit)
    if not sides.code:  # the base's checks with this code are the base, on which the gate has been run
        return CrossCheck(new_tests_fail_on_base=None, base_tests_pass=base_green)

    def passes(name: str, code: str, checks_from: str, paths: frozenset[str]) -> bool | None:
        tree = history.with_files_of(mirror.path, code, checks_from, paths)
        mixture = mirror.checkpoint(tree, plan.base, plan.run_id, name)
        receipt = verify(plan.candidate(mixture))
        return None if receipt.verdict is Verdict.CHECK_ERROR else receipt.passed

    # On a base that is red anyway, a failure would say nothing about the new tests.
    on_base = passes("new-tests", plan.base, commit, sides.tests) if base_green and sides.tests else None
    return CrossCheck(
        new_tests_fail_on_base=None if on_base is None else not on_base,
        base_tests_pass=passes("base-tests", commit, plan.base, sides.checks),
    )
