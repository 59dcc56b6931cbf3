"""`add`, `list`, `show` and `move`."""

import shutil
import time
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from dispatcher.cli.options import (
    ConfigFile,
    Defer,
    Due,
    ItemId,
    ItemIds,
    Json,
    Note,
    ProjectFilter,
    argument,
    flag,
    option,
    session_for,
)
from dispatcher.cli.terminal import say, say_json, tell
from dispatcher.dates import date_text, optional_date
from dispatcher.domain.item import Priority, Status, Task
from dispatcher.errors import DispatcherError, UsageError
from dispatcher.intake.add import combine
from dispatcher.operations import filing, items, listing
from dispatcher.results.conversation import conversation
from dispatcher.views import runs as run_views
from dispatcher.views.conversation import turn_text


def add(
    title: Annotated[
        str | None, argument("TITLE", "The item's title. A file's first heading will do instead.")
    ] = None,
    file: Annotated[
        Path | None,
        typer.Option(
            "--file", "-f", metavar="FILE", help="Read the task from this Markdown file, or from stdin for -."
        ),
    ] = None,
    project: Annotated[
        str | None, option("NAME", "The item's project. By default it is the one whose checkout you are in.")
    ] = None,
    lane: Annotated[
        str | None, option("NAME", "Run the item on this lane, and not on the default one.")
    ] = None,
    label: Annotated[
        list[str] | None, option("TEXT", "Add a label. The label lane:NAME chooses a lane. Can be repeated.")
    ] = None,
    description: Annotated[str, option("TEXT", "Say what is to be done, and why.")] = "",
    criterion: Annotated[
        list[str] | None, option("TEXT", "Add an acceptance criterion. Can be repeated.")
    ] = None,
    after: Annotated[
        list[str] | None,
        option("ITEM", "Wait for that item, and start from its verified work. Can be repeated."),
    ] = None,
    gate: Annotated[
        str | None, option("COMMAND", "Require this command to pass, as well as the project's gate.")
    ] = None,
    pin: Annotated[
        list[str] | None, option("GLOB", "Forbid changes to the matching paths. Can be repeated.")
    ] = None,
    priority: Annotated[
        Priority | None,
        typer.Option(
            case_sensitive=False,
            metavar="NAME",
            help="Set the priority: urgent, high, normal or low. By default it is the file's, or normal.",
        ),
    ] = None,
    due: Due = None,
    defer: Defer = None,
    every: Annotated[
        str | None,
        option("SCHEDULE", 'Make it a recurring chore: daily, weekly, "2 weeks", or a cron expression.'),
    ] = None,
    close_answered: Annotated[
        bool, flag("--close-answered", "Close it with no review if nothing needs changing.")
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
        title=title or "",
        description=description,
        criteria=tuple(criterion or ()),
        gate=gate,
        pins=tuple(pin or ()),
        project=project,
        lane=lane,
        labels=tuple(label or ()),
        due=optional_date(due, "--due"),
        defer=optional_date(defer, "--defer"),
        every=every,
        closes_if_answered=close_answered,
    )
    with session_for(config) as session:
        task = combine(_read_task(file), from_flags, priority)
        new = filing.add(session, task, after or ())
    item_id, is_obvious = new.id, new.is_project_obvious
    added = f"Added item {item_id}" if is_obvious else f"Added item {item_id} to project {new.project}"
    if every:
        added += f", which recurs ({every})"
    if task.due:
        added += f", due {date_text(task.due)}"
    if as_json:
        say_json({"id": item_id})
        if not (is_obvious or project):
            tell(f"{added}.")
    elif task.defer:
        say(f"{added}. `dispatcher work` leaves it until {date_text(task.defer)}.")
    elif after:
        say(f"{added}. `dispatcher work` runs it once its blockers are verified or closed.")
    else:
        say(f"{added}. `dispatcher run {item_id}` runs it now, or `dispatcher work` in turn.")


def _read_task(file: Path | None) -> Task:
    if file is None:
        return Task(title="")
    from dispatcher.intake.task_file import read_one_task  # slow to import

    return read_one_task(file)


def list_items(
    words: Annotated[
        list[str] | None, argument("[WORD]...", "Show only the items whose text has all of these words.")
    ] = None,
    label: Annotated[
        list[str] | None,
        option("TEXT", "Show only the items with this label, such as @night. Can be repeated."),
    ] = None,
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
    """List the items, with their age, their dates and what they wait for."""
    from dispatcher.views.lists import items_table, listed_json

    with session_for(config) as session:
        found = listing.list_items(
            session, status or list(Status), project, label or (), " ".join(words or ())
        )
    now = time.time()
    if as_json:
        say_json([listed_json(listed, now) for listed in found.items])
    elif found.items:
        say(items_table(found.items, now, shutil.get_terminal_size().columns))
    elif words or label or status:
        say("No items match.")
    else:
        say('No items. `dispatcher capture "TEXT"` or `dispatcher add "TITLE"` adds one.')
    if found.damage:
        raise DispatcherError(found.damage)


def show(item_id: ItemId, as_json: Json = False, config: ConfigFile = None) -> None:
    """Show an item with its runs and comments."""
    with session_for(config) as session:
        history = items.show(session, item_id)
    if as_json:
        say_json(run_views.show_json(history))
        return
    item, runs = history.item, history.runs
    say("\n\n".join(run_views.item_page(item, runs)) if item else run_views.runs_table(runs))
    for turn in conversation(item.comments if item else (), runs, history.decisions):
        say(f"\n{turn_text(turn, turn.report or turn.text)}")
    if history.unapproved_gate:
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

    The status is inbox, ready, review, waiting, someday, done or cancelled.
    A run of the item stops within a poll, and its work is kept.
    """
    moved = []
    codes = [0]
    with session_for(config) as session:
        for item_id in item_ids:
            try:
                item = items.move(session, item_id, status, note)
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
