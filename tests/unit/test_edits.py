import pytest
from hypothesis import given
from hypothesis import strategies as st

from engines.native.tools import edits
from engines.tools import ToolError


def edit(text, old, new):
    return edits.replaced(text, edits.find(text, old), old, new)


@pytest.mark.parametrize(
    ("text", "old", "new", "expected"),
    [
        ("a\nb\r\nc\r\n", "b\nc", "B\nC", "a\nB\r\nC\r\n"),
        ("a\nb\r\nc\n", "a\nb\nc\n", "a\nb\nC\n", "a\nb\r\nC\n"),
        ("a\nb\r\n", "b", "b\nb2", "a\nb\r\nb2\r\n"),
        ("a\r\nb", "b", "b\nc", "a\r\nb\r\nc"),
        ("a\r\nb\r\n", "\nb", "", "a\r\n"),
        ("x\nx\r\n", "x\n", "y\nz\n", "y\nz\ny\r\nz\r\n"),
        ("a\r\nb\r\n", "a\r\nb", "A\r\nB", "A\r\nB\r\n"),
        ("a\r\nb\r\n", "\r\n", "\n", "a\nb\n"),
        ("a\rb\x0cc\n", "c", "d", "a\rb\x0cd\n"),
        ("\ufeffa\n", "a", "b", "\ufeffb\n"),
        ("# caf\udce9 1\n", "caf\ufffd 1", "caf\ufffd 2", "# caf\udce9 2\n"),
        ("a\\\nb\r\n", "a\\\nb", "\\1", "\\1\r\n"),
    ],
)
def test_an_edit_keeps_the_line_ends_and_bytes_around_it(text, old, new, expected):
    assert edit(text, old, new) == expected


def test_an_edit_that_would_lose_bytes_that_are_not_utf8_is_refused():
    with pytest.raises(ToolError, match="not UTF-8"):
        edit("\udce9 \udce8\n", "\ufffd \ufffd", "\ufffd")


def test_rewriting_a_file_keeps_a_secret_that_the_model_was_shown_masked():
    def redact(text):
        return text.replace("hunter2", "[redacted]")

    assert edits.rewritten("KEY=hunter2\nA=1\n", "KEY=[redacted]\nA=2\n", redact) == "KEY=hunter2\nA=2\n"


LINES = st.lists(st.tuples(st.text("ab \udce9", max_size=3), st.sampled_from(["\n", "\r\n"])), max_size=8)
TEXTS = st.builds(
    lambda mark, lines: mark + "".join(map("".join, lines)), st.sampled_from(["", "\ufeff"]), LINES
)


@given(TEXTS)
def test_writing_back_what_was_shown_changes_nothing(text):
    assert edits.rewritten(text, edits.as_shown(text), str) == text


@given(TEXTS, st.text("ab\n", min_size=1, max_size=3), st.text("abc\n", max_size=4))
def test_an_edit_does_to_the_file_what_it_does_to_the_text_that_was_shown(text, old, new):
    assert edits.as_shown(edit(text, old, new)) == edits.as_shown(text).replace(old, new)
