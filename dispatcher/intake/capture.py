"""From the text of a list to the tasks that are to be captured, and the lines that are not."""

import hashlib
import re
import time
import unicodedata
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace

from dispatcher.dates import optional_date
from dispatcher.domain.item import Status, Task
from dispatcher.domain.text import one_line, strip_controls
from dispatcher.errors import UsageError
from dispatcher.intake.add import LONGEST_TITLE
from dispatcher.list_formats import read_entries
from dispatcher.list_formats.contract import Entry, Kind
from dispatcher.list_formats.inline import with_inline_fields

LARGEST_BYTES = 256_000
MOST_TASKS = 500
_MOST_ERRORS = 10
_INVISIBLE = re.compile("[\ufeff\u200b]")
_REASONS = {
    Kind.CLOSED: "it is done or cancelled",
    Kind.HEADING: "it is a heading",
    Kind.TEXT: "it is not a task",
}
_CLOSED_HEADING = re.compile(
    r"(recently )?(done|completed?|finished|closed|cancell?ed|archived?)( tasks| items)?"
)
_SOMEDAY_HEADING = re.compile(r"someday( maybe)?")
# A task that is moved from one of these headings to another is still the same task.
_STAGE_HEADING = re.compile(
    r"to ?do|tasks|inbox|backlog|next|now|soon|later|today|this week|doing|in progress|waiting|blocked"
    r"|someday( maybe)?"
)


@dataclass(frozen=True)
class Line:
    """One entry of a list, and what becomes of it."""

    place: str  # such as "line 3"
    task: Task
    status: Status = Status.INBOX
    key: str = ""  # the same whenever this task is read again. Empty for what is no open task
    skipped: str | None = None  # why no item is made of it
    item_id: str | None = None  # the item that was made of it, now or earlier


def read_list(data: bytes, projects: Collection[str] = (), file_name: str = "") -> list[Line]:
    """Return each entry of a list in any format. Raises `UsageError`, which names each line with a fault."""
    entries = read_entries(_decoded(data), file_name)
    reasons = {entry: _why_skipped(entry) for entry in entries}
    count = sum(not reason for reason in reasons.values())
    if count > MOST_TASKS:
        raise UsageError(f"the list has {count:,} tasks, and the most is {MOST_TASKS}")
    titles = Counter(_title(entry).casefold() for entry in entries if not reasons[entry])
    lines, errors = [], []
    for entry in entries:
        if reason := reasons[entry]:
            lines.append(Line(entry.place, Task(title=one_line(entry.text)), skipped=reason))
            continue
        try:
            lines.append(_line(entry, projects, is_title_shared=titles[_title(entry).casefold()] > 1))
        except UsageError as error:
            errors.append(f'{entry.place} ("{one_line(entry.text, 60)}"): {error}')
    if errors:
        more = [f"and {len(errors) - _MOST_ERRORS} more"] if errors[_MOST_ERRORS:] else []
        raise UsageError("\n".join(errors[:_MOST_ERRORS] + more))
    return _without_repeats(lines)


def _decoded(data: bytes) -> str:
    if len(data) > LARGEST_BYTES:
        raise UsageError(f"the list is over {LARGEST_BYTES:,} bytes")
    try:
        text = data.decode()
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise UsageError("this is a binary file, or text that is not UTF-8. Save a list as UTF-8 text")
    text = unicodedata.normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ")
    return strip_controls(re.sub("\r\n?|[\v\f\x85\u2028\u2029]", "\n", _INVISIBLE.sub("", text)))


def _why_skipped(entry: Entry) -> str | None:
    if entry.kind is not Kind.TASK:
        return _REASONS[entry.kind]
    for above in entry.ancestors:
        if above.kind is Kind.CLOSED or _is_heading(above, _CLOSED_HEADING):
            return f'it is beneath "{one_line(above.text, 40)}", which is done or cancelled'
    return None if entry.text.strip() else "it has no title"


def _is_heading(entry: Entry, name: re.Pattern[str]) -> bool:
    """Return whether the entry is such a heading, or a bullet that serves as one."""
    return bool(name.fullmatch(" ".join(re.findall(r"[^\W\d_]+", entry.text.lower()))))


def _line(written: Entry, projects: Collection[str], *, is_title_shared: bool) -> Line:
    entry = with_inline_fields(written, projects)
    if not entry.text:
        raise UsageError("it has no title")
    project = next((name for name in projects if name.lower() == entry.project.lower()), None)
    task = replace(entry.whole or _task(entry, project, is_title_shared), project=project)
    is_someday = any(
        each.is_someday or (each is not entry and _is_heading(each, _SOMEDAY_HEADING))
        for each in (entry, *entry.ancestors)
    )
    path = [_title(each) for each in written.ancestors if not _is_heading(each, _STAGE_HEADING)]
    key = _digest(written.uid) if written.uid else _digest(*path, _title(written))
    return Line(entry.place, task, Status.SOMEDAY if is_someday else Status.INBOX, key)


def _task(entry: Entry, project: str | None, is_title_shared: bool) -> Task:
    """An item stands alone, so its description says what it was a part of where the title needs that."""
    parents = [_title(each) for each in entry.ancestors if is_title_shared or each.kind is Kind.TASK]
    paragraphs = (
        entry.text if len(entry.text) > LONGEST_TITLE else "",
        strip_controls("\n".join(entry.notes)).strip(),
        f"Part of: {' > '.join(parents)}" if parents else "",
        f"Project: {one_line(entry.project)}" if entry.project and not project else "",
    )
    defer = optional_date(entry.defer, "defer")
    return Task(
        title=one_line(entry.text, LONGEST_TITLE),
        description="\n\n".join(filter(None, paragraphs)),
        labels=tuple(
            dict.fromkeys(one_line(name).replace(" ", "-") for name in entry.labels if name.strip())
        ),
        priority=entry.priority,
        due=optional_date(entry.due, "due"),
        defer=defer if defer and defer > time.time() else None,
    )


def _title(entry: Entry) -> str:
    """Return the entry's text without its dates and contexts. It does not depend on the config."""
    try:
        return one_line(with_inline_fields(entry, ()).text, LARGEST_BYTES)
    except UsageError:
        return entry.text


def _without_repeats(lines: list[Line]) -> list[Line]:
    """Skip a task that the list has twice. Tasks that share a key, but differ, each get their own."""
    earlier: dict[str, list[Line]] = {}
    result = []
    for line in lines:
        others = earlier.setdefault(line.key, [])
        if not line.key:
            result.append(line)
        elif same := next((other for other in others if other.task == line.task), None):
            result.append(replace(line, key="", skipped=f"it repeats {same.place}"))
        else:
            result.append(replace(line, key=_digest(line.key, str(len(others))) if others else line.key))
            others.append(line)
    return result


def _digest(*parts: str) -> str:
    return hashlib.sha256("\n".join(parts).casefold().encode()).hexdigest()
