from hypothesis import given
from hypothesis import strategies as st

from dispatcher.domain.text import one_line, slug, strip_controls
from dispatcher.system.output import LONGEST_LINE, HeadAndTail, Lines
from dispatcher.system.redact import Redactor

SECRET = "s3cr3t-välue"


@given(st.lists(st.sampled_from([SECRET, "\n", "é", "text "])).map("".join), st.integers(1, 9))
def test_a_secret_is_redacted_wherever_the_reads_happen_to_fall(text, size):
    lines, data = Lines(redact := Redactor([SECRET])), text.encode()
    chunks = [data[start : start + size] for start in range(0, len(data), size)]
    assert "".join(map(redact, map(lines.feed, [*chunks, b""]))) == text.replace(SECRET, "[redacted]")


def test_an_endless_line_comes_in_pieces_that_split_no_secret():
    lines = Lines(redact := Redactor([SECRET]))
    first = lines.feed(b"x" * LONGEST_LINE + SECRET[:5].encode())
    rest = lines.feed(SECRET[5:].encode()) + lines.feed(b"")
    assert first and (redact(first) + redact(rest)).lstrip("x") == "[redacted]"


@given(st.lists(st.text("ab", max_size=9)))
def test_output_is_kept_whole_or_as_head_and_tail_with_a_true_count(pieces):
    kept, whole = [], "".join(pieces)
    excerpt = HeadAndTail(kept.append, head=5, tail=7)
    for piece in pieces:
        excerpt.add(piece)
    excerpt.close()
    cut = f"{whole[:5]}\n[… {len(whole) - 12} characters omitted …]\n{whole[-7:]}"
    assert "".join(kept) == (whole if len(whole) <= 12 else cut)


@given(st.text(st.characters(exclude_categories=())))
def test_any_text_can_be_made_safe_for_a_terminal_a_line_and_a_ref(text):
    assert not set(strip_controls(text).encode()) & {*range(9), *range(11, 32), 127}
    assert len(one_line(text, 20).splitlines()) <= 1 and len(one_line(text, 20)) <= 20
    assert set(slug(text)) <= set("abcdefghijklmnopqrstuvwxyz0123456789-") and slug(text) == slug(text).strip(
        "-"
    )
