"""Telling tests that fail because the work is not done from tests that no work could make pass.

Outcomes say so where there are any. For other gates, the output is searched.
"""

import re
from collections.abc import Collection, Iterable
from difflib import get_close_matches

from dispatcher.domain.test_report import TestReport, TestStatus
from dispatcher.domain.text import one_line
from dispatcher.domain.workdir import without_folder

_CANNOT_EXECUTE = 126, 127
_NEVER_STARTED = re.compile(
    r"""^\S+:\ (?:line\ )?\d+:\ (?:eval:\ )?[^\s/:]+:\ (?:command\ )?not\ found$  # a shell, of a name on PATH
    | ^(?:\S*/)?(?:env|make(?:\[\d+\])?|xargs|timeout):\ [^/\n]*No\ such\ file\ or\ directory$
    | ^\S*python[\d.]*:\ No\ module\ named\ .*
    | ^make.*No\ rule\ to\ make\ target.*
    | ^.{0,20}(?:Missing\ script|could\ not\ determine\ executable|Failed\ to\ spawn).*
    | ^[=\ ]*(?:no\ tests\ ran|Ran\ 0\ tests|No\ tests\ found|No\ test\ files\ found|NO\ TESTS\ RAN).*
    """,
    re.MULTILINE | re.VERBOSE,
)
# A test may rightly fail on a file that the work will add. So these count only for the gate's own test.
_NOT_FOUND = re.compile(
    r"""(?:No\ module\ named|Cannot\ find\ module|can't\ open\ file|cannot\ open|Can't\ open|Could\ not\ find
         |not\ found:|Start\ directory\ is\ not\ importable:)\ ['"]?([^\s'":]+)
    | ([^\s'":]+):\ (?:No\ such\ file|not\ found)""",
    re.VERBOSE,
)
# What follows the file's name. Node says "SyntaxError" of a missing export too, which the work may add.
_SYNTAX_ERROR = r"""(?:
    ",\ line\ \d+\n(?:.*\n){0,3}[E\ ]*(?:Syntax|Indentation|Tab)Error
    | :\ (?:line\ )?\d+:\ [Ss]yntax\ error
    | :\d+\n(?:.*\n){0,3}SyntaxError:\ (?!The\ requested\ module|Named\ export)
)"""
_TEST_NAME = re.compile("test|spec|check|accept", re.IGNORECASE)
_UNKNOWN_NAME = re.compile(
    r"""(?:cannot\ import\ name|has\ no\ attribute|export\ named|cannot\ find\ function|no\ method\ named
         |undefined:)\ ['"`]?(?:\w+\.)*(\w+)
    | \b(\w+)\)?\ is\ not\ a\ function""",
    re.VERBOSE,
)


def why_faulty(
    gate: str,
    paths: Collection[str],
    exit_code: int | None,
    output: str,
    report: TestReport | None,
    workdir: str,
) -> str | None:
    """Return why a gate's failure shows nothing about the code, or None if it may. `paths` are its tests."""
    if report and report.failed:
        invalid = next((each for each in report.outcomes if each.status is TestStatus.INVALID), None)
        return f"{invalid.name} has a fault of its own: {one_line(invalid.message)}" if invalid else None
    if words := missing_program(gate, exit_code, output):
        return f"a program or test is missing: {words}"
    if path := unparsable_test((without_folder(workdir, path) for path in paths), output):
        return f"{path} has a syntax error"
    return None


def unknown_names(output: str) -> set[str]:
    """Return the names that the tests looked for in the code, and did not find."""
    return {match[1] or match[2] for match in _UNKNOWN_NAME.finditer(output)}


def misspelling(unknown: Collection[str], proposal: str, defined: Collection[str]) -> str | None:
    """Describe an unknown name that is nearly one of the code's, and that the proposal does not promise."""
    for name in sorted(set(unknown).difference(re.findall(r"\w+", proposal), defined)):
        if meant := get_close_matches(name, defined, n=1, cutoff=0.8):
            advice = "If the work is to add it, name it in the proposal"
            return f"{name} looks like a misspelling of {meant[0]}. {advice}"
    return None


def missing_program(gate: str, exit_code: int | None, output: str) -> str | None:
    """Return the words that show that a program or a test is missing, or None if nothing does."""
    printed = output.replace(f"$ {gate}\n", "", 1)
    lines = [line[:500] for line in printed.splitlines() if line.strip()]
    for line in lines:
        names = (match[1] or match[2] for match in _NOT_FOUND.finditer(line))
        if _NEVER_STARTED.match(line) or any(_TEST_NAME.search(name) and name in gate for name in names):
            return one_line(line)
    if exit_code in _CANNOT_EXECUTE:
        return one_line(lines[-1]) if lines else f"exit code {exit_code}"
    return None


def unparsable_test(tests: Iterable[str], output: str) -> str | None:
    """Return the test in which Python, a shell or Node has reported a syntax error, if there is one.

    A file in a folder of test data may be broken on purpose.
    """
    for path in tests:
        is_input = path.split("/")[-2:-1] in (["data"], ["fixtures"], ["testdata"])
        if not is_input and re.search(re.escape(path) + _SYNTAX_ERROR, output, re.VERBOSE):
            return path
    return None
