"""A git patch as data."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

_HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)")
_FACTS = "new file mode", "deleted file mode", "old mode", "new mode", "Binary files"


@dataclass(frozen=True)
class FileStat:
    path: str
    added: int
    removed: int
    renamed_from: str | None = None


@dataclass(frozen=True, slots=True)
class Line:
    kind: Literal["added", "removed", "context", "hunk", "fact"]
    text: str
    old: int | None = None
    new: int | None = None


@dataclass(frozen=True)
class FileDiff:
    stat: FileStat
    lines: Sequence[Line]

    def text(self, kind: Literal["added", "removed"]) -> list[str]:
        return [line.text for line in self.lines if line.kind == kind]


def parse_stats(numstat: str) -> Iterator[FileStat]:
    """From `--numstat -z`, in which no name is quoted."""
    fields = iter(numstat.split("\0")[:-1])
    for entry in fields:
        *counts, path = entry.split("\t", 2)
        added, removed = (int(count) if count.isdigit() else 0 for count in counts)
        source, path = (None, path) if path else (next(fields), next(fields))
        yield FileStat(path, added, removed, source)


def parse_patch(patch: str, stats: Sequence[FileStat]) -> list[FileDiff]:
    """`stats` names the files, in the same order."""
    files: list[list[Line]] = []
    header, old, new = "", 0, 0
    for text in patch.split("\n"):
        if text.startswith("diff --git "):
            if text != header:  # a file that became a link comes as a deletion and then an addition
                files.append([])
            header, old, new = text, -1, -1
        elif hunk := _HUNK.match(text):
            old, new = int(hunk[1]), int(hunk[2])
            files[-1].append(Line("hunk", text))
        elif old < 0 or text.startswith("\\"):
            if text.startswith(("\\", *_FACTS)):
                files[-1].append(Line("fact", text))
        elif text.startswith("+"):
            files[-1].append(Line("added", text[1:], None, new))
            new += 1
        elif text.startswith("-"):
            files[-1].append(Line("removed", text[1:], old, None))
            old += 1
        elif text:
            files[-1].append(Line("context", text[1:], old, new))
            old, new = old + 1, new + 1
    return [FileDiff(stat, lines) for stat, lines in zip(stats, files, strict=True)]
