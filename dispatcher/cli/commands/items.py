"""`add`, `list`, `show` and `move`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from dispatcher.cli.options import ConfigFile, ItemId, ItemIds, Json, Note, ProjectFilter, context_for, utf8
from dispatcher.cli.terminal import say, say_json, tell
from dispatcher.config.search import search_config
from dispatcher.domain.item import Priority, Status, Task
from dispatcher.errors import DispatcherError, UsageError
from dispatcher.intake.add import add_item, combine, move_item
from dispatcher.intake.projects import project_here, project_named, project_of
from dispatcher.operations.items import item_and_runs
from dispatcher.trackers.builtin import DamagedItem
from dispatcher.views import runs as run_views
from dispatcher.views.table import table


def add(
    title: Annotated[
        str | None,
        typer.Argument(metavar="TITLE", help="The item's title. A file's first heading will do instead."),
    ] = None,
    file: Annotated[
        Path | None,
        typer.Option(
            "--file", "-f", metavar="FILE", help="Read the task from this Markdown file, or from stdin for -."
        ),
    ] = None,
    project: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="The item's project. By default it is the one whose checkout you are in."
        ),
    ] = None,
    lane: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Run the item on this lane, and not on the default one."),
    ] = None,
    label: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TEXT", help="Add a label. The label lane:NAME chooses a lane. Can be repeated."
        ),
    ] = None,
    description: Annotated[str, typer.Option(metavar="TEXT", help="Say what is to be done, and why.")] = "",
    criterion: Annotated[
        list[str] | None, typer.Option(metavar="TEXT", help="Add an acceptance criterion. Can be repeated.")
    ] = None,
    after: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ITEM", help="Wait for that item, and start from its verified work. Can be repeated."
        ),
    ] = None,
    gate: Annotated[
        str | None,
        typer.Option(metavar="COMMAND", help="Require this command to pass, as well as the project's gate."),
    ] = None,
    pin: Annotated[
        list[str] | None,
        typer.Option(metavar="GLOB", help="Forbid changes to the matching paths. Can be repeated."),
    ] = None,
    priority: Annotated[
        Priority,
        typer.Option(
            case_sensitive=False, metavar="NAME", help="Set the priority: urgent, high, normal or low."
        ),
    ] = Priority.NORMAL,
    every: Annotated[
        str | None,
        typer.Option(
            metavar="SCHEDULE",
            help='Make it a recurring chore: daily, weekly, "2 weeks", or a cron expression.',
        ),
    ] = None,
    close_answered: Annotated[
        bool, typer.Option("--close-answered", help="Close it with no review if nothing needs changing.")
    ] = False,
    as_json: Json = False,
    config: ConfigFile = None,
) -> None:
    """Add an item that is ready to run."""
    if every is not None and not every.strip():
        raise UsageError("--every is empty. Give a schedule such as weekly, or leave the flag out")
    if title == "-":
        title = None
        file = Path("-")
    from_flags = Task(
        title=utf8(title or ""),
        description=utf8(description),
        criteria=tuple(map(utf8, criterion or ())),
        gate=gate and utf8(gate),
        pins=tuple(map(utf8, pin or ())),
        project=project,
        lane=lane,
        labels=tuple(map(utf8, label or ())),
        priority=priority,
        every=every and utf8(every),
        closes_if_answered=close_answered,
    )
    found = search_config(config)
    with context_for(found.path) as context:
        task = combine(_read_task(file), from_flags)
        here = None if project else project_here(context.config, is_fallback_config=found.is_fallback)
        task = replace(task, project=project or here)
        item_id, chosen = add_item(context.config, context.tracker, task, list(map(utf8, after or ())))
    # Name the project, unless it is the only one and this is its checkout.
    is_obvious = here is not None and len(context.config.projects) == 1
    added = f"Added item {item_id}" if is_obvious else f"Added item {item_id} to project {chosen}"
    if every:
        added += f", which recurs ({every})"
    if as_json:
        say_json({"id": item_id})
        if not (is_obvious or project):
            tell(f"{added}.")
    elif after:
        say(f"{added}. `dispatcher work` runs it once its blockers are verified or closed.")
    else:
        say(f"{added}. `dispatcher run {item_id}` runs it now, or `dispatcher work` in turn.")


def _read_task(file: Path | None) -> Task:
    if file is None:
        return Task(title="")
    from dispatcher.task_files import read_task

    return read_task(file)


def list_items(
    status: Annotated[
        list[Status] | None,
        typer.Option(
            case_sensitive=False,
            metavar="NAME",
            help="Show only the items with this status. Can be repeated.",
        ),
    ] = None,
    project: ProjectFilter = None,
    as_json: Json = False,
    config: ConfigFile = None,
) -> None:
    """List the items."""
    with context_for(config) as context:
        wanted = None if project is None else project_named(context.config, context.tracker, project)
        listed = context.tracker.items(*(status or Status))
    items = [replace(item, project=project_of(context.config, item)) for item in listed]
    items = [item for item in items if wanted in (None, item.project)]
    if as_json:
        say_json([run_views.item_summary(item) for item in items])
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
        say('No items. `dispatcher capture "TEXT"` or `dispatcher add "TITLE"` adds one.')
    if damaged := next((item for item in listed if isinstance(item, DamagedItem)), None):
        raise DispatcherError(damaged.skip)


def show(item_id: ItemId, as_json: Json = False, config: ConfigFile = None) -> None:
    """Show an item with its runs and comments."""
    with context_for(config) as context:
        item, records = item_and_runs(context, item_id)
        shown = run_views.show_json(context, item, records)
    if as_json:
        say_json(shown)
        return
    say("\n\n".join(run_views.item_page(item, records)) if item else run_views.runs_table(records))
    if shown["unapproved_gate"]:
        say(f"\nA gate that came over MCP waits for your approval. `dispatcher review {item_id}` shows it.")


def move(
    item_ids: ItemIds,
    status: Annotated[
        Status,
        typer.Argument(case_sensitive=False, metavar="STATUS", help="The status that the item is to have."),
    ],
    note: Note = None,
    as_json: Json = False,
    config: ConfigFile = None,
) -> None:
    """Set an item's status.

    The status is inbox, ready, review, waiting, done or cancelled.
    A run of the item stops within a poll, and its work is kept.
    """
    moved = []
    codes = [0]
    with context_for(config) as context:
        for item_id in item_ids:
            try:
                item = move_item(context.tracker, item_id, status, note and utf8(note))
            except DispatcherError as error:  # one item's trouble stops no other
                tell(f"dispatcher: {error}")
                codes.append(error.exit_code)
                continue
            moved.append(run_views.item_summary(replace(item, status=status)))
            if not as_json:
                say(f"Item {item.id}: {item.status} -> {status}")
    if as_json and (item_ids[1:] or moved):
        say_json(moved if item_ids[1:] else moved[0])
    raise typer.Exit(max(codes))
