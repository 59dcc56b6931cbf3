import time
from datetime import datetime

import pytest

from dispatcher.config.window import Window


@pytest.fixture(autouse=True)
def _central_european_time():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    ("window", "now", "hours_open", "hours_left"),
    [
        ("22:00-06:30", "2026-01-10 22:00+01:00", 8.5, 8.5),
        ("22:00-06:30", "2026-01-11 06:00+01:00", 8.5, 0.5),
        ("22:00-06:30", "2026-01-11 21:30+01:00", 8.5, -15),
        ("9:00 - 17:00", "2026-01-10 16:00+01:00", 8, 1),
        ("18:00-24:00", "2026-01-10 23:00+01:00", 6, 1),
        ("22:00-06:30", "2026-03-28 23:00+01:00", 7.5, 6.5),  # the clocks go forward
        ("22:00-06:30", "2026-10-25 02:30+01:00", 9.5, 4),  # they go back, and this is the second 02:30
        ("22:00-02:30", "2026-10-25 02:15+01:00", 4.5, -0.75),  # it does not open again
        ("02:30-06:00", "2026-03-29 05:00+02:00", 2.5, 1),  # there was no 02:30
    ],
)
def test_a_window_follows_the_clock_on_the_wall(window, now, hours_open, hours_left):
    moment = datetime.fromisoformat(now).timestamp()
    opened, closes = Window.parse(window).latest(moment)
    assert ((closes - opened) / 3600, (closes - moment) / 3600) == (hours_open, hours_left)
    assert opened <= moment < Window.parse(window).next_opening(moment) <= moment + 25 * 3600


@pytest.mark.parametrize("text", ["22-6", "22:00", "25:00-06:00", "22:60-06:00", "24:30-06:00", "night", 22])
def test_anything_else_is_refused_with_an_example(text):
    with pytest.raises(ValueError, match="22:00-06:30"):
        Window.parse(text)
