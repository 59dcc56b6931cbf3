"""Which gate runs held-back tests, and what its outcomes say of them.

A proposal has one gate, which may name its visible tests, all its tests or none. The gate for one kind is
made from it by putting that kind's names in place of the other's, which suits any test runner.
"""

import re
from collections.abc import Collection, Sequence
from itertools import groupby
from posixpath import basename, splitext

from dispatcher.domain.test_report import TestOutcome, TestReport

_START = r"(?<![\w.-])"
# A selector, as in `test_a.py::test_one`, names a test that another file does not have.
_END = r"""(?:::[^\s;&|()'"]+)?(?![\w./-])"""


def visible_gate(gate: str, visible: Sequence[str], held_back: Sequence[str]) -> str:
    """Return the gate with a visible test of the same kind in place of each held-back one that it names."""
    named_first = sorted(visible, key=lambda path: not names_test(gate, path))
    for path in held_back:
        if others := _of_same_kind(path, named_first):
            gate = _renamed(gate, path, others[0])
    return gate


def held_back_gates(gate: str, visible: Sequence[str], held_back: Sequence[str]) -> list[str]:
    """Return the gate for each held-back test. There are none if it names no visible test of their kind."""
    gates = []
    for path in held_back:
        renamed = gate
        for other in _of_same_kind(path, visible):
            renamed = _renamed(renamed, other, path)
        if renamed != gate:
            gates.append(renamed)
    return gates


def each_of(gates: Sequence[str]) -> str:
    """Join gates into one that runs them all, and fails if any does."""
    if len(gates) == 1:
        return gates[0]
    return "\n".join(["failed=0", *(f"(\n{gate}\n) || failed=1" for gate in gates), "exit $failed"])


def names_test(gate: str, path: str) -> bool:
    return _renamed(gate, path, "another") != gate


def outcomes_in(report: TestReport | None, paths: Collection[str]) -> list[TestOutcome]:
    return [each for each in report.outcomes if each.file in paths] if report else []


def left_unrun(report: TestReport | None, paths: Sequence[str]) -> list[str]:
    """Return the files of which a whole report has no test, though it has those of others of their kind."""
    if not (report and report.is_complete):
        return []
    files = [each.file for each in report.outcomes if each.file]
    return [p for p in paths if p not in files and (_of_same_kind(p, files) or not report.outcomes)]


def _of_same_kind(path: str, others: Sequence[str]) -> list[str]:
    return [other for other in others if splitext(other)[1] == splitext(path)[1]]


def _renamed(gate: str, old: str, new: str) -> str:
    """Replace the first of a file's names that the gate has. A name that then repeats is kept once."""
    for (pattern, _), (_, name) in zip(_names(old), _names(new), strict=True):
        if len(parts := re.split(f"{_START}{pattern}{_END}", gate)) > 1:
            renamed = re.sub(rf"{_START}({re.escape(name)})(?:[ ,]\1{_END})+", r"\1", name.join(parts))
            return " && ".join(command for command, _ in groupby(renamed.split(" && ")))
    return gate


def _names(path: str) -> list[tuple[str, str]]:
    """Return a pattern and the text for each name of a file: its path, file name, module and stem."""
    name = basename(path)
    stem = splitext(name)[0]
    module = splitext(path)[0].replace("/", ".")
    # A plain word, such as `check`, is taken for the file only as in `cargo test --test check`.
    guard = "(?<=--test[ =])" if re.fullmatch("[a-z]+", stem) else ""
    return [
        (re.escape(path), path),
        (re.escape(name), name),
        (rf"{'' if '/' in path else guard}{re.escape(module)}(?:[.#]\w+)*", module),
        (rf"{guard}{re.escape(stem)}(?:[.#]\w+)*", stem),
    ]
