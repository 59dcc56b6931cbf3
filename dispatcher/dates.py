"""Dates as people type them. A date is kept as the moment at which that day begins, in local time.

A library for this would guess at `03/04`. Here every reading is collected, and exactly one is required.
"""

import calendar
import contextlib
import re
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta

from dispatcher.domain.text import one_line
from dispatcher.errors import UsageError

_YEARS = range(1971, 3000)
_WEEKDAYS = "monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"
_NAMED = {"today": 0, "tonight": 0, "tomorrow": 1, "yesterday": -1}
_INTERVAL = re.compile(r"(?:in |\+)?(\d{1,4}|an?|one) ?(d|days?|w|wks?|weeks?|mo|months?|y|years?)")
_WITHOUT_YEAR = "%d %m", "%m %d", "%d %b", "%d %B", "%b %d", "%B %d"
_WITH_YEAR = "%Y %m %d", *(f"{form} %Y" for form in _WITHOUT_YEAR)


def parse_date(text: str, today: date | None = None) -> float:
    """Return the moment that the text names. Raises `UsageError` if it names none, or could name several."""
    text = text.strip()
    if re.match(r"\d{4}-\d\d-\d\d[T ]\d\d:", text):  # as the JSON has it
        with contextlib.suppress(ValueError):
            if (moment := datetime.fromisoformat(text)).year in _YEARS:
                return moment.timestamp()
    words = " ".join(re.split(r"[\s/.,_-]+", re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", text.lower()))).strip()
    readings = () if text.startswith("-") else _readings(words, today or date.today())
    days = sorted({day for day in readings if day.year in _YEARS})
    if not days:
        raise UsageError(
            f'{one_line(text, 60)!r} is not a date. Write one such as friday, "in 2 weeks" or 2027-03-01'
        )
    if days[1:]:
        choices = " or ".join(f"{day} for {day:%A} {day.day} {day:%B}" for day in days)
        raise UsageError(f"{one_line(text, 60)!r} is ambiguous. Write {choices}")
    return start_of(days[0])


def optional_date(text: str | None, name: str) -> float | None:
    """Return the date of a flag or a field, or None if it is empty. An error starts with its `name`."""
    try:
        return parse_date(text) if text and text.strip() else None
    except UsageError as error:
        raise UsageError(f"{name}: {error}") from None


def start_of(day: date) -> float:
    return datetime.combine(day, time()).timestamp()


def day_of(moment: float) -> date:
    return date.fromtimestamp(moment)


def has_passed(due: float, now: float) -> bool:
    """Return whether a due date is over. One that names a day, and no time of it, lasts the whole day."""
    return day_of(now) > day_of(due) if due == start_of(day_of(due)) else now > due


def date_text(moment: float) -> str:
    """Return the day, such as "2027-03-01", and its time too if it has one. `parse_date` reads it back."""
    local = datetime.fromtimestamp(moment)
    return str(local.date()) if moment == start_of(local.date()) else local.isoformat(" ", "seconds")


def _readings(words: str, today: date) -> Iterator[date]:
    """Yield each day that the words could mean."""
    monday = today + timedelta(7 - today.weekday())  # of next week
    if words in _NAMED:
        yield today + timedelta(_NAMED[words])
    elif words == "next week":
        yield monday
    elif words == "next month":
        yield _months_later(today.replace(day=1), 1)
    elif words == "next year":
        yield date(today.year + 1, 1, 1)
    elif interval := _INTERVAL.fullmatch(words):
        count, unit = int(interval[1]) if interval[1].isdigit() else 1, interval[2][0]
        with contextlib.suppress(ValueError):  # it is past the year 9999
            if unit in "dw":
                yield today + timedelta(count * (7 if unit == "w" else 1))
            else:
                yield _months_later(today, count * (12 if unit == "y" else 1))
    elif (weekday := _weekday(words.removeprefix("next ").removeprefix("this "))) is not None:
        yield today + timedelta((weekday - today.weekday() - 1) % 7 + 1)  # the first one after today
        if words.startswith("next "):
            yield monday + timedelta(weekday)
    else:
        yield from _written(words, _WITH_YEAR)
        for form in _WITHOUT_YEAR:  # the first such day from today on. A 29 February may be years away
            years = range(today.year, today.year + 9)
            days = (day for year in years for day in _written(f"{words} {year}", (f"{form} %Y",)))
            yield from [day for day in days if day >= today][:1]


def _written(words: str, forms: tuple[str, ...]) -> Iterator[date]:
    for form in forms:
        with contextlib.suppress(ValueError):
            yield datetime.strptime(words, form).date()


def _weekday(word: str) -> int | None:
    return next((n for n, name in enumerate(_WEEKDAYS) if len(word) >= 3 and name.startswith(word)), None)


def _months_later(day: date, months: int) -> date:
    year, month = divmod(day.year * 12 + day.month - 1 + months, 12)
    return date(year, month + 1, min(day.day, calendar.monthrange(year, month + 1)[1]))
