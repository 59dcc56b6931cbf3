"""Telling one task from a list, or from text that is neither.

A task's description may hold anything, so a text that starts with a title is given the benefit of the doubt.
"""

import re

from dispatcher.list_formats import org, table, taskpaper, taskwarrior, todo_txt, vtodo, xit
from dispatcher.list_formats.contract import ListFormat
from dispatcher.list_formats.markdown import FRONT_MATTER
from dispatcher.list_formats.not_lists import kind_by_lines, kind_by_name, kind_by_start

_LISTS: dict[str, ListFormat] = {
    "an iCalendar file": vtodo,
    "an export from Taskwarrior": taskwarrior,
    "a table of tasks": table,
    "an org file": org,
    "a TaskPaper list": taskpaper,
    "a checklist": xit,
    "a todo.txt list": todo_txt,
}
_TITLE = re.compile(r"#+ (.*)|(.+)\n(?:=+|-+) *$", re.MULTILINE)
_NAME_OF_A_LIST = re.compile(
    r"\W*(?:my )?(?:to.?dos?|tasks|backlog|inbox|checklist)(?: list)?\W*", re.IGNORECASE
)
_ENTRY = re.compile(r"^(?:[-*+\u2022]|\d+[.)]|\[.?\]) ", re.MULTILINE)


def why_not_one_task(text: str, file_name: str) -> str | None:
    """Return what the text looks like, such as "an org file", or None if it may be one task."""
    text = re.sub(r"\r\n?", "\n", text)
    if (front := FRONT_MATTER.match(text)) and re.search(r"(?im)^title ?:", front[0]):
        return None
    body = FRONT_MATTER.sub("", text).strip()
    has_entries = len(_ENTRY.findall(body)) > 1
    title = _TITLE.match(body)
    if has_entries and _NAME_OF_A_LIST.fullmatch(
        (title[1] or title[2] or "") if title else body.split("\n")[0]
    ):
        return "a list of several tasks"
    if title:
        return kind_by_name(file_name)
    if kind := next((name for name, each in _LISTS.items() if each.recognises(body)), None):
        return kind
    if has_entries and _ENTRY.match(body):
        return "a list of several tasks"
    # Code below a line of prose is a description, so the first lines have to be such as well.
    opening = "\n".join([line for line in body.split("\n") if line.strip()][:2])
    return kind_by_start(body) or (kind_by_lines(opening) and kind_by_lines(body)) or kind_by_name(file_name)
