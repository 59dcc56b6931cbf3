"""What a revision is asked to deal with, whether it came from a command or from a pull request."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from dispatcher.errors import UsageError

_LINES_AROUND = 5
_LINE_CHARACTERS = 300


class FeedbackKind(StrEnum):
    COMMENT = "comment"
    FAILED_CHECK = "failed_check"  # a check on the forge, or the gate on the merged tree
    CONFLICT = "conflict"


class Role(StrEnum):
    WRITER = "writer"  # has write access to the repository
    WORKER = "worker"
    OUTSIDER = "outsider"


@dataclass(frozen=True)
class EarlierComment:
    """A comment before a reply in their thread. It explains the reply, and asks for nothing itself."""

    role: Role
    author: str
    text: str  # empty if it is withheld


@dataclass(frozen=True)
class Feedback:
    kind: FeedbackKind
    text: str
    source: str = ""  # a comment's author, or a check's name
    path: str | None = None
    line: int | None = None  # the last, if it is on a range
    excerpt: str = ""  # the numbered lines around `line`, as its author saw them
    job: str = ""  # a failed check's job, as its forge knows it. The end of its log becomes the `excerpt`
    start_line: int | None = None  # the first of a range
    commit: str | None = None  # the one that its line numbers refer to
    thread: str | None = None  # the forge's name for its review thread
    earlier: tuple[EarlierComment, ...] = ()  # in that thread, oldest first

    @property
    def place(self) -> str:
        """The file and lines, as in "app.py:12" or "app.py:9-12". It is empty if there is no file."""
        lines = "-".join(str(line) for line in dict.fromkeys((self.start_line, self.line)) if line)
        return ":".join(filter(None, (self.path, lines)))


def numbered_comments(feedback: Iterable[Feedback]) -> list[tuple[int, Feedback]]:
    """Return each comment after the number by which a brief, and the engine's reply, refer to it."""
    return list(enumerate((each for each in feedback if each.kind is FeedbackKind.COMMENT), 1))


def parse_line_comment(text: str) -> Feedback:
    """Read a comment that is written as FILE:LINE:TEXT."""
    match = re.fullmatch(r"(.+?):(\d{1,9}):(.*\S.*)", text, re.DOTALL)
    if not match:
        raise UsageError(f'--comment takes FILE:LINE:TEXT, such as "src/app.py:12:Rename this", not {text!r}')
    return Feedback(
        FeedbackKind.COMMENT, match[3].strip(), path=match[1].removeprefix("./"), line=int(match[2])
    )


def excerpt_around(content: str, line: int, start_line: int | None = None) -> str | None:
    """Return the numbered lines around a line or a range, which is marked, or None if the text lacks it."""
    first = start_line or line
    lines = content.removesuffix("\n").split("\n")
    if not 1 <= first <= line <= len(lines):
        return None
    numbers = range(max(first - _LINES_AROUND, 1), min(line + _LINES_AROUND, len(lines)) + 1)
    return "\n".join(
        f"{'>' if first <= n <= line else ' '} {n:>4}  {lines[n - 1][:_LINE_CHARACTERS]}" for n in numbers
    )
