"""A git patch as data."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

FILE_HEADER = "diff --git "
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

    @property
    def is_binary(self) -> bool:
        """Whether its content has changed, and git shows no lines for that."""
        return any(line.kind == "fact" and line.text.startswith("Binary files") for line in self.lines)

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


@dataclass
class LineReader:
    """Reads a patch's lines in order. It holds the next line's numbers, or -1 before a file's first hunk."""

    old: int = -1
    new: int = -1

    def read(self, text: str) -> Line | None:
        """Return the next line of the patch as data, or None if it tells a reader nothing."""
        if text.startswith(FILE_HEADER):
            self.old = self.new = -1
        elif hunk := _HUNK.match(text):
            self.old, self.new = int(hunk[1]), int(hunk[2])
            return Line("hunk", text)
        elif self.old < 0 or text.startswith("\\"):
            if text.startswith(("\\", *_METADATA_PREFIXES)):
                return Line("fact", text)
        elif text.startswith("+"):
            self.new += 1
            return Line("added", text[1:], None, self.new - 1)
        elif text.startswith("-"):
            self.old += 1
            return Line("removed", text[1:], self.old - 1, None)
        elif text:
            self.old += 1
            self.new += 1
            return Line("context", text[1:], self.old - 1, self.new - 1)
        return None

    def skip(self, lines: bytes) -> None:
        """Pass over whole lines. Only the last header among them is read, which is far quicker."""
        lines = b"\n" + lines
        header = max(lines.rfind(b"\n@@ "), lines.rfind(f"\n{FILE_HEADER}".encode()))
        if header >= 0:
            lines = lines[header + 1 :]
            self.read(lines.partition(b"\n")[0].decode(errors="replace"))
        if self.old >= 0:
            context = lines.count(b"\n ")
            self.old += context + lines.count(b"\n-")
            self.new += context + lines.count(b"\n+")


def parse_patch(patch: str, stats: Sequence[FileStat]) -> list[FileDiff]:
    """Split a patch into one diff for each file. `stats` must name the files in the patch's order."""
    files: list[list[Line]] = []
    header = ""
    reader = LineReader()
    for text in patch.split("\n"):
        # A file that became a link comes as a deletion and then an addition, with one header twice.
        if text.startswith(FILE_HEADER) and text != header:
            files.append([])
            header = text
        if line := reader.read(text):
            files[-1].append(line)
    return [FileDiff(stat, lines) for stat, lines in zip(stats, files, strict=True)]
