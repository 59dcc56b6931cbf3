"""[x]it!: `[ ] ! Title #tag -> 2027-Q1`, in groups that may each have a title."""

import calendar
import contextlib
import re
from collections.abc import Iterator
from datetime import date

from dispatcher.domain.item import Priority
from dispatcher.list_formats import markdown
from dispatcher.list_formats.contract import Entry

_DUE = r"(?<!\S)-> (2\d{3}(?:[-/](?:\d\d(?:[-/]\d\d)?|W\d\d|Q\d))?)(?![\w/-])"
_ITEM = re.compile(r"\[[ x@~?]?\] ")
_TITLE = re.compile(r"[^\[].*")


def recognises(text: str) -> bool:
    """Every line is an item, goes on with one, or is a title above its group."""
    groups = [group.strip("\n").split("\n") for group in re.split(r"\n\s*\n", text)]
    is_tidy = all(line.startswith(("[", " ", "\t")) for group in groups for line in group[1:])
    starts = [line for group in groups for line in group if line[:1].strip()]
    return is_tidy and 2 * sum(bool(_ITEM.match(line)) for line in starts) >= len(starts) > 0


def read(text: str) -> Iterator[Entry]:
    for entry in markdown.read(text, markdown.Mark.BULLET, _TITLE):
        marks = entry.take(r"^(\.*!+|!+\.+|\.+) ").count("!")
        entry.priority = (Priority.NORMAL, Priority.HIGH, Priority.URGENT)[min(marks, 2)]
        dates = [entry.take(_DUE), *re.findall(_DUE, "\n".join(entry.notes))]
        entry.due = _last_day(next(filter(None, dates), ""))
        entry.take_hashtags()
        yield entry


def _last_day(period: str) -> str:
    """Return the last day of a year, a quarter, a month or a week. Anything else is returned as it is."""
    if match := re.fullmatch(r"(\d{4})(?:[-/]([WQ]?)(\d+))?", period):
        year, unit, number = int(match[1]), match[2], int(match[3] or 12)
        with contextlib.suppress(ValueError):
            if unit == "W":
                return str(date.fromisocalendar(year, number, 7))
            month = number * 3 if unit else number
            return str(date(year, month, calendar.monthrange(year, month)[1]))
    return period
