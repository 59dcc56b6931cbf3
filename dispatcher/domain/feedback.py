"""What a revision is asked to deal with, whether it came from a command or from a pull request."""

import re
from dataclasses import dataclass
from enum import StrEnum

from dispatcher.errors import UsageError

_LINES_AROUND = 5
_LINE_CHARACTERS = 300


class FeedbackKind(StrEnum):
    COMMENT = "comment"
    FAILED_CHECK = "failed_check"  # a check on the forge, or the gate on the merged tree
    CONFLICT = "conflict"


@dataclass(frozen=True)
class Feedback:
    kind: FeedbackKind
    text: str
    source: str = ""  # a comment's author, or a check's name
    path: str | None = None
    line: int | None = None
    excerpt: str = ""  # the numbered lines around `line`, as its author saw them
    job: str = ""  # a failed check's job, as its forge knows it. The end of its log becomes the `excerpt`

    @property
    def place(self) -> str:
        """The file and line, such as "src/app.py:12", or an empty string if it is about no file."""
        return ":".join(str(part) for part in (self.path, self.line) if part)


def parse_line_comment(text: str) -> Feedback:
    """Read a comment that is written as FILE:LINE:TEXT."""
    match = re.fullmatch(r"(.+?):(\d{1,9}):(.*\S.*)", text, re.DOTALL)
    if not match:
        raise UsageError(f'--comment takes FILE:LINE:TEXT, such as "src/app.py:12:Rename this", not {text!r}')
    return Feedback(
        FeedbackKind.COMMENT, match[3].strip(), path=match[1].removeprefix("./"), line=int(match[2])
    )


def excerpt_around(content: str, line: int) -> str | None:
    """Return the numbered lines around one, which is marked. Return None if the text has no such line."""
    lines = content.removesuffix("\n").split("\n")
    if not 1 <= line <= len(lines):
        return None
    numbers = range(max(line - _LINES_AROUND, 1), min(line + _LINES_AROUND, len(lines)) + 1)
    return "\n".join(
        f"{'>' if n == line else ' '} {n:>4}  {lines[n - 1][:_LINE_CHARACTERS]}" for n in numbers
    )
