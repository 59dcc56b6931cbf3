"""A result's unchecked lines, as text and as JSON."""

from collections.abc import Iterator
from typing import Any

from dispatcher.domain.text import counted, escape_invisible, escape_name, one_line, strip_controls
from dispatcher.domain.unchecked import UncheckedLines
from dispatcher.repository import history
from dispatcher.repository.mirror import Mirror

_SPANS_QUOTED = 20
_LINES_QUOTED = 12
_LONGEST_LINE = 200


def unchecked_json(lines: UncheckedLines | None) -> dict[str, Any]:
    if not lines:
        return {"unchecked": None, "unchecked_text": None}
    spans = [
        {"path": strip_controls(each.path), "start": each.start, "end": each.end} for each in lines.spans
    ]
    return {"unchecked": spans, "unchecked_text": str(lines)}


def unchecked_page(lines: UncheckedLines) -> str:
    return "\n".join(
        [f"{str(lines).capitalize()}.", *(f"  {one_line(escape_name(str(s)), 500)}" for s in lines.spans)]
    )


def excerpts(mirror: Mirror, old: str, new: str, lines: UncheckedLines) -> Iterator[str]:
    """Yield the place of each span, and for the first ones the start of their lines in the diff."""
    diffs = {file.stat.path: file.lines for file in history.diffs(mirror.path, old, new)}
    for number, span in enumerate(lines.spans):
        yield f"@@ {one_line(escape_name(str(span)), 500)}"
        own = list(filter(span.has, diffs.get(span.path, ()))) if number < _SPANS_QUOTED else []
        for line in own[:_LINES_QUOTED]:
            text = escape_invisible(line.text.removesuffix("\r"))
            rest = "…" if text[_LONGEST_LINE:] else ""
            yield f"{'+' if line.kind == 'added' else '-'}{text[:_LONGEST_LINE]}{rest}"
        if own[_LINES_QUOTED:]:
            yield f"[{counted(len(own) - _LINES_QUOTED, 'more line')}]"
