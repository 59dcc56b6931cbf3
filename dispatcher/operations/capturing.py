"""`capture`: an item for each open task of a list, and never the same one twice."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from dispatcher.context import Context
from dispatcher.domain.item import SETUP_LABEL, Item, Status, Task
from dispatcher.domain.text import one_line
from dispatcher.errors import DispatcherError, UsageError
from dispatcher.intake.add import checked
from dispatcher.intake.capture import Line, read_list
from dispatcher.intake.projects import project_of
from dispatcher.operations.session import Session
from dispatcher.trackers.contract import UnknownItem
from dispatcher.trackers.wrapper import check_kept

_OPEN = tuple(status for status in Status if status not in (Status.DONE, Status.CANCELLED))
_RESERVED_LABEL = re.compile(
    rf"(lane|project|priority|due|defer|dispatcher):.*|dispatcher|{SETUP_LABEL}", re.IGNORECASE
)


@dataclass(frozen=True)
class Captured:
    lines: list[Line]
    needs_project: bool  # there are several, and nothing says which

    @property
    def new(self) -> list[Line]:
        return [line for line in self.lines if not line.skipped]

    @property
    def skipped(self) -> list[Line]:
        return [line for line in self.lines if line.skipped]


class PartlyCaptured(DispatcherError):
    """The tracker failed part of the way through a list."""

    def __init__(self, captured: Captured, task: Task, cause: DispatcherError) -> None:
        before = f'the lines before "{one_line(task.title, 40)}" are captured, and will not be again: '
        super().__init__(f"{before if captured.new else ''}{cause}")
        self.captured = captured
        self.exit_code = cause.exit_code


def capture(
    session: Session,
    data: bytes,
    project: str | None,
    *,
    file_name: str = "",
    dry_run: bool = False,
    again: bool = False,
) -> Captured:
    """Capture the list. All of it is checked first. With `again`, what was captured before is not skipped."""
    with session.open() as context, context.state_dir.lock("capture", "list"):
        try:
            lines = _with_projects(session, read_list(data, context.config.projects, file_name), project)
            if not again:
                lines = list(_with_earlier_items(context, lines))
            for line in lines:
                if not line.skipped:
                    _check(session, context, line)
        except UsageError as error:
            source = f" from {one_line(file_name)}" if file_name else ""
            raise UsageError(f"nothing was captured{source}: {error}") from None
        lacks_project = any(not (line.skipped or line.task.project) for line in lines)
        captured = Captured([], lacks_project and not context.config.tracker_supplies_projects)
        for line in lines:
            try:
                captured.lines.append(line if dry_run else _filed(context, line))
            except DispatcherError as error:
                raise PartlyCaptured(captured, line.task, error) from None
    return captured


def _with_projects(session: Session, lines: list[Line], project: str | None) -> list[Line]:
    """Give each task that names no project the one that was asked for, or else that of the current folder."""
    if not any(line.key for line in lines):
        found = "".join(f'\n"{one_line(line.task.title, 60)}": {line.skipped}' for line in lines[:10])
        raise UsageError(f"there is nothing to capture. Write one open task on each line{found}")
    if not project and all(line.task.project or line.skipped for line in lines):
        return lines
    default = checked(session.config, Task(title="-", project=project or session.project_here()))
    project = project_of(session.config, default)
    return [replace(line, task=replace(line.task, project=line.task.project or project)) for line in lines]


def _with_earlier_items(context: Context, lines: Sequence[Line]) -> Iterator[Line]:
    """Skip each task that an item has already: one made of this line, or an open one with its title.

    The second finds an item that was added by other means, or whose making the tracker never confirmed.
    """
    captures, kind = context.ledger.captures, context.config.tracker_kind
    listed = {item.id: item for item in context.tracker.items(*_OPEN)}
    recorded = captures.item_ids(kind)
    by_title: dict[str, list[Item]] = {}
    for each in listed.values():
        if each.id not in recorded:
            approval = context.ledger.proposals.approval_of(each.id)
            by_title.setdefault((approval.own if approval else each).title.casefold(), []).append(each)
    for line in lines:
        earlier = _existing(context, captures.items_of(kind, line.key, line.task.project), listed)
        if item := next(earlier, None) or _take_namesake(line, by_title):
            reason = f"item {item.id} has it already, with the status {item.status}"
            line = replace(line, item_id=item.id, skipped=reason)
        yield line


def _existing(context: Context, item_ids: Sequence[str], listed: dict[str, Item]) -> Iterator[Item]:
    for item_id in item_ids:
        with contextlib.suppress(UnknownItem):
            yield listed.get(item_id) or context.tracker.get(item_id)


def _take_namesake(line: Line, by_title: dict[str, list[Item]]) -> Item | None:
    """Remove and return an item with the line's title and project. Each item stands for one line at most."""
    items = by_title.get(line.task.title.casefold(), []) if line.key else []
    for item in items:
        if not (item.project and line.task.project) or item.project == line.task.project:
            items.remove(item)
            return item
    return None


def _check(session: Session, context: Context, line: Line) -> None:
    try:
        check_kept(context.tracker, checked(context.config, line.task), line.status)
        context.tracker.check_storable(line.task)
        if line.task.description or session.via:
            _check_powers(line.task, is_from_agent=bool(session.via))
    except UsageError as error:
        raise UsageError(f'{line.place} ("{one_line(line.task.title, 60)}"): {error}') from None


def _check_powers(task: Task, *, is_from_agent: bool) -> None:
    """Refuse a task that would say how it is run. Only a task file that a person gives may do that.

    An outside tracker stores a task as Markdown, so a section in its notes would come back as a field.
    """
    from dispatcher.task_files import read_body, write_body  # slow to import

    notes = read_body(write_body(replace(task, gate=None, pins=(), text="", text_parts=())))
    found = {"a gate": notes.gate}
    if is_from_agent:
        found = {
            "a gate": notes.gate or task.gate,
            "pins": " ".join(notes.pins + task.pins),
            "a reserved label": " ".join(filter(_RESERVED_LABEL.fullmatch, task.labels)),
        }
    for what, value in found.items():
        if value:
            raise UsageError(f"it would set {what} ({one_line(value, 40)}). Take that out, or use `add`")


def _filed(context: Context, line: Line) -> Line:
    """Make the line's item unless it is skipped, and record which item has the line."""
    if not line.skipped:
        create = context.tracker.add_someday if line.status is Status.SOMEDAY else context.tracker.capture
        line = replace(line, item_id=create(line.task, ()))
    if line.item_id:
        context.ledger.captures.record(context.config.tracker_kind, line.item_id, line.key, line.task.project)
    return line
