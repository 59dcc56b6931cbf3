"""What changed within a line: each removed line is compared with the added line that replaces it."""

import itertools
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

from dispatcher.domain.diff import Line

Span = tuple[int, int]

_WORD = re.compile(r"\w+|\s+|.", re.DOTALL)
_LOOKAHEAD = 5  # how many added lines are tried as the replacement of a removed one
_COMPARED_START = 500  # characters that tell whether two lines are alike
_MOST_MATCHED_WORDS = 120  # matching takes quadratic time


def replaced_lines(lines: Sequence[Line]) -> Iterator[tuple[int, int]]:
    """Yield the index of each removed line that has an added line like it, and the index of that one."""
    numbered = (index for index, line in enumerate(lines) if line.kind != "fact")
    for is_change, group in itertools.groupby(numbered, lambda i: lines[i].kind in ("removed", "added")):
        block = list(group) if is_change else []
        added = [index for index in block if lines[index].kind == "added"]
        for old in (index for index in block if lines[index].kind == "removed"):
            for place, new in enumerate(added[:_LOOKAHEAD]):
                if _are_alike(lines[old].text, lines[new].text):
                    yield old, new
                    del added[: place + 1]
                    break


def changed_spans(old: str, new: str) -> tuple[list[Span], list[Span]]:
    """Return where each of two lines has words that the other lacks."""
    old_words, new_words = _WORD.findall(old), _WORD.findall(new)
    same_start = len(os.path.commonprefix([old_words, new_words]))  # noqa: RUF071  (lists, not paths)
    offset = len("".join(old_words[:same_start]))
    del old_words[:same_start], new_words[:same_start]
    while old_words and new_words and old_words[-1] == new_words[-1]:
        del old_words[-1], new_words[-1]
    edits = [(0, len(old_words), 0, len(new_words))]
    if max(len(old_words), len(new_words)) <= _MOST_MATCHED_WORDS:
        opcodes = SequenceMatcher(None, old_words, new_words, autojunk=False).get_opcodes()
        edits = [opcode[1:] for opcode in opcodes if opcode[0] != "equal"]
    return (
        _in_characters(old_words, [edit[:2] for edit in edits], offset),
        _in_characters(new_words, [edit[2:] for edit in edits], offset),
    )


def _are_alike(old: str, new: str) -> bool:
    """Return whether half of the words are shared. Marks on lines that are less alike would be noise."""
    old_words, new_words = (
        Counter(word for word in _WORD.findall(text[:_COMPARED_START]) if not word.isspace())
        for text in (old, new)
    )
    return 4 * (old_words & new_words).total() >= old_words.total() + new_words.total()


def _in_characters(words: Sequence[str], word_spans: Sequence[Span], offset: int) -> list[Span]:
    """Turn spans of words into spans of characters. Two with only a space between them become one."""
    starts = list(itertools.accumulate(map(len, words), initial=offset))
    spans: list[Span] = []
    previous_end = 0
    for start, end in word_spans:
        if start < end:
            is_joined = spans and not "".join(words[previous_end:start]).strip()
            spans.append((spans.pop()[0] if is_joined else starts[start], starts[end]))
            previous_end = end
    return spans
