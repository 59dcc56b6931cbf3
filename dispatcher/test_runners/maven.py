"""Maven's Surefire and Failsafe, which write JUnit XML unasked. So `mvnw` needs nothing of its own.

A test's name starts with the folder of its module, as in `core/org.example.SumTest::adds`.
"""

import re
from collections.abc import Mapping

from dispatcher.domain.test_report import TestReport
from dispatcher.domain.text import strip_controls
from dispatcher.test_runners.contract import GateCommand
from dispatcher.test_runners.java import compile_errors, has_build_file, in_module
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


def prepare(command: GateCommand) -> Mapping[str, str]:
    return {}


def read(command: GateCommand, output: str) -> TestReport | None:
    root = command.root
    if not has_build_file(command, "pom.xml"):
        return None
    reports = [
        in_module(report, path.parents[2].relative_to(root))
        for path, report in written_reports(command, [_REPORTS])
        if (path.parents[2] / "pom.xml").is_file()
    ]
    if _ENDED_EARLY.search(output := strip_controls(output)):
        reports.append(compile_errors(root, _ERROR.findall(output)))
    return TestReport.merged(reports)
