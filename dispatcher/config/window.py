"""The hours of the day in which `work` runs, in local time."""

import re
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta


@dataclass(frozen=True)
class Window:
    opens: time
    closes: time

    @classmethod
    def parse(cls, text: object) -> "Window":
        clock = r"\s*([01]?\d|2[0-3]|24(?=:00)):([0-5]\d)\s*"
        if not (match := re.fullmatch(f"{clock}[-\N{EN DASH}]{clock}", str(text))):
            raise ValueError('must be two times of day, such as "22:00-06:30"')
        hour, minute, last_hour, last_minute = map(int, match.groups())
        return cls(time(hour % 24, minute), time(last_hour % 24, last_minute))

    @property
    def minutes(self) -> int:
        opens, closes = (clock.hour * 60 + clock.minute for clock in (self.opens, self.closes))
        return (closes - opens) % 1440 or 1440

    def latest(self, now: float) -> tuple[float, float]:
        """Return when the window last opened, and when it closes after that, which may be in the past.

        The arithmetic is on local dates, so a night on which the clocks change is an hour longer or shorter.
        """
        opening = self._last_opening(now)
        return first_moment(opening), first_moment(opening + timedelta(minutes=self.minutes))

    def next_opening(self, now: float) -> float:
        return first_moment(self._last_opening(now) + timedelta(days=1))

    def _last_opening(self, now: float) -> datetime:
        today = datetime.combine(date.fromtimestamp(now), self.opens)
        return today if first_moment(today) <= now else today - timedelta(days=1)

    def __str__(self) -> str:
        return f"{self.opens:%H:%M}-{self.closes:%H:%M}"


def first_moment(local: datetime) -> float:
    """Return when the local clock first reaches a time.

    A time that the clocks repeat counts only the first time. One that they skip is reached as they jump.
    """
    while datetime.fromtimestamp(local.timestamp()) != local:
        local = local.replace(second=0, microsecond=0) + timedelta(minutes=1)
    return local.replace(fold=0).timestamp()


def format_time(moment: float, today: date | None = None) -> str:
    """Return a local time, such as "Tue 07:00". It has a date too, unless the weekday leaves no doubt."""
    when, today = datetime.fromtimestamp(moment), today or date.today()
    if abs((when.date() - today).days) <= 3:
        return f"{when:%a %H:%M}"
    year = "" if when.year == today.year else f" {when.year}"
    return f"{when:%a} {when.day} {when:%b}{year} {when:%H:%M}"
