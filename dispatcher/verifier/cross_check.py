"""Two more runs of the gate, with the tests of one side and the code of the other."""

from collections.abc import Callable

from dispatcher.domain.evidence import Candidate, CrossCheck, Receipt, Verdict
from dispatcher.domain.record import Plan
from dispatcher.verifier.criterion import matcher
from dispatcher.workspace import history
from dispatcher.workspace.mirror import Mirror


def has_two_sides(mirror: Mirror, base: str, commit: str) -> bool:
    """If only tests changed, or only code, then both mixtures are trees that the gate has seen."""
    is_test = matcher(mirror.project.tests, "tests")
    return len({is_test(change.path) for change in mirror.changes(base, commit)}) == 2


def cross_check(
    mirror: Mirror, plan: Plan, commit: str, verify: Callable[[Candidate], Receipt], *, base_green: bool
) -> CrossCheck:
    is_test = matcher(mirror.project.tests, "tests")
    tests = [change.path for change in mirror.changes(plan.base, commit) if is_test(change.path)]

    def passes(name: str, code: str, tests_from: str) -> bool | None:
        tree = history.with_files_of(mirror.path, code, tests_from, tests)
        mixture = mirror.checkpoint(tree, plan.base, plan.run_id, name)
        receipt = verify(Candidate(plan.base, mixture, plan.criterion))
        return None if receipt.verdict is Verdict.CHECK_ERROR else receipt.passed

    # On a base that is red anyway, a failure would say nothing about the new tests.
    on_base = passes("new-tests", plan.base, commit) if base_green else None
    return CrossCheck(
        new_tests_fail_on_base=None if on_base is None else not on_base,
        base_tests_pass=passes("base-tests", commit, plan.base),
    )
