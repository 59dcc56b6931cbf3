"""`capture` and `edit`."""

import os
import shlex
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from dispatcher.cli.editor import EditorSession
from dispatcher.cli.options import ConfigFile, Defer, Due, ItemId, Json, argument, option, session_for
from dispatcher.cli.terminal import say, say_json, tell
from dispatcher.domain.dates import optional_date
from dispatcher.domain.item import Priority
from dispatcher.domain.text import one_line
from dispatcher.errors import UsageError
from dispatcher.intake.capture import LARGEST_BYTES, read_list
from dispatcher.operations import filing
from dispatcher.views import runs as run_views
from dispatcher.views.table import table


class CaptureCommand(TyperCommand):
    """Takes a pasted list that starts with "- " for text, and not for flags."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        lists = [word for word in args if word[:1] == "-" and word.lstrip("-")[:1].isspace()]
        if lists and "--" not in args:
            args = [*(word for word in args if word not in lists), "--", *lists]
        return super().parse_args(ctx, args)


def capture(
    text: Annotated[str, argument("TEXT", "One thought on each line, or - to read them from stdin.")],
    project: Annotated[
        str | None, option("NAME", "Their project. By default it is the one whose checkout you are in.")
    ] = None,
    as_json: Json = False,
    config: ConfigFile = None,
) -> None:
    """Put an item in the inbox for each line.

    Bullets, numbers and checkboxes are taken off. Headings and ticked lines are skipped.
    """
    # Path.is_file would raise for a very long word.
    if "/" in text and text.split() == [text] and os.path.isfile(text):  # noqa: PTH113
        raise UsageError(
            f"{text} is a file. To capture its lines, run: dispatcher capture - < {shlex.quote(text)}"
        )
    lines = read_list(sys.stdin.buffer.read(LARGEST_BYTES + 1) if text == "-" else text.encode())
    for line in lines.skipped:
        tell(f"Skipped: {one_line(line)}")
    with session_for(config) as session:
        try:
            captured = filing.capture(session, lines.tasks, project)
        except filing.PartlyCaptured as error:
            _print(error.captured, as_json)
            raise
    _print(captured, as_json)
    ids = " ".join(captured.titles) if len(captured.titles) <= 5 else "ITEM"
    if captured.needs_project:
        tell(
            "There are several projects, so give each item one first: `dispatcher edit ITEM --project NAME`."
        )
    if not as_json:
        say(f"\nCaptured in the inbox. `dispatcher clarify {ids}` asks for a proposal.")


def _print(captured: filing.Captured, as_json: bool) -> None:
    if as_json:
        say_json([{"id": item_id, "title": title} for item_id, title in captured.titles.items()])
    elif captured.titles:
        say(table(list(captured.titles.items())))


def edit(
    item_id: ItemId,
    title: Annotated[str | None, option("TEXT", "Set the title.")] = None,
    file: Annotated[
        Path | None,
        typer.Option(
            "--file", "-f", metavar="FILE", help="Take the new text from this file, or from stdin for -."
        ),
    ] = None,
    project: Annotated[str | None, option("NAME", "Set the project.")] = None,
    lane: Annotated[str | None, option("NAME", "Set the lane.")] = None,
    label: Annotated[list[str] | None, option("TEXT", "Set the labels. Can be repeated.")] = None,
    description: Annotated[str | None, option("TEXT", "Set the description.")] = None,
    criterion: Annotated[
        list[str] | None, option("TEXT", "Set the acceptance criteria. Can be repeated.")
    ] = None,
    after: Annotated[
        list[str] | None, option("ITEM", "Set the items that it waits for. Can be repeated.")
    ] = None,
    gate: Annotated[str | None, option("COMMAND", "Set the item's own gate.")] = None,
    pin: Annotated[list[str] | None, option("GLOB", "Set the item's pins. Can be repeated.")] = None,
    priority: Annotated[
        Priority | None,
        typer.Option(
            case_sensitive=False, metavar="NAME", help="Set the priority: urgent, high, normal or low."
        ),
    ] = None,
    due: Due = None,
    defer: Defer = None,
    every: Annotated[str | None, option("SCHEDULE", "Set the schedule on which it recurs.")] = None,
    close_answered: Annotated[
        bool | None,
        typer.Option(
            "--close-answered/--review-answered",
            help="Choose whether it closes by itself when nothing needs changing.",
            show_default=False,
        ),
    ] = None,
    test: Annotated[
        str | None, option("PATH", "Amend this proposed or approved test, in an editor or with --file.")
    ] = None,
    as_json: Json = False,
    config: ConfigFile = None,
) -> None:
    """Change an item, or its proposal.

    With no flag, it opens $EDITOR. A flag replaces its field, and an empty value, as in --gate "", clears it.
    While the item has a proposal, changes to its text are made to that.
    """
    from dispatcher.intake.edit import Changes
    from dispatcher.operations import editing

    texts = {"title": title, "description": description}
    optional = {"project": project, "lane": lane, "gate": gate, "every": every}
    lists = {"labels": label, "criteria": criterion, "pins": pin}
    dates = {"due": due, "defer": defer}
    others = {"priority": priority, "closes_if_answered": close_answered}
    changes = Changes(
        {
            **{name: value.strip() for name, value in texts.items() if value is not None},
            **{name: value.strip() or None for name, value in optional.items() if value is not None},
            **{name: tuple(filter(None, values)) for name, values in lists.items() if values},
            **{name: optional_date(text, f"--{name}") for name, text in dates.items() if text is not None},
            **{name: value for name, value in others.items() if value is not None},
        },
        list(filter(None, after)) if after else None,
    )
    if test and changes != Changes():
        raise UsageError("--test amends one file. Change the item's fields in a command of their own")
    typed = EditorSession()
    editor = typed if file is None else lambda _text, _name: _read(file)
    edits = []
    with session_for(config) as session, typed.keeping_text():
        if file or changes == Changes():
            edits.append(editing.edit_text(session, item_id, editor, test))
        if changes != Changes():
            edits.append(editing.edit_fields(session, item_id, changes))
    if as_json:
        say_json(run_views.item_json(edits[-1].item))
    (tell if as_json else say)("\n".join(dict.fromkeys(each.message for each in edits)))


def _read(file: Path) -> str:
    from dispatcher.task_files import read_text

    return read_text(file)
