"""Reading files that a gate has written. Code under test may have put anything in their place."""

import os
from collections.abc import Iterator
from os.path import realpath
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter, ValidationError

from dispatcher.domain.test_report import TestOutcome, TestReport

_LARGEST_BYTES = 64 * 2**20
_LINE: TypeAdapter[TestOutcome | Literal["start", "end"]] = TypeAdapter(TestOutcome | Literal["start", "end"])


def plain_files(folder: Path, pattern: str) -> Iterator[Path]:
    """Yield each regular file that matches. No link is followed out of the folder."""
    inside = folder.parent.resolve() / folder.name
    for path in sorted(folder.glob(pattern)):
        if path.is_file() and all(
            Path(realpath(each)).is_relative_to(inside) for each in (path, path.parent)
        ):
            yield path


def contents(folder: Path, pattern: str) -> Iterator[tuple[Path, bytes]]:
    """Yield each of those that can be read, with its content."""
    for path in plain_files(folder, pattern):
        if os.access(path, os.R_OK):
            with path.open("rb") as file:
                yield path, file.read(_LARGEST_BYTES)


def read_lines(folder: Path, pattern: str, *, can_narrow: bool) -> TestReport | None:
    """Read the reports of hooks that run inside a runner's own process.

    Each line is JSON: "start", then a `TestOutcome` for each test as it ends, and "end" if the runner has run
    all that it found. So a process that dies leaves a report that is seen to be incomplete.
    """
    outcomes = []
    starts = ends = 0
    for _, content in contents(folder, pattern):
        for line in content.splitlines():
            try:
                entry = _LINE.validate_json(line)
            except ValidationError:  # the process died in the middle of it
                continue
            starts += entry == "start"
            ends += entry == "end"
            if isinstance(entry, TestOutcome):
                outcomes.append(entry)
    return TestReport(tuple(outcomes), starts == ends, can_narrow) if starts else None
