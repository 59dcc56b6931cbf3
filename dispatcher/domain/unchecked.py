"""The lines of a green commit that can be taken back with the gate still green, and so have to be read."""

from dataclasses import dataclass

from dispatcher.domain.diff import Line
from dispatcher.domain.text import counted


@dataclass(frozen=True)
class Span:
    """A place in a diff. With no lines on either side, it is a change to the file as a whole."""

    path: str
    added: range = range(0)  # the numbers of lines in the new file. If empty, it starts where they would
    removed: range = range(0)  # the same in the old file
    size: int = 1  # the lines of code on its longer side
    was_tried: bool = True  # False if no run has shown whether the gate notices it

    @property
    def start(self) -> int:
        """Its first line in the new file. For a deletion that is the line before, if there is one."""
        return self.added.start if self.added else max(self.added.start - 1, 1)

    @property
    def end(self) -> int:
        return self.added[-1] if self.added else self.start

    @property
    def is_whole_file(self) -> bool:
        return not (self.added or self.removed)

    def has(self, line: Line) -> bool:
        """Return whether this line of the file's diff is part of it."""
        if line.kind == "added":
            return line.new in self.added
        return line.kind == "removed" and line.old in self.removed

    def __str__(self) -> str:
        if self.added:
            place = f":{self.start}-{self.end}" if self.added[1:] else f":{self.start}"
        else:
            place = f", {counted(self.size, 'line')} removed" if self.removed else ", the file as a whole"
        return f"{self.path}{place}{'' if self.was_tried else ' (not tried)'}"


@dataclass(frozen=True)
class UncheckedLines:
    spans: tuple[Span, ...]
    total: int  # the changed lines of code outside the tests

    def __str__(self) -> str:
        """Return words such as "3 of 41 lines unchecked"."""
        if not self.total:
            return "no lines of code to check"
        words = f"{sum(span.size for span in self.spans):,} of {counted(self.total, 'line')} unchecked"
        untried = sum(span.size for span in self.spans if not span.was_tried)
        return f"{words}, {untried:,} of them not tried" if untried else words
