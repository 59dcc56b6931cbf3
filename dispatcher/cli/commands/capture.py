"""`capture` and `edit`."""

import os
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from dispatcher.cli.editor import EditorSession
from dispatcher.cli.options import ConfigFile, Defer, Due, ItemId, Json, argument, option, session_for
from dispatcher.cli.terminal import say, say_json, tell
from dispatcher.dates import optional_date
from dispatcher.domain.item import Priority, Status
from dispatcher.domain.text import counted, one_line
from dispatcher.errors import UsageError
from dispatcher.views import runs as run_views

if TYPE_CHECKING:
    from dispatcher.operations.capturing import Captured

# A word like this is meant as a file even if there is none, and would make a useless item.
_LIST_FILE = re.compile(r"[^\s:]+\.(txt|md|org|taskpaper|xit|ics|csv|tsv|json)|/dev/(stdin|fd/\d+)")


class CaptureCommand(TyperCommand):
    """Takes a pasted list that starts with "- " for text, and not for flags."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        lists = [word for word in args if word[:1] == "-" and word.lstrip("-")[:1].isspace()]
        if lists and "--" not in args:
            args = [*(word for word in args if word not in lists), "--", *lists]
        return super().parse_args(ctx, args)


def capture(
    text: Annotated[
        str, argument("TEXT", "One thought on each line, the name of a file with a list, or - for stdin.")
    ],
    project: Annotated[
        str | None, option("NAME", "Their project. By default it is the one whose checkout you are in.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show what would be made and skipped, and make nothing.")
    ] = False,
    again: Annotated[bool, typer.Option("--again", help="Also capture what an item has already.")] = False,
    as_json: Json = False,
    config: ConfigFile = None,
) -> None:
    """Put an item in the inbox for each line, or for each open task of a list.

    A line may have @context, +project, due:DATE, defer:DATE and a leading "someday:". A list may be Markdown,
    todo.txt, org, TaskPaper, CSV and more. What is done, or was captured before, is skipped.
    """
    from dispatcher.operations import capturing

    data, file_name = _list_from(text)
    with session_for(config) as session:
        try:
            captured = capturing.capture(
                session, data, project, file_name=file_name, dry_run=dry_run, again=again
            )
        except capturing.PartlyCaptured as error:
            _print(error.captured, as_json, dry_run)
            raise
    _print(captured, as_json, dry_run)
    if captured.needs_project:
        tell(
            "There are several projects, so give each item one first: `dispatcher edit ITEM --project NAME`."
        )
    if any(line.item_id for line in captured.skipped):
        tell("To capture what an item has already, add --again.")
    if not as_json:
        say(_summary(captured, dry_run))


def _list_from(text: str) -> tuple[bytes, str]:
    """Return the list that the argument is or names, and the name of its file if it has one."""
    from dispatcher.intake.capture import LARGEST_BYTES

    if text == "-":
        return sys.stdin.buffer.read(LARGEST_BYTES + 1), ""
    # Path.is_file would raise for a very long word.
    if not (os.path.isfile(text) or _LIST_FILE.fullmatch(text)):  # noqa: PTH113
        return os.fsencode(text), ""
    try:
        with Path(text).open("rb") as file:
            return file.read(LARGEST_BYTES + 1), text
    except OSError as error:
        raise UsageError(f"cannot read {one_line(text)}: {error.strerror}") from None


def _print(captured: "Captured", as_json: bool, dry_run: bool) -> None:
    from dispatcher.views import captures

    for line in captured.skipped:
        (say if dry_run and not as_json else tell)(captures.skipped_text(line))
    if as_json and dry_run:
        say_json([captures.preview_json(line) for line in captured.lines if line.key])
    elif as_json:
        say_json([captures.line_json(line) for line in captured.lines if line.item_id])
    elif captured.new:
        say(captures.lines_text(captured.new))


def _summary(captured: "Captured", dry_run: bool) -> str:
    if dry_run:
        return f"\nThis would capture {counted(len(captured.new), 'item')}. Nothing was changed."
    inbox = [
        str(line.item_id) for line in captured.new if line.status is Status.INBOX and not line.task.defer
    ]
    if not inbox:
        return "\nCaptured for later." if captured.new else "Nothing is new."
    ids = " ".join(inbox) if len(inbox) <= 5 else "ITEM"
    return f"\nCaptured in the inbox. `dispatcher clarify {ids}` asks for a proposal."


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
