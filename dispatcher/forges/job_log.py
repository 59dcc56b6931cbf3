"""Finding the end of each failing step in the log of a job, from GitHub's runner or from Gitea's.

A log is read as a stream, since it may be larger than memory. It is only ever cut between words, so that a
secret in it stays whole and can be redacted.
"""

import contextlib
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from dispatcher.domain.text import counted, strip_controls

_CHARACTERS = 6_000
_MOST_STEPS = 3
_MOST_LINES = 200  # of one step
_LINE_END = 300  # how many characters are kept at each end of a long line
_LINE_BYTES = 16_000

# GitHub's runner starts each block of a log with a byte order mark.
_TIMESTAMP = re.compile(r"\ufeff?(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(?:\.\d+)?Z ?")
_STEP_START = re.compile(r"(##\[group\]|::group::|⭐ )Run ")
_CLEANUP_START = re.compile(
    r"Post job cleanup\.|Cleaning up (orphan processes|container for job)|⭐ Run Post |🏁 +Job "
)
_STEP_FAILED = re.compile(r"##\[error\]Process completed with exit code| *❌ +Failure - ")
_ERROR = re.compile(r"##\[error\]|::error( .*?)?::")
_MARKER = re.compile(r"##\[(group|command|section)\]|::group::|\[command\]")
_HIDDEN = re.compile(r"##\[(endgroup\]|debug\]|start-action |end-action )|::endgroup::")

Period = tuple[datetime, datetime]  # in whole seconds, with both ends


@dataclass
class _Step:
    started: datetime | None = None
    title: str = ""
    is_cleanup: bool = False
    has_error: bool = False
    lines: deque[str] = field(default_factory=lambda: deque(maxlen=_MOST_LINES))  # the last ones
    length: int = 0  # of all its lines

    def add(self, line: str) -> None:
        self.lines.append(line)
        self.length += 1

    def end(self, characters: int) -> str:
        """Return the title, and as many of the last lines as fit."""
        kept = deque(self.lines)
        size = sum(len(line) + 1 for line in kept)
        while size > characters - len(self.title):
            size -= len(kept.popleft()) + 1
        if omitted := self.length - len(kept):
            kept.appendleft(f"[… {counted(omitted, 'line')} omitted …]")
        return "\n".join((self.title, *kept)).strip("\n")


def failing_steps(log: Iterable[bytes], failed_during: Sequence[Period] = ()) -> str:
    """Return the end of each step that failed, or of the last step if none shows an error.

    A step may log an error and pass, as with `continue-on-error`. So if the forge says when the failing steps
    ran, only errors of steps that started then count.
    """
    best = False, False
    failed: list[_Step] = []
    last = _Step()
    for step in _steps(_lines(log)):
        if not step.is_cleanup:
            last = step
        if step.has_error:
            is_on_time = any(step.started and start <= step.started <= end for start, end in failed_during)
            rank = is_on_time, not step.is_cleanup
            if rank > best:
                best = rank
                failed = []
            if rank == best and len(failed) < _MOST_STEPS:
                failed.append(step)
    steps = failed or [last]
    return "\n\n".join(step.end(_CHARACTERS // len(steps)) for step in steps)


def _steps(lines: Iterable[tuple[datetime | None, str]]) -> Iterator[_Step]:
    """Divide a log into steps. Gitea's older runners mark no step's start, but only a failed one's end."""
    step = _Step()
    for time, line in lines:
        is_cleanup = bool(_CLEANUP_START.match(line))
        if is_cleanup or _STEP_START.match(line):
            if step.title or step.lines:
                yield step
            step = _Step(time, _shown(line), is_cleanup or step.is_cleanup)
        elif _STEP_FAILED.match(line):
            step.add(_shown(line))
            step.has_error = True
            yield step
            step = _Step(is_cleanup=step.is_cleanup)
        elif not _HIDDEN.match(line):
            step.add(_shown(line))
            step.has_error |= bool(_ERROR.match(line))
            step.started = step.started or time
    if step.title or step.lines:
        yield step


def _lines(log: Iterable[bytes]) -> Iterator[tuple[datetime | None, str]]:
    """Yield each line's time and text. Of a line that a progress bar has rewritten, the last state counts."""
    for raw in _split(log):
        line = raw.decode(errors="replace")
        time = None
        if stamp := _TIMESTAMP.match(line):
            line = line[stamp.end() :]
            with contextlib.suppress(ValueError):
                time = datetime.fromisoformat(f"{stamp[1]}Z")
        yield time, strip_controls(line.rstrip().rpartition("\r")[2])


def _split(log: Iterable[bytes]) -> Iterator[bytes]:
    rest = b""
    for chunk in log:
        *lines, rest = (rest + chunk).split(b"\n")
        yield from lines
        if len(rest) > 2 * _LINE_BYTES:
            rest = rest[:_LINE_BYTES] + rest[-_LINE_BYTES:]
    if rest:
        yield rest


def _shown(line: str) -> str:
    """Return a line without the runner's marker, and without its middle if it is long."""
    if marker := _MARKER.match(line):
        line = line[marker.end() :]
    elif line.startswith("##[error]"):
        line = f"Error: {line.removeprefix('##[error]')}"
    if len(line) <= 2 * _LINE_END:
        return line
    return f"{line[:_LINE_END].rpartition(' ')[0]} […] {line[-_LINE_END:].partition(' ')[2]}"
