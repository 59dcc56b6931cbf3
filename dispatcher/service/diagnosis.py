"""Reading the output of a failed `setup` or gate: whether it could run at all, and which lines say why."""

import os
import re

from dispatcher.domain.text import omission_marker, strip_controls

_TEST_TOOLS = r"_?pytest\w*|nose2?|tox|nox|coverage|mypy|ruff|flake8|jest|mocha|vitest|ts-node|tsx"
# What a shell, an interpreter or a build tool says when it cannot find what it was told to run.
_CANNOT_START = re.compile(
    "|".join(
        (
            r"\S*(?:python|pypy)[\d.]*: (?:No module named|Error while finding module specification)",
            rf"(?:E +)?(?:ModuleNotFound|Import)Error: No module named '?(?:{_TEST_TOOLS})\b",
            rf"Error.*: Cannot find (?:module|package) '(?:{_TEST_TOOLS})['/]",
            r"ImportError: Start directory is not importable",
            r"ERROR: file or directory not found",
            r"\S+: error: unrecognized arguments",
            r"\S*sh: (?:line )?\d+: (?:eval: )?(?:\S+: (?:command )?not found|Syntax error|cd: )",
            r"g?make(?:\[\d+\])?: \*\*\* No (?:targets|rule to make target \S+\.  Stop)",
            r"g?make(?:\[\d+\])?: \*\*\* No rule to make target .[\w:-]+', needed by",
            r"g?make(?:\[\d+\])?: \*\*\* .*Error 12[67]$",
            r"\S*[Mm]akefile:\d+: \*\*\* ",
            r"npm (?:error|ERR!) (?:[Mm]issing script|enoent Could not read package|could not determine)",
            r"Error: no test specified",
            r"\s*ERR_PNPM_(?:NO_SCRIPT|NO_IMPORTER_MANIFEST_FOUND)",
            r'error Command "\S+" not found|Usage Error: Couldn\'t find a script',
            r"error: (?:Failed to spawn|no such (?:sub)?command|could not find `Cargo\.toml`)",
            r"error: Justfile does not contain recipe",
            r"Command not found: ",
            r"(?:go: |pattern ).*(?:go\.mod file not found|cannot find main module|not contain main module)",
        )
    )
)
_MISSING_SCRIPT = re.compile(
    r"^(?:\S*(?:python|pypy)[\d.]*: can't open file '([^']+)'"
    r"|\S*sh: (?:0: |\d+: (?:eval: )?\.: )(?:cannot open|Can't open) ([^:]+)"
    r"|Error: Cannot find module '([^']+)'(?=(?:\n .*)*\n  requireStack: \[\])"
    r"|Could not find '([^']+)'$"
    r"|ruby: No such file or directory -- (\S+)"
    r"|Can't open perl script \"([^\"]+)\""
    r"|Could not open input file: (\S+))",
    re.MULTILINE,
)
_GATE_SCRIPT_NAME = re.compile(r"test|spec|check|lint|verify|gate|\bci\b", re.IGNORECASE)
_TEST_SUMMARY = re.compile(
    r"^\W*(?:\d+ (?:passed|failed|passing|failing)\b|Ran \d+ tests? in|Tests:? +\d"
    r"|test result:|tests \d+$|FAIL\b).*",
    re.MULTILINE,
)
_ERROR = re.compile(r"(?!.*\bwarn).*(?:\berror\b|\bfatal\b|ERR[!_])", re.IGNORECASE)
_NPM_USAGE = re.compile(r"^(npm (?:error|ERR!)) Usage:.*(?:\n\1.*)*", re.MULTILINE)
_LOG_PATH = re.compile(r"/\S+\.log\b")
_FIRST_LINES = 12
_LAST_LINES = 8
_LINE_CHARACTERS = 300


def why_gate_cannot_run(output: str) -> str | None:
    """Return the line which shows that the gate could not start its tests, or None if they merely failed.

    What comes before a test runner's summary is not read, because a failing test may print anything.
    """
    output = _TEST_SUMMARY.split(output)[-1]
    if line := next(filter(_CANNOT_START.match, output.splitlines()), None):
        return line
    for match in _MISSING_SCRIPT.finditer(output):
        name = next(filter(None, match.groups())).rpartition("/")[2]
        before = output[: match.start()]
        # A missing script counts only if it is the gate's own. Any other may be what an item is to write.
        if name in before or _GATE_SCRIPT_NAME.search(name):
            return match[0]
    return None


def excerpt(output: str) -> str:
    """Return the lines from the first error on, and the last lines. Tools put the cause in either place.

    A line that names a log which went with the checkout is left out, and so is npm's usage text.
    """
    text = _NPM_USAGE.sub("", strip_controls(output))
    lines = [
        line[:_LINE_CHARACTERS] for line in text.splitlines() if line.strip() and not _names_lost_log(line)
    ]
    if len(lines) <= _FIRST_LINES + _LAST_LINES:
        return "\n".join(lines)
    earlier, last = lines[:-_LAST_LINES], lines[-_LAST_LINES:]
    start = next((number for number, line in enumerate(earlier) if _ERROR.match(line)), 0)
    first, skipped = earlier[start : start + _FIRST_LINES], earlier[start + _FIRST_LINES :]
    return (
        "\n".join(first) + (omission_marker(len("\n".join(skipped))) if skipped else "\n") + "\n".join(last)
    )


def _names_lost_log(line: str) -> bool:
    path = _LOG_PATH.search(line) if "log of this run" in line else None
    return path is not None and not os.access(path[0], os.F_OK)
