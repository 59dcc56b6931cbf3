"""Making untrusted text safe and short."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dispatcher.domain.text import (
    clip,
    counted,
    escape_controls,
    escape_invisible,
    escape_name,
    join_names,
    money,
    one_line,
    slug,
    strip_controls,
)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("a\tb\nc é 日本", "a\tb\nc é 日本"),
        ("\x1b[31mred\x1b[0m", "red"),
        ("\x1b]0;title\x07after", "after"),
        ("\x1b]8;;address\x1b\\link", "link"),
        ("a\rb\0c\x08d\x9be", "abcde"),
        ("safe\u202etxt\u2066", "safetxt"),
        ("half\udc80", "half"),
    ],
)
def test_what_a_terminal_would_obey_is_dropped(text, shown):
    assert strip_controls(text) == shown


def test_a_reviewer_sees_each_control_character_but_not_a_line_end():
    assert escape_controls("a\u202eb\x1b[0m\r\nc\rd") == "a<U+202E>b<U+001B>[0m\nc<U+000D>d"


@pytest.mark.parametrize(
    "number",
    [
        *(0xAD, 0x61C, 0x180E, 0x200B, 0x200D, 0x200F, 0x202E, 0x2060, 0x2064, 0xFEFF, 0xFFF9),  # format
        *(0x85, 0xA0, 0x1680, 0x2003, 0x2028, 0x2029, 0x202F, 0x3000),  # separators and spaces
        *(0x180B, 0xFE0F, 0xE0100, 0xE0001, 0xE0041),  # variation selectors and tags
        *(0x34F, 0x115F, 0x17B4, 0x2800, 0x3164, 0xFFA0),  # fillers and blanks
        *(0x2065, 0xE000, 0xE0FFF, 0xFFFF, 0xDC80),  # unassigned, private, and a byte that is not UTF-8
    ],
    ids=hex,
)
def test_code_shows_every_kind_of_invisible_character(number):
    assert escape_invisible(f"a{chr(number)}b") == escape_name(f"a{chr(number)}b") == f"a<U+{number:04X}>b"


def test_visible_code_and_prose_with_joiners_are_left_alone():
    code = "\tname = 'é e\u0301 日本 سلام हिन्दी 🙂'\n"
    prose = "می\u200cخواهم क्\u200dष 👩\u200d💻 ❤\ufe0f"  # noqa: RUF001
    assert (escape_invisible(code), escape_controls(prose)) == (code, prose)
    assert escape_name("a\tb\n") == "a<U+0009>b<U+000A>"


@given(st.text(st.characters(exclude_categories=())), st.integers(1, 20))
def test_any_text_fits_on_one_line_and_in_a_ref_name(text, limit):
    line = one_line(text, limit)
    assert len(line.encode().decode().splitlines()) <= 1 and len(line) <= limit and "\x1b" not in line
    assert re.fullmatch(r"([a-z0-9]+(-[a-z0-9]+)*)?", slug(text, limit)) and len(slug(text, limit)) <= limit


def test_a_slug_keeps_the_letters_under_accents():
    assert slug("Café: Größe №2") == "cafe-groe-no2"


def test_clipping_keeps_the_start_and_more_of_the_end_and_counts_the_rest():
    assert clip("0123456789", 10) == "0123456789"
    assert clip("ab" + "." * 2000 + "uvwxyz", 8) == "ab\n[… 2,000 characters omitted …]\nuvwxyz"


def test_names_and_numbers_read_as_a_person_writes_them():
    assert [join_names({"c", "a", "b"}, limit) for limit in (2, 3)] == ["a, b and 1 more", "a, b, c"]
    assert [counted(count, "file") for count in (0, 1, 1200)] == ["0 files", "1 file", "1,200 files"]
    assert list(map(money, (None, 0, 0.004, 0.006, 1234.5))) == ["-", "$0.00", "<$0.01", "$0.01", "$1,234.50"]
