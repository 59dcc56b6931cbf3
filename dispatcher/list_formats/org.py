"""Org mode: headings with a keyword such as TODO, and checklists beneath other headings."""

import re
import textwrap
from collections.abc import Iterator
from typing import TYPE_CHECKING

from dispatcher.errors import UsageError
from dispatcher.list_formats import markdown
from dispatcher.list_formats.contract import Entry, Kind, lettered_priority

if TYPE_CHECKING:
    from orgparse.node import OrgNode

# People declare these in their Emacs, so a file seldom does.
_SOMEDAY = "SOMEDAY", "MAYBE"
_OPEN = "TODO", "NEXT", "STARTED", "DOING", "IN-PROGRESS", "INPROGRESS", "WAIT", "WAITING", "HOLD", *_SOMEDAY
_CLOSED = "DONE", "CANCELLED", "CANCELED", "KILL", "WONTFIX", "FIXED"
_KEYWORD = re.compile(rf"^\*+ +(?:{'|'.join(_OPEN + _CLOSED)}) ", re.MULTILINE)
_SIGNS = re.compile(r"^#\+\w+:|^\*\*+ [^*\n]+$|^[ \t]*:PROPERTIES:", re.MULTILINE)
_DRAWER = re.compile(r"^[ \t]*:\w+:[ \t]*\n(?s:.*?)^[ \t]*:END:.*$", re.MULTILINE | re.IGNORECASE)
_COOKIE = re.compile(r" ?\[\d*(?:%|/\d*)\]")


def recognises(text: str) -> bool:
    text = markdown.BLOCK.sub("", text)
    has_outline = len(re.findall(r"(?m)^\*+ |^#\+\w+:|^[ \t]*(?::PROPERTIES:|- \[.\] )", text)) > 1
    return bool(_KEYWORD.search(text) or (has_outline and _SIGNS.search(text)))


def read(text: str) -> Iterator[Entry]:
    import orgparse

    env = orgparse.OrgEnv(filename="list")
    declared = " ".join(re.findall(r"(?im)^#\+(?:SEQ_|TYP_)?TODO:(.*)", text))
    todos, dones = (
        [key for key in keys if key not in re.findall(r"[\w-]+", declared)] for keys in (_OPEN, _CLOSED)
    )
    env.add_todo_keys(todos, dones)  # type: ignore[no-untyped-call]
    try:
        root = orgparse.loads(_with_bars(text), filename="list", env=env)
    except ValueError as error:
        raise UsageError(f"this org file has a date or a property that cannot be read: {error}") from None
    nodes: list[OrgNode] = list(root[1:])
    has_keywords = any(node.todo for node in nodes)
    entries: dict[int, Entry] = {}
    yield from _checklist(str(root), 1, None)
    for node in nodes:
        parent = entries.get(node.parent.linenumber) if node.parent is not root else None
        entry = entries[node.linenumber] = _entry(node, parent)
        boxes = _checklist(str(node), node.linenumber, entry)
        has_boxes = any(each.kind is not Kind.TEXT for each in boxes)
        if node.todo in env.done_keys or "ARCHIVE" in node.tags or node.heading.startswith("COMMENT "):
            entry.kind = Kind.CLOSED
        elif not node.heading.strip() or (not node.todo and (has_keywords or node.children or has_boxes)):
            entry.kind = Kind.HEADING
            if task := next((each for each in entry.ancestors[::-1] if each.kind is Kind.TASK), None):
                task.notes += ["", entry.text, *entry.notes]
                continue
        yield entry
        if entry.kind is Kind.HEADING:
            yield from boxes


def _with_bars(text: str) -> str:
    """Write each `#+TODO:` as orgparse needs it. With no bar, org takes the last keyword to mean done."""
    text = re.sub(r"(?im)^#\+(?:SEQ_|TYP_)?TODO:", "#+TODO:", text)
    return re.sub(
        r"(?m)^(#\+TODO:[^|\n]*) (\S+) *$", lambda m: m[0] if m[2] == "|" else f"{m[1]} | {m[2]}", text
    )


def _entry(node: "OrgNode", parent: Entry | None) -> Entry:
    body = _DRAWER.sub("", node.get_body(format="raw"))
    return Entry(
        f"line {node.linenumber}",
        _COOKIE.sub("", node.heading).strip() or node.todo or "",
        parent=parent,
        notes=textwrap.dedent(body).strip("\n").splitlines(),
        labels=sorted(node.tags),
        priority=lettered_priority(node.priority),
        due=str(node.deadline.start or ""),
        defer=str(node.scheduled.start or ""),
        is_someday=node.todo in _SOMEDAY,
    )


def _checklist(text: str, line: int, heading: Entry | None) -> list[Entry]:
    """Return the entries in the text of a heading. In org, `[-]` is a checkbox that is partly done.

    A bullet is a task only beneath a heading such as "Tasks".
    """
    text = _DRAWER.sub(lambda drawer: "\n" * drawer[0].count("\n"), text)
    body = re.sub(r"(?m)^[*#].*", "", _COOKIE.sub("", text)).replace("[-]", "[ ]")
    body = re.sub(r"(?m)^([ \t]*)[+*] ", r"\1- ", body)  # here, these are bullets beyond doubt
    is_list = heading and heading.text.lower() in ("todo", "to do", "tasks")
    needs = markdown.Mark.BULLET if is_list else markdown.Mark.CHECKBOX
    entries = markdown.read("\n" * (line - 1) + body, needs)
    for entry in entries:
        entry.parent = entry.parent or heading
    return [entry for entry in entries if entry.kind is not Kind.HEADING]
