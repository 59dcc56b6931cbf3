"""A table whose header names its columns: CSV from a spreadsheet or from Todoist, or a Markdown table."""

import csv
import io
import re
from collections.abc import Iterator

from dispatcher.domain.item import Priority
from dispatcher.domain.text import one_line
from dispatcher.errors import UsageError
from dispatcher.list_formats.contract import Entry, Kind, Syntax

# The names that each field's column may have, the likeliest first. Any other column becomes a note.
_COLUMNS = {
    "title": "title, task, task name, content, summary, subject, todo, to do, name, item, description",
    "notes": "description, notes, note, details, body",
    "status": "status, state",
    "done": "done, completed, complete, is completed, completed at, completed date, date completed, resolved",
    "priority": "priority",
    "due": "deadline, due, due date, due on",
    "defer": "defer, defer date, start, start date",
    "labels": "labels, label, tags, context, contexts",
    "project": "project",
}
_OPEN = re.compile(
    r"|open|new|to ?do|inbox|backlog|ready|next|planned|pending|not started|started|in progress|doing|active"
    r"|waiting|blocked|on hold|(in )?review|reopened|incomplete|needs ?action|someday|no|n|false|0"
)
_CLOSED = re.compile(
    r"done|completed?|closed|resolved|finished|fixed|cancell?ed|dropped|won t (do|fix)|wontfix|yes|y|x|true"
)
_PRIORITIES = {
    **dict.fromkeys(("urgent", "highest", "critical"), Priority.URGENT),
    **dict.fromkeys(("high", "h"), Priority.HIGH),
    **dict.fromkeys(("normal", "medium", "m", "none"), Priority.NORMAL),
    **dict.fromkeys(("low", "lowest", "l"), Priority.LOW),
}
_TODOIST_PRIORITIES = {"1": Priority.URGENT, "2": Priority.HIGH}
_MOST_LINES_ABOVE = 5

Row = dict[str, str]


def recognises(text: str) -> bool:
    return _header(text) is not None


def read(text: str) -> Iterator[Entry]:
    found = _header(text)
    assert found
    above, delimiter, names = found
    rows = _rows(text, above, delimiter, names)
    for number, line in enumerate(text.split("\n")[:above], 1):
        if any(map(str.isalnum, line)):
            yield Entry(f"line {number}", line, Kind.TEXT)
    if {"type", "content"} <= set(names):
        yield from _todoist(rows)
    else:
        yield from (_entry(place, row, _columns(names)) for place, row in rows)


def _header(text: str) -> tuple[int, str, list[str]] | None:
    """Return how many lines are above the header, its delimiter and its names."""
    if re.search(r"(?m)^[ \t]*[-*] \[.\] ", text) and re.search(r"(?m)^\|", text):
        return None  # a checklist with a table in it
    lines = text.split("\n")
    for above, line in enumerate(lines[: _MOST_LINES_ABOVE + 1]):
        for delimiter in ",;\t|":
            names = [_words(name) for name in line.split(delimiter)]
            columns = _columns(names)
            if (
                "title" in columns
                and len(columns) > 1
                and any(delimiter in row for row in lines[above + 1 :])
            ):
                return above, delimiter, names
    return None


def _columns(names: list[str]) -> dict[str, str]:
    """Return the name of the column that has each field."""
    found: dict[str, str] = {}
    for field, choices in _COLUMNS.items():
        if free := [name for name in choices.split(", ") if name in names and name not in found.values()]:
            found[field] = free[0]
    return found


def _rows(text: str, above: int, delimiter: str, names: list[str]) -> Iterator[tuple[str, Row]]:
    body = io.StringIO(text.split("\n", above + 1)[-1])
    quoting = csv.QUOTE_NONE if delimiter == "|" else csv.QUOTE_MINIMAL
    reader = csv.reader(body, delimiter=delimiter, quoting=quoting, skipinitialspace=True)  # type: ignore[arg-type]
    start = above + 2
    try:
        for cells in reader:
            if any(map(str.strip, cells[len(names) :])):
                raise UsageError(
                    f"line {start} has more cells than the header. Put a cell with {delimiter!r} in quotes"
                )
            if any(map(str.isalnum, "".join(cells))) and list(map(_words, cells)) != names:
                row: Row = {}
                for name, cell in zip(names, cells, strict=False):  # Jira repeats the column of labels
                    row[name] = ", ".join(filter(None, (row.get(name), cell.strip())))
                yield f"line {start}", row
            start = above + 2 + reader.line_num
    except csv.Error as error:
        raise UsageError(f"line {start} of the table cannot be read: {error}") from None


def _entry(place: str, row: Row, columns: dict[str, str]) -> Entry:
    cells = {field: row.pop(columns.get(field, "-"), "") for field in _COLUMNS}
    if cells["priority"] and _words(cells["priority"]) not in _PRIORITIES:  # 1 is the highest in only some
        row["priority"] = cells["priority"]
    is_closed = _is_closed(place, cells["status"], cells["done"])
    return Entry(
        place,
        cells["title"] or ", ".join(filter(None, (*cells.values(), *row.values()))),
        Kind.CLOSED if is_closed else Kind.TASK if cells["title"] else Kind.TEXT,
        notes=[*cells["notes"].splitlines(), *(f"{name}: {cell}" for name, cell in row.items() if cell)],
        labels=re.split(r"[,;]", cells["labels"]),
        priority=_PRIORITIES.get(_words(cells["priority"]), Priority.NORMAL),
        due=cells["due"].strip("-"),
        defer=cells["defer"].strip("-"),
        project=cells["project"],
        is_someday=_words(cells["status"]) == "someday",
    )


def _is_closed(place: str, status: str, done: str) -> bool:
    if re.search("[\u2705\u2611\u2713\u2714]", status + done) or re.fullmatch(
        r"1|100%|.*\d[-/.]\w+[-/.]\d.*", done
    ):
        return True
    for cell in (status, "" if done.endswith("%") else done):
        if _CLOSED.fullmatch(_words(cell)):
            return True
        if not _OPEN.fullmatch(_words(cell)):
            raise UsageError(
                f'{place}: {one_line(cell, 40)!r} may or may not mean done. Write "open" or "done"'
            )
    return False


def _todoist(rows: Iterator[tuple[str, Row]]) -> Iterator[Entry]:
    above: dict[int, Entry] = {}  # by indent. A section has 0
    for place, row in rows:
        kind, content = row.get("type", "").lower(), row.get("content", "")
        if kind == "note" and above:
            above[max(above)].notes += content.splitlines()
        elif content and kind != "meta":
            indent = int(row["indent"]) if row.get("indent", "").isdecimal() else 1
            indent = indent if kind in ("task", "completed") else 0
            above = {level: entry for level, entry in above.items() if level < indent}
            entry = Entry(place, content, parent=above[max(above)] if above else None, syntax=Syntax.TAGGED)
            entry.kind = {"task": Kind.TASK, "completed": Kind.CLOSED}.get(kind, Kind.HEADING)
            if entry.take(r"^(\*) "):  # it cannot be ticked off
                entry.kind = Kind.HEADING
            entry.notes = row.get("description", "").splitlines()
            entry.priority = _TODOIST_PRIORITIES.get(row.get("priority", ""), Priority.NORMAL)
            when = row.get("date", "")
            if re.match(r"(?i)ev(ery)?\b|daily|weekly|monthly|yearly|after ", when):
                entry.notes.append(f"It repeats {when}.")
                when = ""
            entry.due = re.sub(r"(?i) (at )?\d\d?(:\d\d ?([ap]m)?| ?[ap]m)$", "", row.get("deadline") or when)
            above[indent] = entry
            yield entry


def _words(text: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", text).lower()))
