"""The lines of a failed command's output that say why it failed."""

import os
import re

from dispatcher.domain.text import omission_marker, strip_controls

_ERROR = re.compile(
    r"(?!.*\bwarn).*(?:\berror\b|\bfatal\b|ERR[!_]|not found|No such file|No module)", re.IGNORECASE
)
_NPM_USAGE = re.compile(r"^(npm (?:error|ERR!)) Usage:.*(?:\n\1.*)*", re.MULTILINE)
_LOG_PATH = re.compile(r"/\S+\.log\b")
_FIRST_LINES = 12
_LAST_LINES = 8
_LINE_CHARACTERS = 300


def likeliest_cause(output: str) -> str:
    """Return the first line that reports an error, or else the last. The first is the command itself."""
    lines = [line.strip() for line in strip_controls(output).splitlines()[1:] if re.search(r"\w", line)]
    return next(filter(_ERROR.match, lines), "".join(lines[-1:]))


def excerpt(output: str) -> str:
    """Return the lines from the first error on, and the last lines. Tools put the cause in either place.

    A line that names a log which went with the checkout is left out, and so is npm's usage text.
    """
    text = _NPM_USAGE.sub("", strip_controls(output))
    lines = [
        line[:_LINE_CHARACTERS] for line in text.splitlines() if line.strip() and not _names_lost_log(line)
    ]
    if len(lines) <= _FIRST_LINES + _LAST_LINES:
        return "\n".join(lines)
    earlier, last = lines[:-_LAST_LINES], lines[-_LAST_LINES:]
    start = next((number for number, line in enumerate(earlier) if _ERROR.match(line)), 0)
    first, skipped = earlier[start : start + _FIRST_LINES], earlier[start + _FIRST_LINES :]
    return (
        "\n".join(first) + (omission_marker(len("\n".join(skipped))) if skipped else "\n") + "\n".join(last)
    )


def _names_lost_log(line: str) -> bool:
    path = _LOG_PATH.search(line) if "log of this run" in line else None
    return path is not None and not os.access(path[0], os.F_OK)
