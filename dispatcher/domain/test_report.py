"""How each test ended in one run of a gate."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum, auto

from dispatcher.domain.text import clip, counted, join_names, one_line

_NAME_CHARACTERS = 300
_MESSAGE_CHARACTERS = 600
_MOST_MESSAGES = 100
_FAILURES_SHOWN = 10


class TestStatus(StrEnum):
    """Of two outcomes with one name, the one whose status is listed later counts."""

    SKIPPED = auto()  # or expected to fail, or found and never reached
    PASSED = auto()
    FAILED = auto()
    INVALID = auto()  # it fails by a fault of its own, such as an unknown fixture, whatever the code does


@dataclass(frozen=True)
class TestOutcome:
    """One test. A file of tests that cannot be loaded, or is skipped whole, is one outcome under its path.

    A name is the same in every checkout, however the runner is started, and wherever in its file the test
    is. One case of a test with parameters ends in brackets, as `test_add[1-2]` does.
    """

    name: str
    status: TestStatus
    file: str | None = None  # the one that defines it, from the top of the checkout
    message: str = ""  # why it failed

    @property
    def has_failed(self) -> bool:
        return self.status in (TestStatus.FAILED, TestStatus.INVALID)

    @property
    def is_whole_file(self) -> bool:
        return self.name == self.file


def short_name(test: str) -> str:
    """Return a test's name without its file, its suites and its parameters."""
    return re.split("::| > ", test.partition("[")[0])[-1]


def is_named_in(text: str, test: str) -> bool:
    """Return whether prose names a test by the last part of its name, if that is more than a plain word."""
    name = short_name(test)
    is_word = name.isalpha() and name.islower()
    return not is_word and re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text) is not None


@dataclass(frozen=True)
class TestReport:
    outcomes: tuple[TestOutcome, ...]
    is_complete: bool = True  # False if a runner ended early: it crashed, or stopped at a failure
    can_narrow: bool = False  # its runners can be asked to run only some of these tests

    @classmethod
    def merged(cls, reports: Iterable["TestReport | None"]) -> "TestReport | None":
        """Return the reports as one, with each name once, or None if there are none."""
        if not (present := [report for report in reports if report]):
            return None
        outcomes = (outcome for report in present for outcome in report.outcomes)
        rank = {status: place for place, status in enumerate(TestStatus)}
        by_name = {outcome.name: outcome for outcome in sorted(outcomes, key=lambda each: rank[each.status])}
        return cls(
            tuple(by_name[name] for name in sorted(by_name)),
            is_complete=all(report.is_complete for report in present),
            can_narrow=all(report.can_narrow for report in present),
        )

    @property
    def passed(self) -> frozenset[str]:
        return frozenset(each.name for each in self.outcomes if each.status is TestStatus.PASSED)

    @property
    def failed(self) -> frozenset[str]:
        return frozenset(each.name for each in self.outcomes if each.has_failed)

    def moved(self, files: Mapping[str, str]) -> "TestReport":
        """Return it with the names that its tests have once their files are at these new paths."""

        def at_new_path(test: TestOutcome) -> TestOutcome:
            if not (test.file and (path := files.get(test.file))):
                return test
            return replace(test, name=test.name.replace(test.file, path, 1), file=path)

        return replace(self, outcomes=tuple(map(at_new_path, self.outcomes)))

    def cleaned(self, clean: Callable[[str], str]) -> "TestReport":
        """Return it fit to store and show, with its text put through `clean`. Code under test wrote it."""
        explained = set(sorted(self.failed)[:_MOST_MESSAGES])
        outcomes = (
            TestOutcome(
                one_line(clean(each.name), _NAME_CHARACTERS),
                each.status,
                each.file and one_line(clean(each.file), _NAME_CHARACTERS),
                clip(clean(each.message).strip(), _MESSAGE_CHARACTERS) if each.name in explained else "",
            )
            for each in self.outcomes
        )
        return replace(self, outcomes=tuple(outcomes))

    @property
    def headline(self) -> str:
        """The failing tests by name, or else how many passed, as the end of a sentence."""
        if failed := self.failed:
            return f"{join_names(failed, 3)} failed"
        return f"{counted(len(self.passed), 'test')} passed"

    @property
    def failure_text(self) -> str:
        """The failing tests with their messages, to go before a gate's output. It is empty if none failed."""
        failures = [each for each in self.outcomes if each.has_failed]
        lines: list[str] = []
        for each in failures[:_FAILURES_SHOWN]:
            lines += f"FAILED {each.name}", *(f"    {line}" for line in each.message.splitlines())
        if failures[_FAILURES_SHOWN:]:
            lines.append(f"{counted(len(failures) - _FAILURES_SHOWN, 'other test')} failed too.")
        return "\n".join([*lines, "", ""]) if lines else ""
