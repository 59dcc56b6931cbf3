"""A comment on a line, and the lines around it."""

import pytest

from dispatcher.domain.feedback import Feedback, FeedbackKind, excerpt_around, parse_line_comment
from dispatcher.errors import UsageError


@pytest.mark.parametrize(
    ("text", "place", "said"),
    [
        ("src/app.py:12:Rename this", "src/app.py:12", "Rename this"),
        ("./app.py:1: See b.py:2: it differs ", "app.py:1", "See b.py:2: it differs"),
        ("odd:name.py:3:Two\nlines", "odd:name.py:3", "Two\nlines"),
    ],
)
def test_a_comment_is_split_at_its_first_line_number(text, place, said):
    comment = parse_line_comment(text)
    assert (comment.place, comment.text) == (place, said)


@pytest.mark.parametrize("text", ["Rename this", "app.py:Rename", "app.py:12: ", ":12:Rename", "a:-1:Rename"])
def test_any_other_form_is_refused_with_an_example(text):
    with pytest.raises(UsageError, match="FILE:LINE:TEXT, such as"):
        parse_line_comment(text)


@pytest.mark.parametrize(("line", "first", "last"), [(1, 1, 6), (10, 5, 15), (20, 15, 20)])
def test_an_excerpt_has_five_lines_on_each_side_and_marks_its_own(line, first, last):
    rows = excerpt_around("".join(f"line {number}\n" for number in range(1, 21)), line).splitlines()
    assert [int(row.split()[-1]) for row in rows] == list(range(first, last + 1))
    assert [row for row in rows if row.startswith(">")] == [f"> {line:>4}  line {line}"]


def test_a_range_is_marked_and_named_whole():
    rows = excerpt_around("".join(f"line {number}\n" for number in range(1, 21)), 10, 8).splitlines()
    assert "".join(row[0] for row in rows) == "     >>>     "
    assert Feedback(FeedbackKind.COMMENT, "", path="a.py", line=10, start_line=8).place == "a.py:8-10"


@pytest.mark.parametrize("line", [0, 3])
def test_there_is_no_excerpt_around_a_line_that_the_file_lacks(line):
    assert excerpt_around("one\ntwo\n", line) is None
