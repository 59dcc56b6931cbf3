"""What has both failed and passed on one commit of merged results, and whose fault that is."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from dispatcher.domain.evidence import Receipt
from dispatcher.domain.record import RunRecord
from dispatcher.domain.text import join_names


@dataclass(frozen=True)
class Flakes:
    of_gate: bool  # the gate as a whole has both failed and passed
    tests: frozenset[str]  # the project's
    own_tests: frozenset[str]  # those that a result adds or fixes, which are its own fault

    @classmethod
    def among(cls, runs: Iterable[Sequence[Receipt]], own_tests: Collection[str]) -> "Flakes":
        """Each of `runs` has the receipts of one commit."""
        of_gate = False
        tests: frozenset[str] = frozenset()
        for receipts in runs:
            of_gate |= len({receipt.passed for receipt in receipts}) > 1
            failed = {name for receipt in receipts for name in receipt.failed_tests}
            tests |= {name for receipt in receipts for name in receipt.passed_tests & failed}
        return cls(of_gate, tests.difference(own_tests), tests.intersection(own_tests))

    def remarks(self, own_tests: Collection[str], known: Collection[str]) -> Iterator[str]:
        """Yield the remarks for a result that lands. `known` are the tests that were flaky before."""
        both = "both failed and passed on one commit"
        if own := self.own_tests.intersection(own_tests):
            yield f"! It adds or fixes a test that {both}: {join_names(own)}."
        if new := self.tests.difference(known):
            cause = "That had not been seen before, so what has just landed may be the cause."
            yield f"{join_names(new)} {both}. {cause}"
        if old := self.tests.intersection(known):
            yield f"{join_names(old)} {both}, and had been flaky before."
        if self.of_gate and not (self.tests or self.own_tests):
            yield f"The gate {both}, so it may be flaky."


def own_tests_of(records: Iterable[RunRecord]) -> frozenset[str]:
    """Return the tests that these runs have added or fixed."""
    changes = (record.progress.tests for record in records)
    return frozenset(name for tests in changes if tests for name in (*tests.added, *tests.fixed))


def may_be_two_flakes(first: Receipt, second: Receipt, known: Collection[str]) -> bool:
    """Return whether the second failure is of other tests than the first, or only of known flaky ones."""
    repeated = first.failed_tests & second.failed_tests
    return not (first.passed or second.passed) and bool(second.failed_tests) and repeated.issubset(known)
