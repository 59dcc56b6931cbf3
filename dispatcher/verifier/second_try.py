"""Running a gate again when its failure is in doubt."""

from collections.abc import Callable, Collection
from dataclasses import replace

from dispatcher.domain.evidence import Candidate, Receipt, Repeats, Verdict

Verify = Callable[[Candidate], Receipt]
_NARROW_TRIES = 3


def second_try(
    candidate: Candidate, failure: Receipt, verify: Verify, known_flaky: Collection[str] = ()
) -> Receipt:
    """Return the receipt that stands after a failure. A pass names the tests that failed before as `flaky`.

    Running only the failing tests is the quick way to see a failure repeat. A pass takes the whole gate, in a
    fresh checkout, since a first run may leave behind what a second one needs. Tests that are known to be
    flaky, or have just passed alone, get one more try.
    """
    failed = failure.failed_tests
    is_flaky = bool(failed) and failed.issubset(known_flaky)
    if failure.tests and failure.tests.can_narrow and failed and not is_flaky:
        narrow = verify(repeating(candidate, failed, times=_NARROW_TRIES, until_pass=True))
        if narrow.verdict is Verdict.CHECK_FAILED:
            return failure
        is_flaky = narrow.passed
    receipt = verify(candidate)
    if is_flaky and receipt.failed_tests and receipt.failed_tests <= failed.union(known_flaky):
        failed |= receipt.failed_tests
        receipt = verify(candidate)
    return replace(receipt, flaky=tuple(sorted(failed & receipt.passed_tests)))


def repeating(
    candidate: Candidate, tests: Collection[str], *, times: int, until_pass: bool = False
) -> Candidate:
    """Return the same commit as a candidate on which only these tests are judged, `times` times at most."""
    criterion = replace(candidate.criterion, repeats=Repeats(tuple(sorted(tests)), times, until_pass))
    return replace(candidate, criterion=criterion)
