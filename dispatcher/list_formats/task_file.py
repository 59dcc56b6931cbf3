"""One task as a Markdown document, as Backlog.md writes it. Its checkboxes are criteria, and not tasks."""

import re
from collections.abc import Iterator

from dispatcher.list_formats import logseq, obsidian
from dispatcher.list_formats.contract import Entry, Kind, Syntax
from dispatcher.list_formats.markdown import FRONT_MATTER

_CHECKBOX = re.compile(r"^[ \t]*[-*+] (?:\[.\]|TODO) ", re.MULTILINE)
_CRITERIA = re.compile(r"^#+ Acceptance criteria", re.MULTILINE | re.IGNORECASE)


def recognises(text: str) -> bool:
    """A note has front matter too. Its checkboxes are tasks if it has no title, or if they have fields."""
    before, *criteria = _CRITERIA.split(text)
    has_tasks = bool(_CHECKBOX.search(before))
    if front := FRONT_MATTER.match(text):
        keys = set(re.findall(r"(?m)^(\w+) ?[:=]", front[0].lower()))
        is_note = logseq.recognises(before) or obsidian.recognises(before)
        return not has_tasks or ("title" in keys and ("status" in keys or not is_note))
    return text.lstrip().startswith("# ") and len(criteria) == 1 and not has_tasks


def read(text: str) -> Iterator[Entry]:
    from dispatcher.task_files import ClosedTask, parse_task  # slow to import

    try:
        task = parse_task(text)
    except ClosedTask:
        yield Entry("line 1", "the task in this file", Kind.CLOSED)
    else:
        yield Entry("line 1", task.title, syntax=Syntax.LITERAL, whole=task)
