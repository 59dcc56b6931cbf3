"""Obsidian's Tasks plug-in: a Markdown checklist with fields as emoji, or as Dataview's `[due:: DATE]`."""

import re
from collections.abc import Iterator

from dispatcher.domain.item import Priority
from dispatcher.list_formats import markdown
from dispatcher.list_formats.contract import Entry

_DATES = {"due": "📅📆🗓", "start": "🛫", "scheduled": "⏳⌛", "created": "\u2795", "completion": "✅❌"}
_PRIORITIES = {
    ("🔺", "highest"): Priority.URGENT,
    ("⏫", "high"): Priority.HIGH,
    ("🔼", "medium"): Priority.NORMAL,
    ("🔽", "low"): Priority.LOW,
    ("⏬", "lowest"): Priority.LOW,
}
_DATE = r"\ufe0f? *(\d+[-/.]\d+[-/.]\d+)"
_FIELD = rf"[{''.join(_DATES.values())}]{_DATE}|[🔺⏫🔼🔽⏬🔁]|[\[(](?:due|start|scheduled|priority)::"


def recognises(text: str) -> bool:
    return bool(re.search(rf"^[> \t]*(?:[-*+]|\d+\.) \[.\] .*(?:{_FIELD})", text, re.MULTILINE))


def read(text: str) -> Iterator[Entry]:
    for entry in markdown.read(text, markdown.Mark.CHECKBOX):
        dates = {
            name: entry.take(f"[{signs}]{_DATE}") or _field(entry, name) for name, signs in _DATES.items()
        }
        entry.due = dates["due"]
        entry.defer = dates["start"] or dates["scheduled"]
        named = _field(entry, "priority")
        for (sign, name), priority in _PRIORITIES.items():
            if entry.take(f"({sign})\ufe0f?") or named == name:
                entry.priority = priority
        if rule := entry.take(r"🔁\ufe0f? *([a-zA-Z0-9, !]+)") or _field(entry, "repeat"):
            entry.notes.append(f"It repeats {rule.strip()}.")
        entry.take(r"([🆔⛔🏁])\ufe0f? *[\w,-]+|\s\^[\w-]+$")  # ids, which mean something only in the vault
        entry.take(r"^(#task) ")
        entry.take_hashtags()
        yield entry


def _field(entry: Entry, name: str) -> str:
    return entry.take(rf"[\[(]{name}:: *([^\])]*)[\])]")
