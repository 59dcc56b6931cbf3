"""Changing a text without changing what the model cannot see.

The model is shown plain line ends, no byte order mark, and U+FFFD for each byte that is not UTF-8. So what
it sends back lacks those too, and they have to be put back from the file.
"""

import difflib
import re
from collections.abc import Callable, Sequence

from engines.tools import ToolError

_BOM = "\ufeff"
_UNKNOWN = "\ufffd"
_RAW_BYTE = re.compile("[\udc80-\udcff]")
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_MOST_LINES_COMPARED = 20_000


def as_shown(text: str) -> str:
    """Return the text as the model is shown it."""
    return _RAW_BYTE.sub(_UNKNOWN, text.removeprefix(_BOM).replace("\r\n", "\n"))


def find(text: str, old: str) -> list[re.Match[str]]:
    """Return where `old` occurs in the text as the model was shown it."""
    pattern = re.escape(old.replace("\r\n", "\n")).replace("\\\n", r"\r?\n")
    return list(re.finditer(pattern.replace(_UNKNOWN, f"[{_UNKNOWN}\udc80-\udcff]"), text))


def replaced(text: str, matches: Sequence[re.Match[str]], old: str, new: str) -> str:
    """Return the text with `new` at each match. Line ends are taken as given only if nothing else changes."""
    if old != new and as_shown(old) == as_shown(new):
        return text.replace(old, new)
    pieces = []
    position = 0
    for match in matches:
        ending = _ending_near(text, match.start())
        pieces += [text[position : match.start()], _carry_over(match[0], new, ending, as_shown)]
        position = match.end()
    return "".join([*pieces, text[position:]])


def rewritten(text: str, content: str, redact: Callable[[str], str]) -> str:
    """Return `content` as the new text of a file. Content that has CRLF in it is taken as it is."""
    if "\r\n" in content:
        return content
    mark = _BOM if text.startswith(_BOM) else ""
    ending = "\r\n" if 2 * text.count("\r\n") > text.count("\n") else "\n"
    body, content = text.removeprefix(mark), content.removeprefix(mark)
    return mark + _carry_over(body, content, ending, lambda line: redact(as_shown(line)))


def nearest(shown: str, old: str) -> str:
    """Describe the lines most like `old`. Small models get spaces and quotes wrong, and rarely the place."""
    lines = shown.split("\n")[:_MOST_LINES_COMPARED]
    wanted = as_shown(old).strip("\n").split("\n")
    anchor = max(range(len(wanted)), key=lambda n: len(wanted[n].strip()))
    stripped = [line.strip()[:200] for line in lines]
    alike = difflib.get_close_matches(wanted[anchor].strip()[:200], set(stripped), n=5, cutoff=0.5)
    starts = [max(n - anchor, 0) for n, line in enumerate(stripped) if line in alike][:50]
    if not starts:
        return "Nothing there is like it: read the file again"

    def likeness(start: int) -> float:
        pairs = zip(stripped[start:], wanted[:40], strict=False)
        return sum(difflib.SequenceMatcher(None, line, other.strip()[:200]).ratio() for line, other in pairs)

    start = max(starts, key=likeness)
    excerpt = "\n".join(lines[start : start + len(wanted)])
    return f"The nearest match is at line {start + 1}. Copy it exactly:\n{excerpt}"


def _carry_over(original: str, new: str, ending: str, show: Callable[[str], str]) -> str:
    """Return `new`, with unchanged lines exactly as in `original`, and others ending as their neighbours."""
    if ending == "\n" and show(original) == original:
        return new
    before, after = _LINE.findall(original), _LINE.findall(new.replace("\r\n", "\n"))
    matcher = difflib.SequenceMatcher(None, [show(line) for line in before], after)
    lines: list[str] = []
    for kind, start, end, new_start, new_end in matcher.get_opcodes():
        old_lines, new_lines = before[start:end], after[new_start:new_end]
        if kind == "equal":
            lines += old_lines
            continue
        neighbours = old_lines or before[max(start - 1, 0) : start + 1][:1]
        endings = [_ending_of(line) or ending for line in neighbours] or [ending]
        ended = (line.replace("\n", endings[min(n, len(endings) - 1)]) for n, line in enumerate(new_lines))
        lines.append(
            _with_raw_bytes("".join(ended), "".join(old_lines), has_any=bool(_RAW_BYTE.search(original)))
        )
    return "".join(lines)


def _with_raw_bytes(new: str, old: str, *, has_any: bool) -> str:
    """Put back the bytes that the model saw as U+FFFD, in order."""
    if not (has_any and _UNKNOWN in new):
        return new
    unseen = re.findall(f"[{_UNKNOWN}\udc80-\udcff]", old)
    if len(unseen) != new.count(_UNKNOWN):
        raise ToolError(
            f"the file has bytes that are not UTF-8, shown as {_UNKNOWN}, and this change would lose them. "
            "Edit only the text around them"
        )
    remaining = iter(unseen)
    return re.sub(_UNKNOWN, lambda _: next(remaining), new)


def _ending_of(line: str) -> str:
    return "\r\n" if line.endswith("\r\n") else "\n" if line.endswith("\n") else ""


def _ending_near(text: str, position: int) -> str:
    """Return the end of the line at the position, or of the one before if that line has none."""
    end = text.find("\n", position)
    end = end if end >= 0 else text.rfind("\n")
    return _ending_of(text[max(end - 1, 0) : end + 1]) or "\n"
