"""JUnit XML that a gate writes by itself, at the paths that the project gives in `test_reports`."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, partial
from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from dispatcher.domain.test_report import TestOutcome, TestReport, TestStatus
from dispatcher.test_runners.contract import GateCommand
from dispatcher.test_runners.report_files import contents

_STARTED = "started"
# The address or hash of an object, and the line by which RSpec names an example that has no description.
_UNSTABLE = re.compile(r"(?<=\w):0x[0-9a-f]{8,}|(?<=[\w;])@[0-9a-f]{6,8}\b|(?<=\.rb):\d+")


def prepare(command: GateCommand) -> Mapping[str, str]:
    (command.folder / _STARTED).touch()  # the file system's clock may differ from the worker's
    return {}


def read(command: GateCommand, output: str) -> TestReport | None:
    return TestReport.merged(report for _, report in written_reports(command, command.report_patterns))


def written_reports(command: GateCommand, patterns: Iterable[str]) -> Iterator[tuple[Path, TestReport]]:
    """Yield each report that this command wrote. An older file says nothing of this run."""
    if not (marker := command.folder / _STARTED).is_file():
        return
    started = marker.stat().st_ctime_ns
    for pattern in patterns:
        for path, content in contents(command.root, pattern):
            # A copy may keep an old time of modification, and a tracked file may have one in the future.
            if min(path.stat().st_mtime_ns, path.stat().st_ctime_ns) >= started:
                yield path, _report(command.root, path, content)


def _report(root: Path, path: Path, content: bytes) -> TestReport:
    top = _parse(content)
    if top is None or top.tag not in ("testsuite", "testsuites"):
        return TestReport((), is_complete=False)
    find_file = cache(partial(_find_file, root, path))
    outcomes = []
    for suite in top.iter():
        for case in suite.findall("testcase"):
            group = case.get("classname") or suite.get("name", "")
            file = find_file(case.get("file") or suite.get("file", ""), group)
            name = _name(group, case.get("name", "")).replace(f"{root}/", "")
            # Surefire and nextest list the failed tries of a test that then passed under other tags.
            if failures := [*case.findall("failure"), *case.findall("error")]:
                outcomes.append(TestOutcome(name, TestStatus.FAILED, file, _message(failures[0])))
            elif case.find("skipped") is not None or case.get("status") in ("notrun", "disabled", "skipped"):
                outcomes.append(TestOutcome(name, TestStatus.SKIPPED, file))
            else:
                outcomes.append(TestOutcome(name, TestStatus.PASSED, file))
    return TestReport(tuple(outcomes))


def _parse(content: bytes) -> Element | None:
    """Return None for malformed XML, and for any with a document type, since that can define entities."""

    def refuse(*_: object) -> None:
        raise ValueError

    builder = TreeBuilder()
    parser = expat.ParserCreate()
    parser.StartDoctypeDeclHandler = refuse
    parser.StartElementHandler = builder.start
    parser.EndElementHandler = builder.end
    parser.CharacterDataHandler = builder.data
    try:
        parser.Parse(content, True)
    except (expat.ExpatError, ValueError, LookupError):  # the last is an unknown encoding
        return None
    return builder.close()


def _name(group: str, test: str) -> str:
    test = re.sub(r' with data set "?(.*?)"?$', r"[\1]", test.strip())  # PHPUnit
    parts = dict.fromkeys(filter(None, [group.strip(), test.removesuffix("()")]))  # Jest gives one text twice
    return _UNSTABLE.sub("", "::".join(parts))


def _message(failure: Element) -> str:
    """The attribute `message` may be absent, or only the first line of the text."""
    message = failure.get("message", "")
    text = re.split(r"\n\s+at |\nstack backtrace:|\nnote: run with", failure.text or "", maxsplit=1)[
        0
    ].strip()
    return text if text.startswith(message) else message


def _find_file(root: Path, report: Path, given: str, group: str) -> str | None:
    """Return the file that a report names, or else that of a Java class or Python module of this name.

    It is looked for from each folder above the report, since a runner may start in any of them.
    """
    parts = group.partition("$")[0].split(".") if re.fullmatch(r"\w+(\.\w+)*(\$.*)?", group) else []
    stems = ["/".join(parts[:length]) for length in range(len(parts), 0, -1)]
    places = "src/test/java/{}.java", "src/test/kotlin/{}.kt", "src/test/groovy/{}.groovy", "{}.py"
    names = [given] if given else [place.format(stem) for stem in stems for place in places]
    for folder in (each for each in report.parents if each.is_relative_to(root)):
        for path in (os.path.normpath(folder / name) for name in names):
            if Path(path).is_relative_to(root) and os.path.isfile(path):  # noqa: PTH113
                return str(Path(path).relative_to(root))
    return None
