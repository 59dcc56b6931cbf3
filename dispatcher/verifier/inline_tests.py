"""Tests inside a source file: Python's and Rust's doctests, Rust's test modules, and Vitest's blocks."""

import ast
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from io import StringIO

_BLOCK = re.compile(
    r"^[ \t]*(?:\#\[(?:cfg\((?:all\()?test\b|(?:\w+::)*(?:rs)?test\b)|if \(import\.meta\.vitest\))",
    re.MULTILINE,
)
_BLOCK_NAME = re.compile(r"\b(?:mod|fn|impl|struct|use|const|static) [^{;(=]*|import\.meta\.vitest")
# A brace or a semicolon counts only outside comments, strings and characters.
_TOKEN = re.compile(
    r"""//.*|/\*[\s\S]*?\*/|r(\#+)"[\s\S]*?"\1|"(?:\\[\s\S]|[^"\\])*"|'(?:\\.|[^'\\])'|[{};]"""
)
_DOC_COMMENT = re.compile(r"^((?:[ \t]*//[/!].*\n)+)(?=(?:[ \t]*\#\[.*\n)*([^({;\n]*))", re.MULTILINE)
_CODE_BLOCK = re.compile(r"```[\s\S]*?```")
_DOCTEST = re.compile(r">>>.*(?:\n[ \t]*(?!\"\"\"|''')\S.*)*")


@dataclass(frozen=True)
class _Section:
    """Whole lines of a file that are a test, or could hold one."""

    lines: range  # counted from 0
    text: str
    tests: str  # the part of `text` that is run
    without_tests: str = ""
    stands_alone: bool = False  # it can be put at the end of another version of the file


def test_lines(path: str, text: str) -> set[int]:
    """Return the numbers, from 1, of the lines that belong to tests inside a source file."""
    return {line + 1 for section in _with_tests(path, text) for line in section.lines}


def tests_in(path: str, text: str) -> list[str]:
    """Return the text of the tests inside a source file."""
    return [section.tests for section in _with_tests(path, text)]


def with_tests_of(path: str, code: str, donor: str) -> str:
    """Return one version of a source file, with the tests of another version in place of its own."""
    ours, theirs = _sections(path, code), _sections(path, donor)
    lines = _lines(code)
    for name, section in sorted(ours.items(), key=lambda entry: -entry[1].lines.start):
        other = theirs.get(name)
        if section.tests != (other.tests if other else ""):
            lines[section.lines.start : section.lines.stop] = [other.text if other else section.without_tests]
    lines += (f"\n{each.text}" for name, each in theirs.items() if each.stands_alone and name not in ours)
    return "".join(lines)


def _with_tests(path: str, text: str) -> list[_Section]:
    if path.endswith(".py") and ">>>" not in text:  # most have none, and parsing is slow
        return []
    return [section for section in _sections(path, text).values() if section.tests]


def _sections(path: str, text: str) -> dict[tuple[str, int], _Section]:
    """Return the sections by a name that they keep in other versions of the file."""
    if path.endswith(".py"):
        found = list(_docstrings(text))
    elif path.endswith((".rs", ".js", ".ts", ".mjs", ".mts", ".jsx", ".tsx")):
        found = list(_blocks(text))
        taken = {line for _, block in found for line in block.lines}
        found += (each for each in _doc_comments(text) if each[1].lines.start not in taken)
    else:
        return {}
    sections: dict[tuple[str, int], _Section] = {}
    for name, section in found:
        sections[name, sum(name == other for other, _ in sections)] = section
    return sections


def _docstrings(text: str) -> Iterator[tuple[str, _Section]]:
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(text.removeprefix("\ufeff"))
    except (SyntaxError, ValueError, RecursionError):
        return
    lines = _lines(text)
    for node in ast.walk(module):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
            if ast.get_docstring(node) is None:
                continue
            span = range(node.body[0].lineno - 1, node.body[0].end_lineno or 0)
            source = "".join(lines[span.start : span.stop])
            blank = re.sub(r"(?s)\S.*\S", '"""."""', source)
            yield (
                getattr(node, "name", ""),
                _Section(span, source, "\n".join(_DOCTEST.findall(source)), blank),
            )


def _blocks(text: str) -> Iterator[tuple[str, _Section]]:
    end = 0
    while match := _BLOCK.search(text, end):
        depth = 0
        end = len(text)
        for token in _TOKEN.finditer(text, match.end()):
            depth += {"{": 1, "}": -1}.get(token[0], 0)
            if depth <= 0 and token[0] in ("}", ";"):
                end = text.find("\n", token.end()) + 1 or len(text)
                break
        source = text[match.start() : end]
        name = _BLOCK_NAME.search(source)
        yield (
            name[0].strip() if name else "",
            _Section(_span(text, match.start(), end), source, source, stands_alone=True),
        )


def _doc_comments(text: str) -> Iterator[tuple[str, _Section]]:
    for match in _DOC_COMMENT.finditer(text):
        name = "//!" if "//!" in match[1] else match[2].strip()
        tests = "\n".join(_CODE_BLOCK.findall(match[1]))
        yield name, _Section(_span(text, *match.span()), match[1], tests, _CODE_BLOCK.sub("", match[1]))


def _span(text: str, start: int, end: int) -> range:
    return range(text.count("\n", 0, start), text.count("\n", 0, end - 1) + 1)


def _lines(text: str) -> list[str]:
    """Split at line feeds alone, as git does."""
    return StringIO(text, newline="\n").readlines()
