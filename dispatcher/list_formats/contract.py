"""What a list format is, and what it reads from a list."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Protocol

from dispatcher.domain.item import Priority, Task


class Kind(Enum):
    TASK = auto()
    CLOSED = auto()  # done or cancelled, and so is all that is beneath it
    HEADING = auto()
    TEXT = auto()  # anything else that belongs to no task


class Syntax(Enum):
    """How the words of a title, such as `@night` and `due:friday`, are read."""

    TYPED = auto()  # an `@word` may be a context, or part of the sentence
    TAGGED = auto()  # the format says that every `@word` is a context
    LITERAL = auto()  # the format has fields for all of that


@dataclass(eq=False)
class Entry:
    """One task, heading or stray text. Dates stay as written, since those of a closed task do not matter."""

    place: str  # such as "line 3"
    text: str
    kind: Kind = Kind.TASK
    parent: "Entry | None" = None
    notes: list[str] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    priority: Priority = Priority.NORMAL
    due: str = ""
    defer: str = ""
    project: str = ""
    is_someday: bool = False
    syntax: Syntax = Syntax.TYPED
    uid: str = ""  # where the format gives each task an id that lasts
    whole: Task | None = None  # where the text is a task file

    @property
    def ancestors(self) -> list["Entry"]:
        """The entries that it is beneath, outermost first."""
        found, entry = [], self
        while entry.parent:
            entry = entry.parent
            found.append(entry)
        return found[::-1]

    def take(self, pattern: str) -> str:
        """Remove the pattern from the text, but not from backticks. Return group 1 of its first match."""
        found: list[str] = []

        def removed(match: re.Match[str]) -> str:
            if match[0].startswith("`"):
                return match[0]
            found.append(match[1])
            return " "

        self.text = " ".join(re.sub(f"`[^`]*`|{pattern}", removed, self.text).split())
        return found[0] if found else ""

    def take_hashtags(self) -> None:
        """Make a label of each `#tag`. One that is inside the sentence stays there as well."""
        tag = r"(?<!\S)#([^\W\d][\w/-]*)"
        self.labels += re.findall(tag, re.sub("`[^`]*`", "", self.text))
        self.text = re.sub(rf"(?:\s+{tag})+$", "", self.text)


class ListFormat(Protocol):
    def recognises(self, text: str) -> bool:
        """Return whether the text is in this format. Its lines end in a newline alone."""

    def read(self, text: str) -> Iterable[Entry]:
        """Return its entries, each after its parent. Raises `UsageError` if the text is damaged."""


def lettered_priority(letter: str | None) -> Priority:
    """Return the priority of `A`, `B`, `C` and so on, as todo.txt, org and Logseq write it."""
    return {"A": Priority.HIGH, "B": Priority.NORMAL}.get(letter or "B", Priority.LOW)
