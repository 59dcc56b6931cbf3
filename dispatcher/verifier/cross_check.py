"""Running the gate on the trees that a green result is compared with. This observes, and `weigh` concludes.

No pattern can know every way to weaken a check, but the base's own checks, run on the new code, are proof
against them all.
"""

import signal
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cached_property

from dispatcher.domain.evidence import NOTHING_COMPARED, Candidate, CrossCheck, Receipt, Verdict
from dispatcher.domain.record import RunRecord
from dispatcher.domain.test_changes import TestChanges
from dispatcher.domain.test_report import TestReport, short_name
from dispatcher.domain.text import one_line
from dispatcher.repository.mirror import Mirror
from dispatcher.verifier.breakage import broken_trees
from dispatcher.verifier.gate_files import adds_gate_script
from dispatcher.verifier.scope import approved_for_change
from dispatcher.verifier.second_try import Verify, repeating, second_try
from dispatcher.verifier.sides import Sides

_REPEATS_ON_WORK = 10
_REPEATS_ON_BASE = 30  # more, so that a test which is as flaky there is nearly always seen to be
_MOST_BROKEN_TREES = 15
_MOST_FILES_TRIED = 5
_CUT_SHORT = None, 128 + signal.SIGKILL  # exit codes, by the timeout and for lack of memory


def lacks_cross_check(mirror: Mirror, record: RunRecord, commit: str) -> bool:
    """Return whether a green result is in doubt until it has been cross-checked."""
    tests = record.progress.tests or TestChanges()
    sides = Sides.of(mirror, record.plan, commit, tests.files)
    is_wanted = mirror.project.cross_check if sides.code else not record.progress.base_green
    has_new_flake = not set(tests.flaky).issubset(record.plan.known_flaky)
    return bool(record.progress.failures) or has_new_flake or (sides.changes_checks and is_wanted)


@dataclass(frozen=True)
class CrossChecker:
    """Compares the commit of one green run with other trees."""

    mirror: Mirror
    record: RunRecord
    commit: str
    redact: Callable[[str], str]
    verify: Verify  # always runs the gate
    recall: Callable[[Candidate], Receipt | None]  # a recent receipt for the same tree

    def run(self) -> CrossCheck | None:
        """Return what was seen, or None if there was nothing to look for."""
        check = self._repeat_flaky_tests(self._repeat_base(NOTHING_COMPARED))
        sides = self._sides
        if check.base_fails_again:
            sides = sides.for_proof([name for name in self._tests.fixed if name not in check.flaky])
            check = replace(check, fixed_by=self._shown(self._needed_files(sides)))
        if (edited := self._edited_checks(sides)) <= sides.doubtful | sides.inferred:
            check = replace(check, doubtful=self._shown(edited))
        if sides.changes_checks:
            check = self._swap_checks(check, sides)
        if self.record.progress.acceptance_green and self.mirror.project.cross_check:
            check = replace(check, notices_breakage=self._notices_breakage(sides))
        return None if check == NOTHING_COMPARED and not self.record.progress.failures else check

    def has_tests_that_fail_on(self, other: "CrossChecker") -> bool:
        """Return whether this work has new tests that are not seen to pass on the code of the other."""
        sides = self._sides
        if not (self.mirror.project.cross_check and (sides.tests or sides.inline)):
            return False
        trees = sides.tests_on(other._sides)
        return bool(trees) and all(self._new_tests_fail(sides, tree) is not False for tree in trees)

    @cached_property
    def _sides(self) -> Sides:
        return Sides.of(self.mirror, self.record.plan, self.commit, self._tests.files)

    @cached_property
    def _tests(self) -> TestChanges:
        return self.record.progress.tests or TestChanges()

    def _repeat_base(self, check: CrossCheck) -> CrossCheck:
        """Run again what failed on the base. Doing so after the work has passed rules out an outage too."""
        plan, progress = self.record.plan, self.record.progress
        if plan.tests is None and adds_gate_script(self.mirror, plan.untouched, self.commit, plan.criterion):
            return check  # the engine wrote the check, so its failure on the base shows nothing
        failures = (
            (plan.base_candidate, progress.base_failure),
            (plan.acceptance_candidate, progress.acceptance_failure),  # last, since it decides
        )
        for candidate, failure in failures:
            if candidate and failure:
                again = self.verify(candidate)
                flaky = {*check.flaky, *again.passed_tests.intersection(failure.tests)}
                is_same = failure.is_repeated_by(again, {*flaky, *plan.known_flaky, *self._tests.flaky})
                check = replace(check, base_fails_again=is_same, flaky=tuple(sorted(flaky)))
                check = replace(check, base_passed_again=again.passed)
        return check

    def _needed_files(self, sides: Sides) -> Collection[str]:
        """Return the files of code without which the check fails. Return all, if that is slow to find."""
        plan, progress = self.record.plan, self.record.progress
        check = plan.acceptance_candidate if progress.acceptance_failure else plan.base_candidate
        assert check
        on_base = self.recall(check)
        can_narrow = bool(self._tests.fixed and on_base and on_base.tests and on_base.tests.can_narrow)
        is_quick = progress.acceptance_failure or can_narrow
        if not (is_quick and self.mirror.project.cross_check and 1 < len(sides.code) <= _MOST_FILES_TRIED):
            return sides.code

        def is_needed(path: str) -> bool:
            tree = replace(sides, doubtful=sides.doubtful | {path}).base_checks_on_work()
            candidate = replace(self._candidate("without-file", tree), criterion=check.criterion)
            if can_narrow:
                candidate = repeating(candidate, self._tests.fixed, times=1)
            return not self._judge(candidate).passed

        return list(filter(is_needed, sides.code)) or sides.code

    def _repeat_flaky_tests(self, check: CrossCheck) -> CrossCheck:
        """Find the tests that fail now and then on the work, and never on the base."""
        plan = self.record.plan
        if not (suspects := set(self._tests.flaky).difference(plan.known_flaky)):
            return check
        on_work = self.verify(repeating(plan.candidate(self.commit), suspects, times=_REPEATS_ON_WORK))
        if on_work.passed:
            return replace(check, intermittent=())
        suspects = suspects & on_work.failed_tests or suspects  # all, if they could not be repeated
        on_base = self.verify(repeating(plan.base_candidate, suspects, times=_REPEATS_ON_BASE))
        return replace(check, intermittent=tuple(sorted(suspects - on_base.failed_tests)))

    def _swap_checks(self, check: CrossCheck, sides: Sides) -> CrossCheck:
        """Run the work's tests on the base's code, and the base's checks on the work's code."""
        base_green = bool(self.record.progress.base_green or check.base_passed_again)
        if not sides.code:  # the base's checks with this code are the base, on which the gate has been run
            return check if base_green else replace(check, changes_checks=True, base_tests_pass=False)
        if not self.mirror.project.cross_check:
            return replace(check, base_fails_again=None)  # nothing can be proven without these runs
        check = replace(check, changes_checks=True)
        # On a base that is red anyway, a failure would say nothing about the new tests.
        if base_green and (sides.tests or sides.inline):
            have_failed = self._new_tests_fail(sides, sides.new_tests_on_base())
            check = replace(check, new_tests_fail_on_base=have_failed)
        # On a red base more rests on it: a new test that patches the code as it is imported would be proof.
        if base_green and sides.only_adds_tests:
            return replace(check, base_tests_pass=True)
        return self._run_base_checks(check, sides)

    def _new_tests_fail(self, sides: Sides, tree: str) -> bool | None:
        """Run only the tests of the changed files, where that can decide. Otherwise run the whole gate.

        A file's tests are run together, since a new one may need what an earlier one has left behind.
        """
        candidate = self._candidate("new-tests", tree)
        changed = sides.tests | sides.inline
        on_work = self.recall(self.record.plan.candidate(self.commit))
        report = on_work.tests if on_work else None
        if report and report.can_narrow and changed.issubset(self._tests.files):
            names = [
                each.name for each in report.outcomes if each.file in changed and each.name in report.passed
            ]
            if 0 < len(names) < len(report.passed):
                narrow = self._judge(repeating(candidate, names, times=1))
                if narrow.passed:
                    return False
                if narrow.exit_code not in (0, *_CUT_SHORT) and not narrow.tests:  # as on a type error
                    return True
                if narrow.tests and self._has_new_failure(narrow.tests, sides):
                    return True
        return self._shows_new_failure(self._judge(candidate), sides)

    def _run_base_checks(self, check: CrossCheck, sides: Sides) -> CrossCheck:
        plan = self.record.plan
        candidate = self._candidate("base-tests", sides.base_checks_on_work())
        receipt = self._judge(candidate)
        if not receipt.passed and _may_be_flaky(receipt, sides):
            receipt = second_try(candidate, receipt, self.verify, plan.known_flaky)
        failing = receipt.failed_tests.difference(self._tests.already_failing)
        passes = self._passes(receipt, self._tests.fixed)
        check = replace(check, base_tests_pass=passes, failing_base_tests=tuple(sorted(failing)))
        progress = self.record.progress
        if passes or not (
            plan.acceptance_candidate and (progress.acceptance_red or progress.acceptance_green)
        ):
            return check
        # The work may rightly have changed an old test, and the approved ones can still prove it.
        approved = self._judge(replace(candidate, criterion=plan.acceptance_candidate.criterion))
        failed = progress.acceptance_failure.tests if progress.acceptance_failure else ()
        fixed = [name for name in self._tests.fixed if name in failed or name.partition("::")[0] in failed]
        outcomes = receipt.tests.outcomes if receipt.tests else ()
        edited = self._edited_checks(sides)
        to_change = edited.union(each.file for each in outcomes if each.file and each.name in failing)
        return replace(
            check,
            acceptance_tests_pass=self._passes(approved, fixed),
            were_to_change=bool(edited) and all(map(approved_for_change(plan), to_change)),
        )

    def _notices_breakage(self, sides: Sides) -> bool | None:
        """Return whether the approved tests fail for each broken hunk, or None if that cannot be told."""
        approved = self.record.plan.acceptance_candidate
        assert approved
        runs = 0
        has_noticed = None
        for trees in broken_trees(sides):
            verdicts = []
            for tree in trees:
                if (runs := runs + 1) > _MOST_BROKEN_TREES:
                    return None
                candidate = replace(self._candidate("broken", tree), criterion=approved.criterion)
                verdicts.append(self._fails_a_test(self._judge(candidate)))
                if verdicts[-1]:
                    has_noticed = True
                    break
            if False in verdicts and True not in verdicts:
                return False
        return has_noticed

    def _fails_a_test(self, receipt: Receipt) -> bool | None:
        """Return None if the tree did not get as far as its tests, as when it does not compile."""
        if receipt.passed:
            return False
        if not self.record.progress.tests:
            return True if receipt.exit_code else None
        failures = (each for each in (receipt.tests.outcomes if receipt.tests else ()) if each.has_failed)
        flaky = self.record.plan.known_flaky
        return any(not each.is_whole_file and each.name not in flaky for each in failures) or None

    def _shows_new_failure(self, receipt: Receipt, sides: Sides) -> bool | None:
        """Return whether a new or changed test has failed. Without outcomes, any failure counts."""
        if receipt.exit_code in _CUT_SHORT or receipt.verdict is Verdict.CHECK_ERROR:
            return None
        if receipt.passed or not (receipt.tests and (receipt.tests.failed or receipt.tests.is_complete)):
            return not receipt.passed
        return self._has_new_failure(receipt.tests, sides)

    def _has_new_failure(self, report: TestReport, sides: Sides) -> bool:
        changed = sides.tests | sides.inline
        shares_support = not changed.issubset(self._tests.files)  # any test may read what has changed
        return any(
            (shares_support or each.file in changed or each.name in self._tests.added)
            and each.name not in self.record.plan.known_flaky
            for each in report.outcomes
            if each.has_failed
        )

    def _edited_checks(self, sides: Sides) -> set[str]:
        paths = sides.checks | sides.inline | sides.doubtful
        return {p for p in paths if p not in sides.tests or self.mirror.tracks(self.record.plan.untouched, p)}

    def _passes(self, receipt: Receipt, tests: Collection[str] = ()) -> bool | None:
        if receipt.verdict is Verdict.CHECK_ERROR:
            return None
        # The work may have moved a test's file.
        return receipt.passed and set(map(short_name, receipt.passed_tests)).issuperset(
            map(short_name, tests)
        )

    def _shown(self, paths: Collection[str]) -> tuple[str, ...]:
        """The engine has chosen these names, and they need not be printable."""
        return tuple(one_line(self.redact(path), 300) for path in sorted(paths))

    def _candidate(self, name: str, tree: str) -> Candidate:
        plan = self.record.plan
        return plan.candidate(self.mirror.checkpoint(tree, plan.base, plan.run_id, name))

    def _judge(self, candidate: Candidate) -> Receipt:
        """A tree is judged once. A revision, for one, often brings the same new tests again."""
        return self.recall(candidate) or self.verify(candidate)


def _may_be_flaky(receipt: Receipt, sides: Sides) -> bool:
    """A test in a file that the work has edited fails for that reason, and is not worth another run."""
    files = {each.file for each in (receipt.tests.outcomes if receipt.tests else ()) if each.has_failed}
    return bool(files) and files.isdisjoint(sides.checks | sides.inline)
