"""Logseq's Markdown: `- TODO [#A] Title`, with `DEADLINE: <DATE>` and properties on the lines beneath."""

import re
from collections.abc import Iterator

from dispatcher.list_formats import markdown
from dispatcher.list_formats.contract import Entry, lettered_priority

_OPEN = re.compile(r"^([ \t]*-) (?:#+ )?(?:TODO|DOING|NOW|LATER|WAIT|WAITING|IN-PROGRESS) ", re.MULTILINE)
_CLOSED = re.compile(r"^([ \t]*-) (?:#+ )?(?:DONE|CANCELL?ED) ", re.MULTILINE)
_BOOKKEEPING = re.compile(r"\s*(?::LOGBOOK:|CLOCK:|:END:|(?:id|collapsed)::|SCHEDULED: <|DEADLINE: <)")


def recognises(text: str) -> bool:
    return bool(_OPEN.search(text) or _CLOSED.search(text))


def read(text: str) -> Iterator[Entry]:
    is_page = _OPEN.search(text) or re.search(
        r":: |:LOGBOOK:|\[\[", text
    )  # or else bullets, some marked DONE
    checklist = _CLOSED.sub(r"\1 [x] ", _OPEN.sub(r"\1 [ ] ", text))
    for entry in markdown.read(checklist, markdown.Mark.CHECKBOX if is_page else markdown.Mark.NONE):
        dates = dict(re.findall(r"(SCHEDULED|DEADLINE): <([^\s>]+)", "\n".join(entry.notes)))
        entry.due = dates.get("DEADLINE", "")
        entry.defer = dates.get("SCHEDULED", "")
        entry.notes = [note for note in entry.notes if not _BOOKKEEPING.match(note)]
        entry.priority = lettered_priority(entry.take(r"\[#([A-C])\]"))
        entry.take_hashtags()
        yield entry
