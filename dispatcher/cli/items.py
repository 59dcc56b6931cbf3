"""`add`, `list`, `show` and `move`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from dispatcher.cli import views
from dispatcher.cli.options import (
    ConfigFile,
    ItemId,
    Json,
    Note,
    ProjectFilter,
    item_and_runs,
    utf8,
    worker_for,
)
from dispatcher.cli.projects import project_here, project_named, project_of
from dispatcher.cli.terminal import say, say_json, table, tell
from dispatcher.config.search import search_config
from dispatcher.domain.item import Comment, Priority, Status, Task
from dispatcher.errors import DispatcherError, UsageError
from dispatcher.trackers.builtin import DamagedItem

_LONGEST_TITLE = 500


def add(
    title: Annotated[str | None, typer.Argument(metavar="[TITLE]", help="Not needed with --file.")] = None,
    file: Annotated[
        Path | None, typer.Option("--file", "-f", metavar="FILE", help="A Markdown task; - is stdin.")
    ] = None,
    project: Annotated[
        str | None, typer.Option(metavar="NAME", help="Default: the project whose checkout you are in.")
    ] = None,
    lane: Annotated[str | None, typer.Option(metavar="NAME", help="Instead of the default lane.")] = None,
    label: Annotated[list[str] | None, typer.Option(metavar="TEXT", help="lane:NAME picks a lane.")] = None,
    description: Annotated[str, typer.Option(metavar="TEXT", help="What to do, and why.")] = "",
    criterion: Annotated[
        list[str] | None, typer.Option(metavar="TEXT", help="An acceptance criterion.")
    ] = None,
    after: Annotated[
        list[str] | None, typer.Option(metavar="ITEM", help="Start from its verified work.")
    ] = None,
    gate: Annotated[
        str | None, typer.Option(metavar="COMMAND", help="Must pass, as well as the project's.")
    ] = None,
    pin: Annotated[list[str] | None, typer.Option(metavar="GLOB", help="Paths that must not change.")] = None,
    priority: Annotated[Priority, typer.Option(case_sensitive=False)] = Priority.NORMAL,
    as_json: Json = False,
    config: ConfigFile = None,
) -> None:
    """Add a ready item. --criterion, --after, --pin and --label can be repeated."""
    from dispatcher.workspace.shell import combined

    found = search_config(config)
    with worker_for(found.path) as worker:
        if title == "-":
            title, file = None, Path("-")
        if file:
            from dispatcher.trackers.markdown import read_task
        task = read_task(file) if file else Task(title="")
        task = replace(
            task,
            title=utf8(title or task.title).strip(),
            description=utf8(f"{task.description}\n\n{description}").strip(),
            criteria=(*task.criteria, *map(utf8, criterion or ())),
            gate=combined([task.gate, gate and utf8(gate)]),
            pins=(*task.pins, *map(utf8, pin or ())),
            project=project,
            lane=lane,
            labels=tuple(map(utf8, label or ())),
            priority=priority,
        )
        if not 0 < len(task.title) <= _LONGEST_TITLE:
            raise UsageError(
                f"an item needs a title of 1 to {_LONGEST_TITLE} characters: give TITLE or --file"
            )
        if gate is not None and not gate.strip():
            raise UsageError("--gate is empty. Give a shell command, or leave the flag out")
        if task.pins:
            from dispatcher.verifier.criterion import matcher

            matcher(task.pins, "pins")
        settings = worker.config
        here = None if task.project else project_here(settings, is_fallback_config=found.is_fallback)
        # Only a sole project, from its own checkout, goes without saying.
        is_obvious = here is not None and len(settings.projects) == 1
        task = replace(task, project=task.project or here)
        task = replace(
            task, project=settings.project_for(task) or None, lane=lane and settings.lane_for(task)
        )
        if task.wanted_lane:
            settings.lane_for(task)
        item_id = worker.tracker.add(task, [utf8(blocker) for blocker in after or ()])
        added = f"Added item {item_id}"
        if not is_obvious:
            added += f" to project {task.project or worker.tracker.get(item_id).project}"
    if as_json:
        say_json({"id": item_id})
        if not (is_obvious or project):
            tell(f"{added}.")
    elif after:
        say(f"{added}. `dispatcher work` runs it once its blockers are verified or closed.")
    else:
        say(f"{added}. `dispatcher run {item_id}` runs it now, or `dispatcher work` in turn.")


def list_items(
    status: Annotated[
        list[Status] | None,
        typer.Option(case_sensitive=False, metavar="NAME", help="Only items with this status."),
    ] = None,
    project: ProjectFilter = None,
    as_json: Json = False,
    config: ConfigFile = None,
) -> None:
    """List the items."""
    with worker_for(config) as worker:
        wanted = None if project is None else project_named(worker, project)
        listed = worker.tracker.items(*(status or Status))
    items = [replace(item, project=project_of(worker.config, item)) for item in listed]
    items = [item for item in items if wanted in (None, item.project)]
    if as_json:
        say_json([views.item_summary(item) for item in items])
    elif items:
        rows = [
            (
                item.id,
                item.status,
                item.priority,
                item.project or "-",
                " ".join(b.id for b in item.open_blockers) or "-",
                item.title,
            )
            for item in items
        ]
        say(table([("ID", "STATUS", "PRIORITY", "PROJECT", "AFTER", "TITLE"), *rows]))
    else:
        say('No items. `dispatcher add "TITLE"` adds one.')
    if damaged := next((item for item in listed if isinstance(item, DamagedItem)), None):
        raise DispatcherError(damaged.skip)


def show(item_id: ItemId, as_json: Json = False, config: ConfigFile = None) -> None:
    """Show an item with its runs and comments."""
    with worker_for(config) as worker:
        item, records = item_and_runs(worker, item_id)
        decisions = worker.ledger.decisions.of_item(item.id if item else item_id)
    if as_json:
        shown = views.item_json(item) if item else views.unreachable_item_json(records[-1].plan)
        runs, decided = list(map(views.record_json, records)), list(map(views.decision_json, decisions))
        say_json({"item": shown, "runs": runs, "decisions": decided})
    else:
        say("\n\n".join(views.item_page(item, records)) if item else views.runs_table(records))


def move(
    item_id: ItemId,
    status: Annotated[Status, typer.Argument(case_sensitive=False, metavar="STATUS")],
    note: Note = None,
    as_json: Json = False,
    config: ConfigFile = None,
) -> None:
    """Set an item's status: inbox, ready, review, waiting, done or cancelled.

    A run of the item stops within a poll, and its work is kept.
    """
    if status is Status.ACTIVE:
        raise UsageError(f"only a run makes an item active: `dispatcher run {item_id}`")
    with worker_for(config) as worker:
        item = worker.tracker.get(item_id)
        if note:
            worker.tracker.comment(item.id, Comment(utf8(note)))
        worker.tracker.move(item.id, status)
    if as_json:
        say_json(views.item_summary(replace(item, status=status)))
    else:
        say(f"Item {item.id}: {item.status} -> {status}")
