"""The hours of the day in which `work` runs, in local time."""

import re
from dataclasses import dataclass
from datetime import datetime, time, timedelta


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
        opening = datetime.combine(datetime.fromtimestamp(now), self.opens)
        if opening.timestamp() > now:
            opening -= timedelta(days=1)
        return opening.timestamp(), (opening + timedelta(minutes=self.minutes)).timestamp()

    def next_opening(self, now: float) -> float:
        day = datetime.fromtimestamp(self.latest(now)[0]) + timedelta(days=1)
        return datetime.combine(day, self.opens).timestamp()

    def __str__(self) -> str:
        return f"{self.opens:%H:%M}-{self.closes:%H:%M}"


def format_time(moment: float) -> str:
    """Return a moment as a weekday and a local time, such as "Tue 07:00"."""
    return f"{datetime.fromtimestamp(moment):%a %H:%M}"
