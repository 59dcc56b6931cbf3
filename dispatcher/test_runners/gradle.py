"""Gradle, whose test tasks write JUnit XML unasked. So `gradlew` needs nothing of its own.

A test's name starts with the folder of its module, and with its task unless that is `test`, as in
`core/integrationTest/org.example.SumTest::adds`.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from dispatcher.domain.test_report import TestReport
from dispatcher.domain.text import strip_controls
from dispatcher.test_runners.contract import GateCommand
from dispatcher.test_runners.java import compile_errors, has_build_file, in_module
from dispatcher.test_runners.junit import written_reports
from dispatcher.test_runners.report_files import plain_files

_BUILD_FILES = "*.gradle", "*.gradle.kts"
_RESULTS = "**/build/test-results/*"
_ENDED_EARLY = re.compile(r"^BUILD FAILED in ", re.M)  # it starts no task after one has failed
_ERROR = re.compile(
    r"^ *(/.*/src/\w*[tT]est/.*\.java):(\d+): error: (.*)\n.*\n *\^((?:\n +(?:symbol|location):.*)*)", re.M
)


def prepare(command: GateCommand) -> Mapping[str, str]:
    """Have the tests really run. A task is skipped if its results are in place, or in the build cache."""
    if not has_build_file(command, *_BUILD_FILES):
        return {}
    for path in plain_files(command.root, f"{_RESULTS}/binary/results*.bin"):
        with suppress(OSError):
            path.unlink()
    return {"GRADLE_OPTS": f"-Dorg.gradle.caching=false {command.env.get('GRADLE_OPTS', '')}".rstrip()}


def read(command: GateCommand, output: str) -> TestReport | None:
    if not has_build_file(command, *_BUILD_FILES):
        return None
    root = command.root
    listed = {path for pattern in command.report_patterns for path in root.glob(pattern)}
    reports = [
        in_module(report, _prefix(path.parent.relative_to(root)))
        for path, report in written_reports(command, [f"{_RESULTS}/TEST-*.xml"])
        if path not in listed and "/build/tmp/" not in f"/{path.relative_to(root)}"  # a test's own builds
    ]
    if _ENDED_EARLY.search(output := strip_controls(output)):
        errors = ((path, line, error + more) for path, line, error, more in _ERROR.findall(output))
        reports.append(compile_errors(root, errors))
    return TestReport.merged(reports)


def _prefix(results: Path) -> Path:
    module = results.parents[2]
    return module if results.name == "test" else module / results.name
