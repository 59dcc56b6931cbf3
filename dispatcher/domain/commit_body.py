"""What of an engine's summary goes into a commit. The maintainer's notes, and replies to them, do not."""

import re
import textwrap
from collections.abc import Iterable, Iterator

from dispatcher.domain.lesson import without_suggestions
from dispatcher.domain.replies import without_replies
from dispatcher.domain.summary import shortened
from dispatcher.domain.text import strip_controls

_WIDTH = 72
_LONG_WORD = re.compile(r"(?<!\S)(?!\S*://)\S{96,}")  # commitlint allows a line of over 100 only for a URL
_SENTENCE_END = re.compile(r"""(?<=[.!?])\s+|(?<=[.!?]["'”’])\s+|\n(?=\s*(?:[-*>]|\d+[.)]) )""")  # noqa: RUF001
_QUOTATION = re.compile(r"""^\s*>.*|"[^"]+"|“[^”]+”|(?<!\w)'[^']+'(?!\w)""", re.MULTILINE)
# A trailer such as Signed-off-by, a comment, or the start of a patch.
_HAS_MEANING_TO_GIT = re.compile(r"\w+(-\w+)+\s*:|#|---|diff -|Index: ")
_WORDS_IN_A_ROW = 6  # so many of a note's are no coincidence
_SHORTEST_QUOTATION = 12  # characters


def commit_body(summary: str, notes: Iterable[str]) -> str:
    """Return the summary without lessons, replies or any sentence that quotes a note, in short lines."""
    notes = list(notes)
    text = " | ".join(map(_plain, notes))
    sentences = (_plain(each) for note in notes for each in _SENTENCE_END.split(note))
    whole = [each for each in sentences if _is_long_enough(each)]

    def quotes_a_note(sentence: str) -> bool:
        return any(each in _plain(sentence) for each in whole) or any(
            each in text for each in _phrases(sentence)
        )

    paragraphs = re.split(r"\n\s*\n", shortened(without_replies(without_suggestions(summary))))
    kept = (
        _without(paragraph, filter(quotes_a_note, _SENTENCE_END.split(paragraph))) for paragraph in paragraphs
    )
    lines = "\n\n".join(filter(str.strip, kept)).strip("\n").splitlines()
    return "\n".join(map(_wrapped, lines))


def inert(body: str) -> str:
    """Indent each line that git or a forge would read as more than text."""
    lines = strip_controls(body).splitlines()
    return "\n".join(f"    {line}" if _HAS_MEANING_TO_GIT.match(line) else line for line in lines)


def _plain(text: str) -> str:
    """Return its words alone, in lower case, each between spaces."""
    return " ".join(["", *re.findall(r"\w+", text.casefold()), ""])


def _is_long_enough(plain: str) -> bool:
    return len(plain.strip()) >= _SHORTEST_QUOTATION


def _phrases(sentence: str) -> Iterator[str]:
    """Yield what is in quotation marks, and each long run of words."""
    yield from filter(_is_long_enough, map(_plain, _QUOTATION.findall(sentence)))
    words = _plain(sentence).split()
    for start in range(len(words) - _WORDS_IN_A_ROW + 1):
        yield f" {' '.join(words[start : start + _WORDS_IN_A_ROW])} "


def _without(paragraph: str, sentences: Iterable[str]) -> str:
    for sentence in sentences:
        paragraph = re.sub(rf"{re.escape(sentence)}\s*", "", paragraph)
    return paragraph


def _wrapped(line: str) -> str:
    line = _LONG_WORD.sub(lambda word: " ".join(textwrap.wrap(word[0], _WIDTH)), line)
    indent = re.sub(r"\S", " ", re.split(r"[^\s*-]", line, maxsplit=1)[0][:8])
    return textwrap.fill(
        line, _WIDTH, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )
