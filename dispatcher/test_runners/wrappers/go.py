"""`go test`, run with `-json`. A gate that did not ask for that gets go's usual text, made from the events.

A test's name starts with the folder of its package, as in `store::TestOpen[empty_file]`.
"""

import difflib
import json
import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from .wrapping import Call, Status, ask, option, text_of, write

_STATUSES: dict[str, Status] = {"pass": "passed", "fail": "failed", "skip": "skipped"}
_RUNS_NO_TESTS = {"-c", "-n", "-h", "-help", "-list", "-fuzz"}
_WITHOUT_VALUE = re.compile(
    r"-(a|x|v|race|[am]san|cover|short|failfast|json|trimpath|work|benchmem|fullpath|modcacherw|buildvcs)"
)
_PROGRESS = re.compile(r" *(=== [A-Z]+|--- (PASS|FAIL|SKIP):) ")
_ERROR = re.compile(r"^(\S.*?_test\.go):(\d+):\d+: (.*)", re.M)
_OWN_FAULT = re.compile(
    r"syntax error|expected |missing ',' |.* not terminated|.*(declared|imported.*) (and|but) not used"
)
_MOST_LINES = 100_000  # that are held for one package, and of errors


def run(call: Call) -> None:
    subcommand = re.match(r"(--?C[=\0][^\0]*\0)?test\0(--?C[=\0][^\0]*\0)?", "\0".join([*call.arguments, ""]))
    if not subcommand:
        return
    place = subcommand[0].count("\0")
    head, own = call.arguments[:place], call.arguments[place:]
    folder = Path(option(head, "-C") or option(head, "--C") or ".")
    go = call.program, *(each for each in head if each != "test")
    flags = _flags([*ask(*go, "env", "GOFLAGS").split(), *own])
    if _RUNS_NO_TESTS.intersection(flags):
        return
    added = ["-json"]
    if "-count" not in flags:
        added.append("-count=1")  # or go would repeat the result of an earlier run
    if call.only and "-run" not in flags and not any(name.endswith("_test.go") for name in call.only):
        tests = re.findall(r"(?:^|::)((?:Test|Example|Fuzz)\w*)(?:\[|$)", "\n".join(call.only), re.M)
        added.append(f"-run=^({'|'.join(tests)})$")

    targets = _packages_among(own)
    events = _Events(flags, targets)
    call.relay([*head, *added, *own], events.on_stdout, events.on_stderr)
    write(1, "".join(events.text(each) for each in events.packages.values()))  # if go was stopped

    _add_compile_errors(call, folder, "".join(events.errors))
    listed = ask(*go, "list", "-e", "-json=false", "-f", "{{.ImportPath}} {{.Dir}}", *events.packages)
    folders = dict(re.findall(r"^(\S+) (.+)", listed, re.M))
    for name, package in events.packages.items():
        is_files = name == "command-line-arguments"
        _add_tests(call, package, (folder / targets[0]).parent if is_files else Path(folders[name]))
    has_stopped = call.code != 0 and "-failfast" in flags
    if events.packages and all(each.is_complete for each in events.packages.values()) and not has_stopped:
        call.mark_complete()


def _flags(arguments: list[str]) -> set[str]:
    """Return the names of the flags that are on. `--test.v=true` is `-v`."""
    found = (re.match(r"--?(?:test\.)?([^=]+)=?(.*)", each) for each in arguments)
    values = {f"-{match[1]}": match[2] for match in found if match}
    return {name for name, value in values.items() if value != "false"}


def _packages_among(arguments: list[str]) -> list[str]:
    arguments = arguments[: arguments.index("-args")] if "-args" in arguments else arguments
    return [
        each
        for before, each in zip(["", *arguments], arguments, strict=False)
        if not each.startswith("-")
        and (not before.startswith("-") or "=" in before or _WITHOUT_VALUE.fullmatch(before))
    ]


@dataclass
class _Package:
    actions: dict[str, str] = field(default_factory=dict)  # the last of each test. "" is the package itself
    lines: list[tuple[str, str]] = field(default_factory=list)  # not yet shown, each with its test
    printed: defaultdict[str, str] = field(default_factory=lambda: defaultdict(str))  # by each test
    has_summary: bool = False  # the PASS or FAIL with which a test binary ends
    has_timed_out: bool = False

    def note(self, test: str, line: str) -> None:
        self.has_summary |= not test and line in ("PASS\n", "FAIL\n")
        self.has_timed_out |= line.startswith("panic: test timed out")
        if not _PROGRESS.match(line):
            text = self.printed[test] + line
            self.printed[test] = text if len(text) < 4000 else text[:2000] + text[-2000:]

    @property
    def is_complete(self) -> bool:
        """Go also prints "ok" for a binary that exits with 0 before its tests."""
        if self.actions.get("") == "fail":
            return self.has_summary and list(self.actions.values()).count("fail") > 1
        has_no_tests = "ok  \t" not in self.printed[""]
        return self.actions.get("") in _STATUSES and (self.has_summary or has_no_tests)


class _Events:
    """Reads go's events, and gives the text that the gate asked for."""

    def __init__(self, flags: set[str], targets: list[str]) -> None:
        self._is_json = "-json" in flags
        self._is_verbose = "-v" in flags
        self._shows_prints = "-bench" in flags or not targets  # even those of a package that passes
        # The text of several packages must not mix. That of one is shown at once, in case a test hangs.
        self._streams = self._is_verbose and len(targets) < 2 and "..." not in "".join(targets)
        self.packages: defaultdict[str, _Package] = defaultdict(_Package)
        self.errors: list[str] = []

    def on_stderr(self, line: str) -> str:
        self.errors += [line[:1000]] if len(self.errors) < _MOST_LINES else []
        return line

    def on_stdout(self, line: str) -> str:
        try:
            event = json.loads(line)
            action, test, output = event["Action"], event.get("Test", ""), event.get("Output", "")
        except (ValueError, TypeError, KeyError):  # before Go 1.24, a failed build is a line of text
            if failure := re.match(r"FAIL\t(\S+) \[", line):
                self.packages[failure[1]].actions[""] = "fail"
            return line
        if "Package" not in event:
            write(2, "" if self._is_json else output)
            self.on_stderr(output)
            return line if self._is_json else ""
        package = self.packages[event["Package"]]
        if action == "output":
            package.lines += [] if self._is_json else [(test, output)]
            package.note(test, output)
        elif action in ("run", "pause", "cont", *_STATUSES) and package.actions.get(test) != "fail":
            package.actions[test] = action
        if self._is_json:
            return line
        is_due = self._streams or (not test and action in _STATUSES) or len(package.lines) > _MOST_LINES
        return self.text(package) if is_due else ""

    def text(self, package: _Package) -> str:
        """Take the lines that are held for a package, and return those that go would have shown."""
        lines, package.lines = package.lines, []
        if not (self._is_verbose or self._shows_prints) and package.actions.get("") in ("pass", "skip"):
            lines = lines[-1:]
        shown = []
        for test, line in lines:
            is_fine = test and package.actions.get(test) in ("pass", "skip")
            if self._is_verbose or not line.startswith(("=== ", "--- ", "    ") if is_fine else "=== "):
                shown.append("    " * test.count("/") + line if line.startswith("--- ") else line)
        return "".join(shown)


def _add_tests(call: Call, package: _Package, folder: Path) -> None:
    files = {
        test: call.in_checkout(path)
        for path in sorted(folder.glob("*_test.go"))
        for test in re.findall(r"^func (\w+)\(", text_of(path), re.M)
    }
    place = call.in_checkout(folder) or folder.name
    # A crash fails the tests that were running. A timeout is the failure of none of them.
    has_crashed = package.actions.get("") == "fail" and not (package.has_summary or package.has_timed_out)
    for test, action in package.actions.items():
        status = "failed" if action in ("run", "cont") and has_crashed else _STATUSES.get(action)
        if test and status:
            function, _, case = test.partition("/")
            name = ("" if place == "." else f"{place}::") + function + (f"[{case}]" if case else "")
            message = re.split(r"^goroutine \d+ ", package.printed[test], flags=re.M)[0]
            call.add(name, status, files.get(function), message if status == "failed" else "")


def _add_compile_errors(call: Call, folder: Path, errors: str) -> None:
    for path, line, error in reversed(_ERROR.findall(errors)):  # of one file, the last counts
        if file := call.in_checkout(folder / path):
            name = error.removeprefix("undefined: ")
            is_misspelt = name.isidentifier() and _is_misspelt(name, text_of(folder / path))
            status: Status = "invalid" if is_misspelt or _OWN_FAULT.match(error) else "failed"
            call.add(file, status, file, f"{file}:{line}: {error}")


def _is_misspelt(name: str, source: str) -> bool:
    """Return whether an undefined name is one that the work would not add to the package under test."""
    if re.search(r"^package \w+_test\b", source, re.M):  # it sees the package only through its import
        return not re.search(r'^(import)?\s+\. "', source, re.M)
    variables = re.findall(r"\w+", " ".join(re.findall(r"((?:\w+, *)*\w+) *:=", source)))
    is_value = not re.search(rf"\b{name}[({{]|[]*]{name}\b", source)
    is_like_a_variable = difflib.get_close_matches(name, set(variables) - {name}, cutoff=0.75)
    return name[0].islower() and is_value and bool(is_like_a_variable)
