"""The paths under a label for pins. A misread pin protects nothing, so any doubt is reported."""

import re
from collections.abc import Iterator, Sequence

from dispatcher.task_files.labels import DO_NOT_TOUCH, NOTHING, PINS
from dispatcher.task_files.lines import CODE_SPAN, Kind, Line, Problem, code_in

NO_PATHS = (
    "it is not clear which paths this pins. Start the line with them, each in backticks, and name no other "
    "path after them. Write an exception as a pin of its own, such as `!tests/new.py`"
)
_CHARACTER = r"(?:[\w.*?/@+!~\[\]-]|\\[*_])"
_REMARK = r"\ *(?:$|[(:\#\u2013\u2014]|--?\ )"
_ENTRY = re.compile(
    rf"""(?:^(?:{DO_NOT_TOUCH}:?\ |and\ )?|(?P<comma>\ *[,;]\ *(?:and\ )?|\ and\ )|\ +)
    (?:\**(?P<code>{CODE_SPAN.pattern})\**|[\["'](?P<quoted>[^\[\]"']+)(?:["']|\]\([^()\s]*\))
    |(?P<path>{_CHARACTER}*(?:\w\.[a-z]\w*|[/*]))\.?(?=[\s,;:]|$)  # no space could be a part of this one
    |(?!(?:all|everything|tbd|todo|yes|no|[-.\d]+)(?!{_CHARACTER}))
     (?P<name>{_CHARACTER}+?)\.?(?=[,;]|\ and\ |(?!:[*_]*$){_REMARK}))""",
    re.VERBOSE | re.IGNORECASE,
)
_PATH = re.compile(r"[\w*]/|/[\w*]|[\w*]\.[a-zA-Z]\w|\w\w\.[a-z]\b|(?<![\w.])\.[a-zA-Z]|^\*$")
_EMPHASIS = re.compile(r"(\*\*?|_)([^*/._][^*]*\.[a-z]+|[^*/.][^*]*/[^*]*[^*/]|(?<=\*\*)\w+)\1")
_EXCEPTION = re.compile(
    r"^,? and |\b(?:except|excluding|but|unless|other than|apart from|not pinned)\b", re.I
)
_PINNED = re.compile(
    rf"[\s(:*_\u2013\u2014-]{{1,9}}(?:{DO_NOT_TOUCH}(?: it| this)?|pinned|must not be \w+ed)[).!*_]{{0,5}}",
    re.IGNORECASE,
)


def pins_in(lines: Sequence[Line], *, is_certain: bool) -> Iterator[str | Problem]:
    """Yield the patterns and problems under a label for pins. Prose that only explains one is skipped."""
    for line in lines:
        if line.kind is Kind.CODE:
            yield from _pins_in_block(line) if is_certain else ()
            continue
        if NOTHING.fullmatch(line.text) or (line.is_table_header and not mentions_path(line.text)):
            continue
        paths = paths_in(line)
        has_path = mentions_path(line.text) if is_certain else bool(_PATH.search(line.text))
        is_wrapped = line.continues and (line.depth > 0 or line.text.endswith("."))  # a sentence's last word
        is_entry = line.is_entry and not line.is_introduction
        if paths and (has_path or (is_certain and not is_wrapped and line.kind is not Kind.HEADING)):
            yield from paths
        elif has_path or (is_certain and (is_entry or _EXCEPTION.search(line.text))):
            yield Problem(line, NO_PATHS)


def paths_in(line: Line) -> list[str]:
    """Return the paths that start the line, or none if the rest names another path or an exception."""
    paths, remark = _split(line.cell("path|file|pattern|pin"))
    return [] if mentions_path(remark) or _EXCEPTION.search(remark) else paths


def marked_as_pinned(line: Line) -> list[str]:
    """Return the paths of a list item like "`answer.txt` (do not touch)", which is a pin in any section."""
    paths, remark = _split(line.text if line.starts_item else "")
    return list(filter(_PATH.search, paths)) if _PINNED.fullmatch(remark) else []


def leading_paths(text: str) -> list[str]:
    return list(filter(_PATH.search, _split(text)[0]))


def starts_with_path(text: str) -> bool:
    return bool(leading_paths(text))


def mentions_path(text: str) -> bool:
    return "`" in text or bool(_PATH.search(text))


def _pins_in_block(block: Line) -> Iterator[str]:
    """Yield a pattern for each line. Unless the block is marked `pins`, a line may hold more or a remark."""
    for text in filter(None, map(str.strip, block.text.split("\n"))):
        if block.language == PINS:
            yield text
        elif not text.startswith("#"):
            paths, remark = _split(text.removeprefix("- "))
            yield from paths if paths and " " in text and re.match(_REMARK, remark) else [text]


def _split(text: str) -> tuple[list[str], str]:
    """Return the paths at the start of the text, and what follows them."""
    paths: list[str] = []
    end = 0
    while entry := _ENTRY.match(text, end):
        if entry["name"] and paths and not (entry["comma"] or _PATH.search(entry["name"])):
            break  # it is a word of the remark
        bare = entry["path"] or entry["name"] or entry["quoted"] or ""
        plain = emphasised[2] if (emphasised := _EMPHASIS.fullmatch(bare)) else bare
        paths += code_in(entry["code"]).split(", ") if entry["code"] else [re.sub(r"\\(?=[*_])", "", plain)]
        end = entry.end()
    return (paths, text[end:]) if all(paths) else ([], text)
