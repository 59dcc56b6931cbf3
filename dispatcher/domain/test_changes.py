"""What a change did to each test: a comparison of the base's report with the work's."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace

from dispatcher.domain.test_report import TestOutcome, TestReport, TestStatus
from dispatcher.domain.text import join_names

_NO_TESTS = TestReport(())


@dataclass(frozen=True)
class TestChanges:
    """Each list holds names of tests, in order. A test is in one list at most."""

    fixed: tuple[str, ...] = ()  # it failed on the base, and passes
    added: tuple[str, ...] = ()  # the base lacks it, and it passes
    broken: tuple[str, ...] = ()  # it fails, and did not on the base
    missing: tuple[str, ...] = ()  # it ran on the base, and does not run
    flaky: tuple[str, ...] = ()  # it has both failed and passed on one tree
    already_failing: tuple[str, ...] = ()
    still_pass: int = 0
    files: tuple[str, ...] = ()  # the changed files that define a test, on either side
    removed_as_approved: tuple[str, ...] = ()  # those of `missing` whose removal a proposal has asked for
    ended_early: bool = False  # a runner that should have got to its end did not

    @property
    def has_only_old_failures(self) -> bool:
        """Whether some tests fail, and each of them fails on the base too."""
        return bool(self.already_failing) and not (self.broken or self.missing)

    def corrected(self, *, flaky: Collection[str], broken: Collection[str]) -> "TestChanges":
        """Return it with these tests moved to those lists, now that they have been run again."""
        return replace(
            self,
            fixed=tuple(name for name in self.fixed if name not in flaky),
            flaky=tuple(sorted({*self.flaky, *flaky}.difference(broken))),
            broken=tuple(sorted({*self.broken, *broken})),
        )

    def __str__(self) -> str:
        """Return words such as "fixes test_x; adds 2; 412 still pass"."""
        parts = (
            self.fixed and f"fixes {join_names(self.fixed, 3)}",
            self.broken and f"fails {join_names(self.broken, 3)}",
            self.missing and f"no longer runs {join_names(self.missing, 3)}",
            self.added and f"adds {len(self.added):,}",
            self.flaky and f"flaky: {join_names(self.flaky, 3)}",
            self.already_failing and f"{len(self.already_failing):,} failed already",
            f"{self.still_pass:,} still {'passes' if self.still_pass == 1 else 'pass'}",
        )
        return "; ".join(part for part in parts if part)


def compare(
    base: TestReport | None,
    work: TestReport | None,
    changed: Collection[str],
    *,
    is_green: bool,
    flaky: Collection[str] = (),
    may_go: Callable[[TestOutcome], bool] = lambda _: False,
) -> TestChanges | None:
    """Return what the work did to the tests, or None if neither gate gave outcomes.

    `changed` are the paths in which the trees differ. A red gate may have stopped before it reached a test,
    so only a green one shows that an absent test is missing. `may_go` holds for a test that an approved
    proposal removes, or lets the work remove.
    """
    if not (base or work):
        return None
    base, work = base or _NO_TESTS, work or _NO_TESTS
    before = {each.name: each for each in base.outcomes}
    unloaded = {each.name for each in base.outcomes if each.is_whole_file and each.has_failed}
    fixed, added, broken, already_failing, skipped = (list[str]() for _ in range(5))
    still_pass = 0
    for test in (each for each in work.outcomes if each.name not in flaky):
        old = before.get(test.name)
        failed_before = old.has_failed if old else test.file in unloaded
        if test.has_failed:
            (already_failing if old and old.has_failed else broken).append(test.name)
        elif test.status is TestStatus.SKIPPED:
            skipped += [test.name] if failed_before or (old and old.status is TestStatus.PASSED) else []
        elif failed_before:
            fixed.append(test.name)
        elif not old and (base.is_complete or test.file in changed):
            added.append(test.name)
        else:
            still_pass += 1
    files = {each.file for each in (*base.outcomes, *work.outcomes) if each.file}
    always_ends_early = bool(base.passed) and not (base.is_complete or base.failed)
    absent = _absent(base, work) if is_green else []
    return TestChanges(
        fixed=tuple(fixed),
        added=tuple(added),
        broken=tuple(broken),
        missing=tuple(
            sorted([*(skipped if is_green or work.is_complete else ()), *(each.name for each in absent)])
        ),
        flaky=tuple(sorted(flaky)),
        already_failing=tuple(already_failing),
        still_pass=still_pass,
        files=tuple(sorted(files.intersection(changed))),
        removed_as_approved=tuple(each.name for each in absent if not each.has_failed and may_go(each)),
        ended_early=is_green and not (work.is_complete or always_ends_early),
    )


def _absent(base: TestReport, work: TestReport) -> list[TestOutcome]:
    """Return the tests that ran on the base, or that it did not get to, and that the work does not report.

    The name of a case may hold a time or a random value. So a case that passed is absent only if its test has
    fewer cases now.
    """
    names = {each.name for each in work.outcomes}
    loaded = {each.file for each in work.outcomes}
    fewer = _cases(base.outcomes) - _cases(work.outcomes)
    return [
        each
        for each in base.outcomes
        if (each.status is not TestStatus.SKIPPED or not base.is_complete)
        and each.name not in names
        and not (each.is_whole_file and each.file in loaded)
        and (each.status is not TestStatus.PASSED or _test_of(each.name) in fewer)
    ]


def _cases(outcomes: Iterable[TestOutcome]) -> Counter[str]:
    return Counter(_test_of(each.name) for each in outcomes if each.status is not TestStatus.SKIPPED)


def _test_of(case: str) -> str:
    return re.sub(r"\[.*", "", case)
