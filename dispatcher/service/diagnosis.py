"""Reading the output of a failed `setup` or gate, to tell whether it could run at all."""

import re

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
