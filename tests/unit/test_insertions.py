"""Keeping what two sides have added at one place."""

import difflib

import pytest

from dispatcher.repository.insertions import with_both
from dispatcher.repository.line_edits import parse_edits


def lines(letters):
    return [f"{letter}\n" for letter in letters]


@pytest.mark.parametrize(
    ("ours", "theirs", "merged"),
    [
        ("abcX", "abcY", "abcXY"),
        ("IabcX", "IabcY", "IabcXY"),
        ("AbcX", "aJbcY", None),
        ("AbcX", "abJcY", "AbJcXY"),
        ("abX", "abcY", None),
        ("aXc", "aYc", None),
    ],
)
def test_insertions_are_both_kept_unless_a_line_beside_one_has_changed(ours, theirs, merged):
    sides = (
        parse_edits("".join(difflib.unified_diff(lines("abc"), lines(new), n=0))) for new in (ours, theirs)
    )
    assert with_both("a\nb\nc\n", *sides) == (merged and "".join(lines(merged)))
