"""When a recurring chore is next due."""

import re
from datetime import datetime

from dispatcher.config.window import first_moment
from dispatcher.errors import UsageError

_WEEKDAYS = "monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"
# A day begins at noon, as the night's caps do, so that a chore is in the queue when that night's work starts.
_NAMED = {
    **dict.fromkeys(("hour", "hourly"), "0 * * * *"),
    **dict.fromkeys(("day", "daily", "night", "nightly"), "0 12 * * *"),
    **dict.fromkeys(("weekday", "weekdays"), "0 12 * * mon-fri"),
    **dict.fromkeys(("week", "weekly"), "0 12 * * mon"),
    **dict.fromkeys(("month", "monthly"), "0 12 1 * *"),
    **dict.fromkeys(("year", "yearly", "annually"), "0 12 1 1 *"),
    "midnight": "0 0 * * *",
    **{name: f"0 12 * * {day[:3]}" for day in _WEEKDAYS for name in (day, f"{day}s", day[:3])},
}
_INTERVAL = re.compile(r"([1-9]\d{0,3}) ?(s|h|d|w|(?:sec|second|min|minute|hour|day|week)s?)")
_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 24 * 3600, "w": 7 * 24 * 3600}


def next_due(every: str, last_due: float, now: float) -> float:
    """Return the schedule's first moment after `now`. Raises `UsageError` if it is not a schedule.

    An interval counts from `last_due`, so that it does not drift with the times of the polls.
    """
    from cronsim import CronSim, CronSimError  # only chores need it

    words = " ".join(every.lower().split()).removeprefix("every ").removeprefix("@")
    if interval := _INTERVAL.fullmatch(words):
        seconds = int(interval[1]) * _UNIT_SECONDS[interval[2][0]]
        return now + seconds - (now - last_due) % seconds
    try:
        times = CronSim(_NAMED.get(words, words), datetime.fromtimestamp(now))
        # After the clocks have gone back, a time that is later on the clock may have passed already.
        return next(moment for moment in map(first_moment, times) if moment > now)
    except (CronSimError, StopIteration):
        raise UsageError(
            f"--every: {every[:100]!r} is not a schedule. Write daily, weekly, monthly, yearly, "
            'a day of the week, an interval such as "2 weeks", or a cron expression such as "0 18 * * fri"'
        ) from None
