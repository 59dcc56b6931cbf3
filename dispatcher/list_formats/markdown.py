"""Plain lines, bullets and checklists, nested by indentation. Several other formats build on this one.

A Markdown parser would join typed lines into a paragraph, and take an indented list for code.
"""

import re
import textwrap
from bisect import bisect
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from itertools import groupby

from dispatcher.list_formats.contract import Entry, Kind

FRONT_MATTER = re.compile(r"\A\s*(---|\+\+\+) *\n\s*(?:#.*\n)*[\w-]+ ?[:=](?s:.*?)\n\1 *$", re.MULTILINE)
# A block of code, or a comment. Nothing inside one is a task.
BLOCK = re.compile(
    r"^[ \t]*(?:(```|~~~)[^`\n]*\n(?s:.*?)^[ \t]*\1.*|<!--(?s:.*?)-->[ \t]*$|%%(?s:.*?)%%[ \t]*$)",
    re.MULTILINE,
)
_BULLET = re.compile(r"[-*+\u2013\u2014]\s+|-(?=\[.?\])|[\u2022\u2023\u2043\u25aa\u25cf\u25e6\u00b7]\s*")
_NUMBER = re.compile(r"\(?(\d{1,3})[.)]\s+|(\d{1,2}\.\d{1,2})\.?\s+")
_QUOTE = re.compile(r"^ ?(?:>(?: |$))+")
# Alone in a text, such a mark may be the line's own word, as in "- 5 degrees" and "* matches no file".
_DOUBTFUL = re.compile(r"[*+>] |[-\u2013\u2014] \d|\(?(?!1[.)])\d+[.)] ")
_BOX = re.compile(
    r"""(?P<closed>(?:\[\s?[-xX~\u2713\u2714]\s?\]|[\u2611\u2612\u2705\u2713\u2714\u2718]\ufe0f?)(?:\s+|$))
    |(?:\[\s*\]|\[[/@?!<>*]\]|[\u2610\u2b1c])(?:\s+|$)""",
    re.VERBOSE,
)
_SAYS_CLOSED = re.compile(
    r"""^~~[^~]+~~(?:$|\s+[-(\u2013\u2014])|^<(s|del)>.*</\1>$|^DONE:|^x\ \d{4}-\d\d-\d\d\s
    |(?i:^\[done\]|\s[(\[](?:done|cancell?ed)[)\]]$|\s@(?:done|cancell?ed)(?:\(.*\))?(?:\s+@\S+)*$)
    |\s-\ DONE$|\s[\u2705\u2713\u2714]\ufe0f?$""",
    re.VERBOSE,
)
_HASHES = re.compile(r"(#{1,6}) ")
_MARKUP = re.compile(r"\|.*\||</?\w+>(.*</\w+>)?")  # a table's row, or a line of HTML
_LABEL = re.compile(r"\w+(?:[ /]\w+)?:|\*\*[^*]+\*\*:?")
_LABEL_LEVEL = 7  # beneath every heading of Markdown
_WRAPPED_AT = 60  # a line as long as this may go on in the next one


class Mark(IntEnum):
    NONE = 0
    BULLET = 1
    CHECKBOX = 2


@dataclass
class _Line:
    number: int
    raw: str
    indent: int
    text: str  # without its marks
    mark: Mark = Mark.NONE
    level: int = 0  # of a heading
    is_closed: bool = False
    is_block: bool = False  # code, a comment or a table's row
    needs: Mark = Mark.NONE  # the least mark that makes it a task


def recognises(text: str) -> bool:
    return True


def read(text: str, needs: Mark = Mark.NONE, label: re.Pattern[str] = _LABEL) -> list[Entry]:
    """Return the entries. A task has at least the mark `needs`, and a line like `label` is a heading."""
    lines = list(_lines(text, label))
    _set_needs(lines, needs)
    entries: list[Entry] = []
    above: list[tuple[_Line, Entry]] = []  # the headings and tasks that are still open, outermost first
    for line in lines:
        if not line.text:
            if above:
                above[-1][1].notes.append("")
            continue
        while above and not _is_beneath(line, *above[-1]):
            above.pop()
        outer, parent = above[-1] if above else (None, None)
        if outer and parent and not outer.level and not _is_subtask(line, outer):
            _add_note(line, outer, parent)
            continue
        entries.append(Entry(f"line {line.number}", line.text, _kind(line), parent))
        if line.mark or entries[-1].kind is not Kind.TEXT:
            above.append((line, entries[-1]))
    for entry in entries:
        entry.notes = textwrap.dedent("\n".join(entry.notes)).strip("\n").splitlines()
    return entries


def _lines(text: str, label: re.Pattern[str]) -> Iterator[_Line]:
    text = FRONT_MATTER.sub(lambda match: "\n" * match[0].count("\n"), text)
    blocks = {text.count("\n", 0, match.start()): match[0] for match in BLOCK.finditer(text)}
    source = BLOCK.sub(lambda match: "\n" * match[0].count("\n"), text).split("\n")
    numbers = _list_numbers(source)
    literal = _literal_line(source, label)
    for index, written in enumerate(source):
        raw = blocks.get(index, written).expandtabs(4).rstrip()
        raw = raw if index == literal else _QUOTE.sub("", raw)
        line = _Line(index + 1, raw, len(raw) - len(raw.lstrip()), " ".join(raw.split()))
        if index in blocks or (index != literal and _MARKUP.fullmatch(line.text)):
            line.is_block = True
        elif index != literal:
            _take_marks(line, numbers)
            _take_heading(line, label, "".join(source[index + 1 : index + 2]).strip())
        if not any(map(str.isalnum, line.text)):  # a blank line, or a rule
            line.text = ""
        yield line


def _literal_line(source: list[str], label: re.Pattern[str]) -> int | None:
    """Return the index of a line that only looks like part of a list, as nothing else in the text does."""
    written = {index: line.strip() for index, line in enumerate(source) if line.strip()}
    marked = [index for index, text in written.items() if _has_mark(text) or label.fullmatch(text)]
    if len(marked) != 1:
        return None
    text = written[marked[0]]
    if label.fullmatch(text) or _MARKUP.fullmatch(text) or re.match("# [a-z]", text):
        return marked[0] if len(written) == 1 else None  # a heading needs something beneath it
    rest = text.partition(" ")[2].lstrip()
    is_doubtful = _DOUBTFUL.match(text) and not (_has_mark(rest) or _SAYS_CLOSED.search(rest))
    return marked[0] if is_doubtful else None


def _has_mark(text: str) -> bool:
    marks = _BULLET, _NUMBER, _BOX, _QUOTE, _HASHES
    return any(mark.match(text) for mark in marks) or bool(_MARKUP.fullmatch(text))


def _list_numbers(source: list[str]) -> set[str]:
    """Return the numbers that count the list. The 404 of "404. Page is blank" counts nothing."""
    starts = (_NUMBER.match(re.sub(r"^[-*+>\s]*(\[.?\]\s+)?", "", line)) for line in source)
    written = {match[1] or match[2] for match in starts if match}
    whole = {int(number) for number in written if "." not in number}
    length = sum(bool(line.strip()) for line in source)
    counting = {number for number in whole if number <= length or {number - 1, number + 1} & whole}
    numbers = {number for number in written if "." not in number and int(number) in counting}
    for number in counting:
        part = 1
        while f"{number}.{part}" in written:
            numbers.add(f"{number}.{part}")
            part += 1
    return numbers


def _take_marks(line: _Line, numbers: set[str]) -> None:
    for pattern in (_BULLET, _NUMBER, _BOX, _NUMBER):
        match = pattern.match(line.text)
        if not match or (pattern is _NUMBER and (match[1] or match[2]) not in numbers):
            continue
        line.text = line.text[match.end() :]
        line.mark = max(line.mark, Mark.CHECKBOX if pattern is _BOX else Mark.BULLET)
        line.is_closed |= pattern is _BOX and bool(match["closed"])
    line.is_closed |= bool(_SAYS_CLOSED.search(line.text))


def _take_heading(line: _Line, label: re.Pattern[str], following: str) -> None:
    if line.mark:
        return
    if hashes := _HASHES.match(line.text):
        line.text = line.text[hashes.end() :]
        line.level = len(hashes[1])
        line.is_closed = bool((box := _BOX.match(line.text)) and box["closed"]) or bool(
            _SAYS_CLOSED.search(line.text)
        )
    elif re.fullmatch(r"={3,}", following) or following == "-" * max(len(line.text), 4):
        line.level = 1 if "=" in following else 2
    elif label.fullmatch(line.text):
        line.level = _LABEL_LEVEL + line.indent


def _set_needs(lines: list[_Line], least: Mark) -> None:
    """In a document, prose is no task. Nor is a bullet, if the checklists are all under other headings."""
    headings = [line.number for line in lines if 0 < line.level < _LABEL_LEVEL]
    if headings and any(line.mark for line in lines):
        least = max(least, Mark.BULLET)
    has_checklist = any(line.mark is Mark.CHECKBOX and not line.is_closed for line in lines)
    for _, group in groupby(lines, lambda line: bisect(headings, line.number)):
        section = list(group)
        is_prose = has_checklist and all(line.mark is not Mark.CHECKBOX for line in section)
        for line in section:
            line.needs = Mark.CHECKBOX if is_prose else least


def _is_beneath(line: _Line, outer: _Line, entry: Entry) -> bool:
    if outer.level:
        return line.level > outer.level if line.level else line.indent >= outer.level - _LABEL_LEVEL
    follows_at_once = "" not in entry.notes and not (line.mark or line.level)
    return line.indent >= outer.indent + 2 or line.is_block or (follows_at_once and line.needs > Mark.NONE)


def _is_subtask(line: _Line, outer: _Line) -> bool:
    """A bullet beneath a checkbox is a note, and so is any line with no mark."""
    return line.mark >= max(outer.mark, line.needs, Mark.BULLET)


def _add_note(line: _Line, outer: _Line, entry: Entry) -> None:
    is_wrapped = len(outer.raw) >= _WRAPPED_AT and not entry.text.endswith((".", ":", "!", "?"))
    is_aligned = line.indent <= len(outer.raw) - len(outer.text)  # a note is indented further
    if (
        is_wrapped
        and is_aligned
        and not (entry.notes or line.mark or line.is_block)
        and re.match(r"[a-z`(]+(?!\w*:)", line.text)
    ):
        entry.text += f" {line.text}"
    else:
        entry.notes.append(line.raw)


def _kind(line: _Line) -> Kind:
    if line.is_closed:
        return Kind.CLOSED
    if line.level:
        return Kind.HEADING
    return Kind.TEXT if line.is_block or line.mark < line.needs else Kind.TASK
