"""What Maven's and Gradle's reports have in common: modules, and the errors of javac."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from dispatcher.domain.test_report import TestOutcome, TestReport, TestStatus
from dispatcher.test_runners.contract import GateCommand

_SYNTAX = re.compile(r".* expected$|illegal (start|character)|reached end of file|unclosed |not a statement")


def has_build_file(command: GateCommand, *patterns: str) -> bool:
    """Return whether one is within two folders of `workdir`. It spares other projects a search."""
    start = command.root / command.workdir
    return any(any(start.glob("*/" * depth + each)) for depth in range(3) for each in patterns)


def in_module(report: TestReport, module: Path) -> TestReport:
    """Put the module's folder before each name, since two modules may have the same class."""
    prefix = f"{module}/" if module.parts else ""
    return replace(report, outcomes=tuple(replace(each, name=prefix + each.name) for each in report.outcomes))


def compile_errors(root: Path, errors: Iterable[tuple[str, str, str]]) -> TestReport:
    """Return an incomplete report, with an outcome for each error. An error is a path, a line and a text."""
    outcomes = []
    for path, line, text in errors:
        file = path.removeprefix(f"{root}/")
        error = " ".join(text.replace("[ERROR]", "").split())
        # A variable that javac looked for in the test's own class, and not in one of the code's.
        is_misspelt = re.search(
            rf"symbol: variable [a-z]\w* location: class (\S+\.)?{re.escape(Path(file).stem)}$", error
        )
        status = TestStatus.INVALID if is_misspelt or _SYNTAX.match(error) else TestStatus.FAILED
        outcomes.append(TestOutcome(file, status, file, f"{file}:{line}: {error}"))
    return TestReport(tuple(reversed(outcomes)), is_complete=False)  # of one file, the last counts
