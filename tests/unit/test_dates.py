"""Dates as people type them."""

import time
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dispatcher.dates import date_text, day_of, parse_date, start_of
from dispatcher.errors import UsageError

WEDNESDAY = date(2027, 3, 31)
TYPED = {
    "2027-03-31": ["today", " Tonight "],
    "2027-04-01": ["tomorrow", "in a day", "+1d", "thursday", "Thurs", "april 1st", "1 Apr", "2027/4/1"],
    "2027-04-02": ["friday", "FRI", "this friday"],
    "2027-04-05": ["next week", "next monday", "next-week"],
    "2027-04-07": ["wednesday", "in one week"],
    "2027-04-14": ["in 2 weeks", "2w", "in-2-weeks", "14/4", "4/14", "14.04.2027", "April 14, 2027"],
    "2027-04-30": ["in 1 month"],
    "2027-04-04": ["04/04"],
    "2028-02-29": ["29 feb", "in 11 months"],
    "2028-03-01": ["1 march"],
    "2026-03-01": ["2026-03-01"],
}


@pytest.mark.parametrize(("day", "texts"), TYPED.items())
def test_a_date_is_read_as_people_type_it(day, texts):
    assert {text: date_text(parse_date(text, WEDNESDAY)) for text in texts} == dict.fromkeys(texts, day)


@pytest.mark.parametrize(
    ("text", "choices"),
    [
        ("03/04", "2027-04-03 for Saturday 3 April or 2028-03-04"),
        ("3.4.2028", "2028-03-04 for Saturday 4 March or 2028-04-03"),
        ("next friday", "2027-04-02 for Friday 2 April or 2027-04-09"),
    ],
)
def test_a_date_with_two_readings_is_refused_with_both(text, choices):
    with pytest.raises(UsageError, match=f"ambiguous. Write {choices}"):
        parse_date(text, WEDNESDAY)


@pytest.mark.parametrize(
    "text",
    ["soon", "3", "2027", "march", "2027-02-30", "03/04/27", "in 9999 years", "2m", "-3d", "0001-01-01"],
)
def test_what_names_no_day_is_refused(text):
    with pytest.raises(UsageError, match="is not a date"):
        parse_date(text, WEDNESDAY)


@given(st.text("0123456789-/: +Tdwnext", max_size=25))
def test_no_text_gives_another_error(text):
    try:
        moment = parse_date(text, WEDNESDAY)
    except UsageError:
        return
    assert parse_date(date_text(moment)) == int(moment)


@pytest.mark.parametrize("zone", ["<+13>-13", "<-04>4<-03>,M9.1.0/0,M4.1.0/0"])
def test_a_day_is_the_same_day_in_any_zone_even_if_it_has_no_midnight(monkeypatch, zone):
    with monkeypatch.context() as patched:
        patched.setenv("TZ", zone)
        time.tzset()
        moment = start_of(date(2027, 9, 5))
        shown = day_of(moment), date_text(moment)
    time.tzset()
    assert shown == (date(2027, 9, 5), "2027-09-05")
