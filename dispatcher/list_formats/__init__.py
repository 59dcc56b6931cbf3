"""Lists as people keep them in text. Each format is one module, with the functions of `ListFormat`."""

from dispatcher.list_formats import (
    logseq,
    markdown,
    obsidian,
    org,
    spec_kit,
    table,
    task_file,
    taskpaper,
    taskwarrior,
    todo_txt,
    vtodo,
    xit,
)
from dispatcher.list_formats.contract import Entry, ListFormat
from dispatcher.list_formats.not_lists import refuse_other_text

# The first that recognises a text reads it, so the surest come first.
_FORMATS: tuple[ListFormat, ...] = (
    vtodo,
    taskwarrior,
    spec_kit,
    task_file,
    table,
    org,
    logseq,
    obsidian,
    taskpaper,
    xit,
    todo_txt,
)


def read_entries(text: str, file_name: str = "") -> list[Entry]:
    """Return all that a list holds, in its order. Raises `UsageError` for a text that is no list."""
    found = next((each for each in _FORMATS if each.recognises(text)), markdown)
    if found not in (vtodo, taskwarrior, task_file, table):  # these check all of their text themselves
        refuse_other_text(text, file_name)
    return list(found.read(text))
