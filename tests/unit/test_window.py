import time
from datetime import date, datetime

import pytest

from dispatcher.config.window import Window, format_time
from dispatcher.trackers.builtin.schedule import next_due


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
        ("02:30-06:00", "2026-03-29 05:00+02:00", 3, 1),  # there was no 02:30
        ("02:30-03:15", "2026-03-29 03:00+02:00", 0.25, 0.25),
        ("22:00-02:30", "2026-03-29 03:15+02:00", 4, -0.25),
    ],
)
def test_a_window_follows_the_clock_on_the_wall(window, now, hours_open, hours_left):
    moment = datetime.fromisoformat(now).timestamp()
    opened, closes = Window.parse(window).latest(moment)
    assert ((closes - opened) / 3600, (closes - moment) / 3600) == (hours_open, hours_left)
    assert opened <= moment < Window.parse(window).next_opening(moment) <= moment + 25 * 3600


def polls(day):
    """A poll every five minutes, for two days from noon."""
    start = int(datetime.fromisoformat(f"{day} 12:00").timestamp())
    return range(start, start + 47 * 3600, 300)


def clock(moment):
    return f"{datetime.fromtimestamp(moment).astimezone():%d %H:%M%z}"


@pytest.mark.parametrize(
    ("every", "day", "expected"),
    [
        ("30 2 * * *", "2026-10-24", ["25 02:30+0200", "26 02:30+0100"]),
        ("*/30 2 25 * *", "2026-10-24", ["25 02:00+0200", "25 02:30+0200"]),
        ("30 2 * * *", "2026-03-28", ["29 03:00+0200", "30 02:30+0200"]),
        ("15 2,3 29 * *", "2026-03-28", ["29 03:00+0200", "29 03:15+0200"]),
    ],
)
def test_a_chore_is_due_once_for_a_time_that_the_clocks_repeat_or_skip(every, day, expected):
    """Its last occurrence may be closed at any poll, and the next is then worked out from that moment."""
    dues = {now: next_due(every, 0, now) for now in polls(day)}
    assert all(due > now for now, due in dues.items())
    assert [clock(due) for due in sorted(set(dues.values())) if due in dues] == expected


@pytest.mark.parametrize("at", ["00:00", "02:00", "02:30", "03:00", "23:30"])
@pytest.mark.parametrize("day", ["2026-03-28", "2026-10-24"])
@pytest.mark.parametrize("zone", ["CET-1CEST,M3.5.0,M10.5.0/3", "<-02>2<-01>,M3.5.0/-1,M10.5.0/0"])
def test_a_night_ends_once_a_day_so_there_is_one_digest(monkeypatch, zone, day, at):
    monkeypatch.setenv("TZ", zone), time.tzset()  # the second is Nuuk, whose clocks change at midnight
    night = Window.parse(f"{at}-{at}")
    endings = [night.latest(now)[0] for now in polls(day)]
    assert endings == sorted(endings) and len(set(endings)) == 3
    assert all(
        night.latest(now)[0] <= now < night.next_opening(now) == night.latest(now)[1] for now in polls(day)
    )


@pytest.mark.parametrize("text", ["22-6", "22:00", "25:00-06:00", "22:60-06:00", "24:30-06:00", "night", 22])
def test_anything_else_is_refused_with_an_example(text):
    with pytest.raises(ValueError, match="22:00-06:30"):
        Window.parse(text)


@pytest.mark.parametrize(
    ("moment", "expected"),
    [
        ("2027-03-10 07:00", "Wed 07:00"),
        ("2027-03-07 23:59", "Sun 23:59"),
        ("2027-03-13 00:00", "Sat 00:00"),
        ("2027-03-03 07:00", "Wed 3 Mar 07:00"),
        ("2027-03-14 07:00", "Sun 14 Mar 07:00"),
        ("2026-03-10 07:00", "Tue 10 Mar 2026 07:00"),
    ],
)
def test_a_time_has_its_date_wherever_its_weekday_could_mean_another_day(moment, expected):
    assert format_time(datetime.fromisoformat(moment).timestamp(), date(2027, 3, 10)) == expected
