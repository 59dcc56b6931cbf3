"""Dates that a tracker keeps as text, such as the label `defer:2027-03-01` where it has no field for one."""

from collections.abc import Iterable, Sequence
from datetime import date, datetime, time
from typing import Literal

from dispatcher.dates import date_text, start_of
from dispatcher.domain.item import Task
from dispatcher.domain.text import one_line

DateName = Literal["due", "defer"]

# What `defer:soon` counts as. Whoever wrote that has put the item off, so it must not run.
_INDEFINITELY = date(2999, 12, 31)


def stored_date(text: str | None) -> float | None:
    """Return the moment that ISO 8601 text names, or None for other text, such as "friday".

    Midnight stands for the day as it is written, whatever its offset, so that no time zone shifts the day.
    """
    try:
        moment = datetime.fromisoformat((text or "").strip())
    except ValueError:
        return None
    if not 1970 < moment.year < 9999:  # a time zone could take it out of range
        return None
    return start_of(moment.date()) if moment.time() == time() else moment.timestamp()


def date_label(name: DateName, moment: float) -> str:
    return f"{name}:{date_text(moment)}"


def labelled_date(labels: Iterable[str], name: DateName) -> float | None:
    """Return the date that the labels give. Of several, that is the earliest due and the latest defer."""
    dates = (moment for label in labels if (moment := _date_in(label, name)))
    return min(dates, default=None) if name == "due" else max(dates, default=None)


def why_unreadable(labels: Iterable[str]) -> str | None:
    """Return the reason to skip an item whose `defer:` label has no date, if it has such a label."""
    for label in labels:
        if _date_in(label, "defer") and not stored_date(label.partition(":")[2]):
            return f"its label {one_line(label, 60)!r} has no date. Write it like defer:2027-03-01"
    return None


def with_dates(labels: Sequence[str], old: Task | None, new: Task, *names: DateName) -> list[str]:
    """Return the labels with those that give the task's dates. `old` is None for a new item.

    A date that has not changed keeps its label as it is spelled, and gets none if it came from elsewhere.
    """
    present = old.labels if old else ()
    for name in names:
        moment = getattr(new, name)
        if moment == getattr(old, name, None):
            labels = [*labels, *(label for label in present if moment and _date_in(label, name) == moment)]
        else:
            labels = [label for label in labels if not _date_in(label, name)]
            labels += [date_label(name, moment)] if moment else []
    return list(dict.fromkeys([*(label for label in present if label in labels), *labels]))


def _date_in(label: str, name: DateName) -> float | None:
    field, colon, text = label.partition(":")
    if not colon or field.strip().lower() != name:
        return None
    return stored_date(text) or (start_of(_INDEFINITELY) if name == "defer" else None)
