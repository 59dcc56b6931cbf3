"""Reading a list as people paste it, with one thought on each line."""

import re
from dataclasses import dataclass

from dispatcher.domain.item import Task
from dispatcher.domain.text import one_line, strip_controls
from dispatcher.errors import UsageError
from dispatcher.intake.add import LONGEST_TITLE

LARGEST_BYTES = 256_000
MOST_LINES = 500
_MARKS = re.compile(
    r"""(?:>\ )*
    (?:[-*+\u2013\u2014]\s+|[\u2022\u2023\u2043\u25aa\u25cf\u25e6\u00b7]\s*|\(?\d{1,3}[.)]\s+)?
    (?:(?:\[\s?\]|\u2610)(?:\s+|$)|(?P<ticked>\[[xX]\]|[\u2611\u2705])\s+)?""",
    re.VERBOSE,
)
_HEADING = re.compile(r"#{1,6}\s|```|\w+(?: \w+)?:$")
_STRUCK_OUT = re.compile(r"~~[^~]+~~")
_INVISIBLE = re.compile("[\ufeff\u200b]")


@dataclass(frozen=True)
class Capture:
    tasks: list[Task]
    skipped: list[str]  # headings, and lines that are ticked off or struck out


def read_list(data: bytes) -> Capture:
    """Return a task for each line, without its bullet, number or checkbox. Raises `UsageError`."""
    if len(data) > LARGEST_BYTES:
        raise UsageError(f"the list is over {LARGEST_BYTES:,} bytes, so nothing was captured")
    try:
        text = _INVISIBLE.sub("", data.decode())
    except UnicodeDecodeError:
        raise UsageError("the list is not UTF-8 text, so nothing was captured. Save it as UTF-8") from None
    capture = Capture([], [])
    for line in (" ".join(strip_controls(line).split()) for line in text.splitlines()):
        marks = _MARKS.match(line)
        assert marks
        thought = line[marks.end() :]
        if not any(map(str.isalnum, thought)):  # a blank line, or a rule
            continue
        if marks["ticked"] or _HEADING.match(line) or _STRUCK_OUT.fullmatch(thought):
            capture.skipped.append(line)
        else:
            is_long = len(thought) > LONGEST_TITLE
            capture.tasks.append(
                Task(title=one_line(thought, LONGEST_TITLE), description=thought if is_long else "")
            )
    if len(capture.tasks) > MOST_LINES:
        raise UsageError(
            f"the list has {len(capture.tasks):,} lines, and the most is {MOST_LINES}. Nothing was captured"
        )
    return capture
