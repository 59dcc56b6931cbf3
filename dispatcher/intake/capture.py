"""Reading a list as people paste it, with one thought on each line."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from dispatcher.config import Config
from dispatcher.domain.item import Task
from dispatcher.domain.text import one_line, strip_controls
from dispatcher.errors import DispatcherError, UsageError
from dispatcher.intake.add import LONGEST_TITLE, checked
from dispatcher.intake.projects import project_of
from dispatcher.trackers.contract import Tracker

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


def project_for_capture(config: Config, task: Task, project: str | None) -> str | None:
    """Return the project that captured lines get, as the config spells it. Raises `UsageError`."""
    return project_of(config, checked(config, replace(task, project=project)))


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


def capture_all(tracker: Tracker[Any], tasks: Sequence[Task], project: str | None) -> list[str]:
    """Put the tasks in the inbox, and return their ids. An error part of the way says how far it got."""
    ids: list[str] = []
    for task in tasks:
        try:
            ids.append(tracker.capture(replace(task, project=project), ()))
        except DispatcherError as error:
            if not ids:
                raise
            raise UsageError(f'the lines before "{one_line(task.title, 40)}" are captured: {error}') from None
    return ids
