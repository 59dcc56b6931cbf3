"""`cargo test`, whose only stable report is its text. A test's name starts with the root file of its crate.

Cargo names each binary on stderr, and each binary prints its tests on stdout. The two are paired in order.
"""

import mmap
import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .wrapping import Call, Status, ask, option, text_of

_COLOUR = re.compile(r"\x1b(?:\[[\d;]*m|\(B|\]8;[^\x1b]*\x1b\\)|\x0f")
_START = r"^running (\d+) tests?$"
_END = r"^test result: \w+\. (\d+) passed; (\d+) failed; (\d+) ignored; (\d+) measured"
_DOCTEST = r"(\S[^\n]*?) - (?:([^\n]*?) )?\(line (\d+)\)"
_RESULT = re.compile(rf"test (\S+|{_DOCTEST})( - [a-z ]+?)? \.\.\. (?P<result>ok$|FAILED$|ignored)?", re.M)
_BINARY = re.compile(r"^ +Running (?:[^`\n]*? \(|`(?:\S+ )*?)([^`(\n]+?-[0-9a-f]{16})(?:\)$|[` ])", re.M)
_ERROR = re.compile(r"^(error(?:\[E\d+\])?: .*)\n +--> (.+?):(\d+):\d+\n((?:.+\n)*)", re.M)
_SYNTAX = re.compile(
    r"error: (expected|unexpected|mismatched closing|this file contains an unclosed|unknown start of token)"
    r"|error\S*: unterminated"
)
_MARKER = re.compile(
    r"running|test|----|thread|failures:|successes:|error| +Running| +Finished|    \S+$|    .*line \d+\)$"
)
_NOT_IF_QUIET = re.compile(r"test .* \.\.\. (ok|ignored.*)$|(?=.{12} \S) +[A-Z][a-z-]+ ")


def run(call: Call) -> None:
    split = call.arguments.index("--") if "--" in call.arguments else len(call.arguments)
    own = call.arguments[:split]
    if _subcommand(own) not in ("test", "t") or {"--list", "--help", "-h"}.intersection(call.arguments):
        return
    arguments = _without_quiet(call.arguments)
    is_quiet = arguments != call.arguments or os.environ.get("CARGO_TERM_QUIET") == "true"
    os.environ["CARGO_TERM_QUIET"] = "false"
    stdout, stderr = _Log(is_quiet), _Log(is_quiet)
    call.relay(arguments, stdout.add, stderr.add)

    toolchain = [each for each in own[:1] if each.startswith("+")]
    manifest = [f"--manifest-path={path}" for path in [option(own, "--manifest-path")] if path]
    found = ask(
        call.program, *toolchain, "locate-project", "--workspace", "--message-format=plain", *manifest
    )
    workspace = Path(found.strip()).parent
    building, *testing = re.split(r"^ +Finished .*", stderr.text, maxsplit=1, flags=re.M)
    if not testing:
        _add_compile_errors(call, workspace, building)
        return
    binaries = [path for path in map(Path, _BINARY.findall(testing[0])) if _prints_results(path)]
    runs = list(_runs(stdout.text))
    are_whole = [
        _add_tests(call, workspace, each, binaries[place] if place < len(binaries) else None)
        for place, each in enumerate(runs)
    ]
    ran_every_target = call.code == 0 or (call.code == 101 and "--no-fail-fast" in own)
    if all(are_whole) and len(runs) >= len(binaries) and ran_every_target:
        call.mark_complete()


def _subcommand(arguments: list[str]) -> str | None:
    for before, argument in zip(["", *arguments], arguments, strict=False):
        if not argument.startswith(("-", "+")) and before not in ("--color", "--config", "-Z"):
            return argument
    return None


def _without_quiet(arguments: list[str]) -> list[str]:
    """A quiet run prints a dot in place of a test's name."""
    joined = re.sub(r"\0(-q|--quiet|--format[=\0]terse)(?=\0)", "", "\0".join(["", *arguments, ""]))
    return joined.split("\0")[1:-1]


class _Log:
    """The lines of one stream that cargo may have printed, each with the few that follow it."""

    def __init__(self, is_quiet: bool) -> None:
        self._is_quiet = is_quiet
        self._lines: list[str] = []
        self._room = 2**26
        self._following = 0

    def add(self, line: str) -> str:
        plain = _COLOUR.sub("", line[:2000]).rstrip("\r\n")
        self._following = 30 if _MARKER.match(plain) or " ... " in plain else self._following - 1
        if self._following > 0 and self._room > 0:
            self._room -= len(plain) + 50
            self._lines.append(plain)
        return "" if self._is_quiet and _NOT_IF_QUIET.match(plain) else line

    @property
    def text(self) -> str:
        return "\n".join([*self._lines, ""])


@dataclass
class _Run:
    """What one binary printed."""

    size: int
    start: int
    text: str = ""
    summary: Counter[Status] | None = None  # None if it did not reach its end


def _runs(stdout: str) -> Iterator[_Run]:
    """Pair each first line with the summary of as many tests. A test printed any others between them."""
    runs: list[_Run] = []
    for line in re.finditer(f"{_START}|{_END}", stdout, re.M):
        if line[1]:
            runs.append(_Run(int(line[1]), line.end()))
            continue
        passed, failed, ignored, measured = map(int, line.groups()[1:])
        size = passed + failed + ignored + measured
        if places := [place for place, each in enumerate(runs) if each.size == size and each.summary is None]:
            del runs[places[-1] + 1 :]
            runs[-1].summary = Counter({"passed": passed + measured, "failed": failed, "skipped": ignored})
            runs[-1].text = stdout[runs[-1].start : line.start()]
    for each, end in zip(runs, [*(later.start for later in runs[1:]), None], strict=False):
        each.text = each.text or stdout[each.start : end]
        yield each


def _add_tests(call: Call, workspace: Path, run: _Run, binary: Path | None) -> bool:
    """Report the tests of a binary, or else doctests. Return whether they agree with their summary."""
    progress, *details = re.split(r"^(?:failures|successes):\n", run.text, flags=re.M)
    results = {match[1]: match for match in _RESULT.finditer(progress) if binary or match[2]}
    if binary and len(results) > run.size:  # a test has printed a line like a result
        real = re.findall(r"^(.+): \w+$", ask(str(binary.absolute()), "--list"), re.M)
        results = {name: results[name] for name in real if name in results}
    # Output that is not captured comes between a name and its result, so the list at the end is surer.
    has_list = details and run.summary and run.summary["failed"]
    listed = {line.strip() for line in details[-1].splitlines()} if has_list else set()
    messages = dict(re.findall(r"^---- (.+) stdout ----\n((?:(?!---- ).*\n)*)", "".join(details[:-1]), re.M))
    sources = _sources(binary) if binary else []
    seen: Counter[Status] = Counter()
    examples: Counter[str] = Counter()
    for test, match in sorted(results.items(), key=lambda item: int(item[1][4] or 0)):
        if run.summary is None and not match["result"]:
            continue
        has_failed = test in listed if run.summary else match["result"] == "FAILED"
        status: Status = "failed" if has_failed else "skipped" if match["result"] == "ignored" else "passed"
        source = Path(match[2]) if match[2] else _source_of(test, sources)
        file = call.in_checkout(workspace / source) if source else None
        if match[2]:
            item = "::".join(filter(None, [file or match[2], match[3]]))
            name = f"{item} ({'compiled doctest' if match[5] == ' - compile' else 'doctest'})"
            examples[name] += 1
            name += f"[{examples[name]}]" if examples[name] > 1 else ""
        elif binary:
            crate = sources and (call.in_checkout(workspace / sources[0]) or sources[0])
            name = f"{crate or binary.name.rpartition('-')[0]}::{test}"
        seen[status] += 1
        call.add(name, status, file, _message(messages.get(test, "")) if has_failed else "")
    return seen == run.summary


def _prints_results(binary: Path) -> bool:
    """A target with `harness = false` may print none."""
    with binary.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.find(b"test result: ") >= 0


def _sources(binary: Path) -> list[Path]:
    """Return the files that a binary was built from, the crate's root first. rustc lists them beside it."""
    rule = text_of(binary.with_name(f"{binary.name}.d")).partition("\n")[0].partition(": ")[2]
    return [Path(each.replace("\\ ", " ")) for each in re.findall(r"(?:\\ |\S)+", rule)]


def _source_of(test: str, sources: list[Path]) -> Path | None:
    """Return the file of the innermost module around a test that has a file."""
    for module in Path(*test.split("::")).parents[:-1] if sources else ():
        for path in sources[0].parent / f"{module}.rs", sources[0].parent / module / "mod.rs":
            if path in sources:
                return path
    return sources[0] if sources else None


def _message(printed: str) -> str:
    """Return a panic's message, without what the test printed before it and the backtrace after it."""
    panic = re.split(r"^thread .* (?=panicked at )", printed, flags=re.M)[-1]
    return re.split(r"^(?:stack backtrace:|note: run with)", panic, flags=re.M)[0].strip()


def _add_compile_errors(call: Call, workspace: Path, stderr: str) -> None:
    """Report each file whose tests do not compile. They may be a module at the end of a source file."""
    code_compiles = not re.search(r'^error: could not compile \S+ \((lib|bin "[^"]*")\)', stderr, re.M)
    for headline, path, line, notes in reversed(_ERROR.findall(stderr)):  # of one file, the last counts
        source = text_of(workspace / path)
        above = "\n".join(source.splitlines()[: int(line)])
        is_inline = code_compiles and re.search(
            r"^#\[cfg\(test\)\]\s*mod \w+ \{(?!.*^\}\n)", above, re.M | re.S
        )
        file = call.in_checkout(workspace / path)
        if file and (is_inline or "tests" in Path(path).with_suffix("").parts):
            # Only a glob import lets the code bring a name into the test's scope.
            is_unknown = re.search(r"cannot find (?!macro|derive|attribute).* in this scope", headline)
            is_misspelt = is_unknown and ("::*" not in source or "a local variable with a similar" in notes)
            status: Status = "invalid" if is_misspelt or _SYNTAX.match(headline) else "failed"
            call.add(file, status, file, f"{file}:{line}: {headline}")
