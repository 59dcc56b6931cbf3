"""Where each page of a diff is in its patch.

The patch is made and divided once. After that, a page costs the same however long the diff.
"""

import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from dispatcher.domain.diff import FILE_HEADER, FileStat, LineReader
from dispatcher.repository import history
from dispatcher.repository.patches import PatchBytes, map_patch
from dispatcher.web.diff.line_ends import LineEnds, line_ends

PAGE_LINES = 1_500  # of the patch. Headers count, so thousands of empty files are paged too
PAGE_BYTES = 400_000
LONGEST_LINE_BYTES = 100_000  # a page has only the start of a longer line
_PAGE_OF_LINES = re.compile(rb"(?:[^\n]*+\n){1,%d}" % PAGE_LINES)
_NEXT_HEADER = re.compile(rb"\n(%s[^\n]*)" % FILE_HEADER.encode())


@dataclass(frozen=True, slots=True)
class Part:
    """As much of one file as is on one page."""

    file_number: int
    start: int  # the offset in the patch
    end: int
    old: int  # the numbers of its first line, as a `LineReader` holds them
    new: int


@dataclass(frozen=True, slots=True)
class ChangedFile:
    number: int
    stat: FileStat
    start: int  # the offset in the patch
    end: int
    page: int  # the one on which it begins, counted from 1
    line_ends: LineEnds


@dataclass(frozen=True, eq=False)
class PagedDiff:
    patch: PatchBytes
    files: Sequence[ChangedFile]
    pages: Sequence[Sequence[Part]]  # there is always at least one
    added: int
    removed: int


@functools.lru_cache(maxsize=16)
def paged_diff(mirror: Path, old: str, new: str) -> PagedDiff:
    """Return the diff between two commits or trees, each named by its hash."""
    return paginate(map_patch(mirror, old, new), history.stats(mirror, old, new))


def paginate(patch: PatchBytes, stats: Sequence[FileStat]) -> PagedDiff:
    """Divide a patch into pages. A file that fits on one page is not split."""
    pages: list[list[Part]] = [[]]
    files = []
    page_lines = page_bytes = 0
    for number, (stat, (start, end)) in enumerate(zip(stats, _file_spans(patch), strict=True)):
        for part, lines, size in _parts(patch, number, start, end):
            if page_lines + lines > PAGE_LINES or page_bytes + size > PAGE_BYTES:
                pages.append([])
                page_lines = page_bytes = 0
            page_lines += lines
            page_bytes += size
            if part.start == start:
                files.append(ChangedFile(number, stat, start, end, len(pages), line_ends(patch, start, end)))
            elif pages[-1]:  # the file's previous part is on this page too
                part = replace(pages[-1].pop(), end=part.end)
            pages[-1].append(part)
    added = sum(stat.added for stat in stats)
    removed = sum(stat.removed for stat in stats)
    return PagedDiff(patch, files, pages, added, removed)


def _file_spans(patch: PatchBytes) -> Iterator[tuple[int, int]]:
    """Yield where each file starts and ends. A file that became a link has the same header twice."""
    start = 0
    header = patch[: patch.find(b"\n")]
    for match in _NEXT_HEADER.finditer(patch):
        if match[1] != header:
            yield start, match.start(1)
            start = match.start(1)
            header = match[1]
    if patch:
        yield start, len(patch)


def _parts(patch: PatchBytes, file_number: int, start: int, end: int) -> Iterator[tuple[Part, int, int]]:
    """Cut a file into parts that each fit on a page. Yield each with the lines and bytes that it takes."""
    reader = LineReader()
    while start < end:
        if match := _PAGE_OF_LINES.match(patch, start, min(end, start + PAGE_BYTES)):
            text = match[0]
            part_end = match.end()
        else:  # one line that is longer than a page
            text = patch[start : start + LONGEST_LINE_BYTES] + b"\n"
            part_end = patch.find(b"\n", start) + 1
        yield Part(file_number, start, part_end, reader.old, reader.new), text.count(b"\n"), len(text)
        reader.skip(text)
        start = part_end
