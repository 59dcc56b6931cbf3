"""The paths under a label for pins. A misread pin protects nothing, so any doubt is reported."""

import re
from collections.abc import Iterator, Sequence

from dispatcher.task_files.labels import DO_NOT_TOUCH, NOTHING, PINS, cell_of
from dispatcher.task_files.lines import CODE_SPAN, Kind, Line, Problem, code_in

NO_PATHS = (
    "it is not clear which paths this pins. Start the line with them, each in backticks, and name no other "
    "path after them. Write an exception as a pin of its own, such as `!tests/new.py`"
)
_ENTRY = re.compile(
    rf"""(?:\*\*)?(?P<code>{CODE_SPAN.pattern})(?:\*\*)?|\[(?P<link>[^\[\]]+)\]\([^()\s]*\)
    |["\u201c'\u2018](?P<quoted>[^"\u201d'\u2019]+)["\u201d'\u2019]
    |(?P<bare>(?:[\w.*?/@+!~\[\]-]|\\[*_])+)(?=[\s,;:]|$)""",
    re.VERBOSE,
)
_SEPARATOR = re.compile(r"(?:\s*[,;]\s*|\s+)(?:(?:and|&)\s+)?")
_PREFIX = re.compile(rf"(?:{DO_NOT_TOUCH}|everything (?:in|under)):? ", re.IGNORECASE)
_REMARK = re.compile(r"\s*(?:$|[(:#\u2013\u2014]|<!--|--? )")
_PATH = re.compile(r"[\w*]/|/[\w*]|[\w*]\.[a-zA-Z]\w|\w\w\.[a-z]\b|(?<![\w.])\.[a-zA-Z]|^\*$")
_COMPLETE_PATH = re.compile(r"(?:\.\w+|[/*])$")  # what follows cannot be more of a name with a space in it
_EXCEPTION = re.compile(
    r"\b(?:except|excluding|but|unless|other than|apart from|not pinned)\b", re.IGNORECASE
)
_NOT_A_NAME = re.compile(r"(?:all|everything|tbd|todo|yes|no|and|\d+|[-.]+)", re.IGNORECASE)
_PINNED = re.compile(
    rf"[\s(:*_\u2013\u2014-]{{1,9}}(?:{DO_NOT_TOUCH}(?: it| this)?|pinned|must not be \w+ed)[).!*_]{{0,5}}",
    re.IGNORECASE,
)


def pins_in(lines: Sequence[Line], *, is_certain: bool) -> Iterator[str | Problem]:
    """Yield the patterns and problems under a label for pins. Prose that only explains one is skipped."""
    for line in lines:
        if line.kind is Kind.CODE:
            if is_certain or line.language == PINS:
                yield from _pins_in_block(line)
            continue
        if NOTHING.fullmatch(line.text) or (
            line.kind is Kind.ROW and not line.header and not mentions_path(line)
        ):
            continue
        paths = paths_in(line)
        # A wrapped sentence may end in a line of one word.
        is_wrapped = line.continues and (line.depth > 0 or line.text.endswith("."))
        needs_sign = not is_certain or is_wrapped or line.kind is Kind.HEADING
        if paths and (
            not needs_sign or (mentions_path(line) and (is_certain or any(map(_PATH.search, paths))))
        ):
            yield from paths
        elif _is_in_doubt(line, is_certain):
            yield Problem(line, NO_PATHS)


def paths_in(line: Line) -> list[str]:
    """Return the paths that start the line, or none if the rest names another path or an exception."""
    paths, remark = _split(cell_of(line, "path|file|pattern|pin") if line.kind is Kind.ROW else line.text)
    return [] if "`" in remark or _PATH.search(remark) or _EXCEPTION.search(remark) else paths


def marked_as_pinned(line: Line) -> list[str]:
    """Return the paths of a list item like "`answer.txt` (do not touch)", which is a pin in any section."""
    if not line.starts_item or line.kind is not Kind.TEXT:
        return []
    paths, remark = _split(line.text)
    return list(filter(_PATH.search, paths)) if _PINNED.fullmatch(remark) else []


def starts_with_path(line: Line) -> bool:
    return line.kind is Kind.TEXT and any(map(_PATH.search, _split(line.text)[0]))


def mentions_path(line: Line) -> bool:
    return "`" in line.text or bool(_PATH.search(line.text))


def _is_in_doubt(line: Line, is_certain: bool) -> bool:
    if not is_certain:
        return bool(_PATH.search(line.text))
    if mentions_path(line) or _EXCEPTION.search(line.text):
        return True
    is_entry = line.kind is Kind.ROW or (line.starts_item and line.depth == 1)
    return is_entry and not line.text.rstrip("*_").endswith(":")


def _pins_in_block(block: Line) -> Iterator[str]:
    """Yield a pattern for each line. Unless the block is marked `pins`, a line may hold more or a remark."""
    for text in filter(None, map(str.strip, block.text.split("\n"))):
        if block.language == PINS:
            yield text
        elif not text.startswith("#"):
            paths, remark = _split(text.removeprefix("- "))
            yield from paths if paths and " " in text and _REMARK.match(remark) else [text]


def _split(text: str) -> tuple[list[str], str]:
    """Return the paths at the start of the text, and what follows them."""
    paths: list[str] = []
    prefix = _PREFIX.match(text)
    end = position = prefix.end() if prefix else 0
    is_complete = is_listed = True
    while (entry := _ENTRY.match(text, position)) and not _REMARK.match(text, position):
        path = _path_of(entry)
        if entry["bare"] and not _PATH.search(path):
            is_last = _REMARK.match(text, entry.end()) and (paths or text[entry.end() :].strip("*_") != ":")
            is_followed = text.startswith((",", ";", " and "), entry.end())
            if not is_listed or not (is_last or is_followed) or _NOT_A_NAME.fullmatch(path):
                break
        if not (is_listed or is_complete):
            break
        paths += [part.strip() for part in path.split(", ")]
        end = entry.end()
        is_complete = not entry["bare"] or bool(_COMPLETE_PATH.search(path))
        if not (separator := _SEPARATOR.match(text, end)):
            break
        position = separator.end()
        is_listed = bool(separator[0].strip())
    remark = text[end:]
    ends_cleanly = is_complete or _REMARK.match(remark.lstrip(",;"))
    is_cut_short = not ends_cleanly or remark.lstrip(", ").startswith("and ")
    return ([], text) if is_cut_short or not all(paths) else (paths, remark)


def _path_of(entry: re.Match[str]) -> str:
    if entry["code"]:
        return code_in(entry["code"])
    path = entry["link"] or entry["quoted"] or entry["bare"]
    if emphasised := re.fullmatch(r"(\*\*?)([^*/.][^*]*\.\w+|[^*/.][^*]*/[^*]*[^*/])\1|\*\*(\w+)\*\*", path):
        path = emphasised[2] or emphasised[3]
    path = re.sub(r"^_([^_].*\.[a-z]+)_$", r"\1", path)
    return re.sub(r"\\([*_])", r"\1", path).strip("`").removesuffix(".")
