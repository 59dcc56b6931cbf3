"""Maven's Surefire and Failsafe, which write JUnit XML unasked. So `mvnw` needs nothing of its own.

A test's name starts with the folder of its module, as in `core/org.example.SumTest::adds`.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from dispatcher.domain.test_report import TestOutcome, TestReport, TestStatus
from dispatcher.domain.text import strip_controls
from dispatcher.test_runners.contract import GateCommand
from dispatcher.test_runners.junit import written_reports

_REPORTS = "**/target/*-reports/TEST-*.xml"
# Maven stops at a module that fails, and then says how to resume with `-rf`.
_ENDED_EARLY = re.compile(
    r"^\[ERROR\] .*(Compilation failure|The forked VM terminated|There was a timeout|> -rf :)", re.M
)
_ERROR = re.compile(
    r"^\[ERROR\] ((?:.*/)?src/test/.*\.java):\[(\d+),\d+\] (?:error: )?"
    r"(.*(?:\n(?:\[ERROR\])? +(?:symbol|location):.*)*)",
    re.M,
)
_SYNTAX = re.compile(r".* expected$|illegal (start|character)|reached end of file|unclosed |not a statement")


def prepare(command: GateCommand) -> Mapping[str, str]:
    return {}


def read(command: GateCommand, output: str) -> TestReport | None:
    root = command.root
    if not any(any((root / command.workdir).glob("*/" * depth + "pom.xml")) for depth in range(3)):
        return None  # and so no other project's tree is searched
    reports = [
        _in_module(report, path.parents[2].relative_to(root))
        for path, report in written_reports(command, [_REPORTS])
        if (path.parents[2] / "pom.xml").is_file()
    ]
    if _ENDED_EARLY.search(output := strip_controls(output)):
        reports.append(TestReport(tuple(_compile_errors(root, output)), is_complete=False))
    return TestReport.merged(reports)


def _in_module(report: TestReport, module: Path) -> TestReport:
    prefix = f"{module}/" if module.parts else ""
    return replace(report, outcomes=tuple(replace(each, name=prefix + each.name) for each in report.outcomes))


def _compile_errors(root: Path, output: str) -> Iterator[TestOutcome]:
    for path, line, error in reversed(_ERROR.findall(output)):  # of one file, the last counts
        file = path.removeprefix(f"{root}/")
        error = " ".join(error.replace("[ERROR]", "").split())
        # A variable that javac looked for in the test's own class, and not in one of the code's.
        is_misspelt = re.search(
            rf"symbol: variable [a-z]\w* location: class (\S+\.)?{re.escape(Path(file).stem)}$", error
        )
        status = TestStatus.INVALID if is_misspelt or _SYNTAX.match(error) else TestStatus.FAILED
        yield TestOutcome(file, status, file, f"{file}:{line}: {error}")
