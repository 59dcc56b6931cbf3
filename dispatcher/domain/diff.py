"""A git patch as data."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

_HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)")
_METADATA_PREFIXES = "new file mode", "deleted file mode", "old mode", "new mode", "Binary files"


@dataclass(frozen=True)
class FileStat:
    path: str
    added: int
    removed: int
    renamed_from: str | None = None


@dataclass(frozen=True, slots=True)
class Line:
    """One line of a diff. A "hunk" is a hunk's header, and a "fact" is metadata such as a file's mode."""

    kind: Literal["added", "removed", "context", "hunk", "fact"]
    text: str
    old: int | None = None  # its number in the old file
    new: int | None = None  # its number in the new file


@dataclass(frozen=True)
class FileDiff:
    stat: FileStat
    lines: Sequence[Line]

    def text(self, kind: Literal["added", "removed"]) -> list[str]:
        return [line.text for line in self.lines if line.kind == kind]


def parse_stats(numstat: str) -> Iterator[FileStat]:
    """Parse the output of git's `--numstat -z`, in which no name is quoted."""
    fields = iter(numstat.split("\0")[:-1])
    for entry in fields:
        *counts, path = entry.split("\t", 2)
        added, removed = (int(count) if count.isdigit() else 0 for count in counts)
        source = None
        if not path:  # a rename: the old path and the new one follow as fields of their own
            source = next(fields)
            path = next(fields)
        yield FileStat(path, added, removed, source)


def parse_patch(patch: str, stats: Sequence[FileStat]) -> list[FileDiff]:
    """Split a patch into one diff for each file. `stats` must name the files in the patch's order."""
    files: list[list[Line]] = []
    header = ""
    old = new = 0  # the next line's numbers, or -1 before a file's first hunk
    for text in patch.split("\n"):
        if text.startswith("diff --git "):
            if text != header:  # a file that became a link comes as a deletion and then an addition
                files.append([])
            header = text
            old = new = -1
        elif hunk := _HUNK.match(text):
            old, new = int(hunk[1]), int(hunk[2])
            files[-1].append(Line("hunk", text))
        elif old < 0 or text.startswith("\\"):
            if text.startswith(("\\", *_METADATA_PREFIXES)):
                files[-1].append(Line("fact", text))
        elif text.startswith("+"):
            files[-1].append(Line("added", text[1:], None, new))
            new += 1
        elif text.startswith("-"):
            files[-1].append(Line("removed", text[1:], old, None))
            old += 1
        elif text:
            files[-1].append(Line("context", text[1:], old, new))
            old += 1
            new += 1
    return [FileDiff(stat, lines) for stat, lines in zip(stats, files, strict=True)]
