"""`lessons` and its subcommands."""

import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from dispatcher.cli.options import ConfigFile, Json, argument, flag, option, session_for
from dispatcher.cli.terminal import say, say_json, tell
from dispatcher.domain.lesson import Lesson, no_room_for
from dispatcher.errors import UsageError
from dispatcher.operations.session import Session
from dispatcher.system.signals import Signals
from dispatcher.views import runs as run_views

if TYPE_CHECKING:
    from dispatcher.operations.lessons import CheckedLesson

app = typer.Typer(rich_markup_mode=None)

LessonId = Annotated[str, argument("LESSON", "The lesson's number.")]
Files = Annotated[
    list[str] | None,
    option("PATH", "Give it only to items about this file or folder. Can be repeated.", "--file"),
]


@app.callback(invoke_without_command=True)
def lessons(
    invocation: typer.Context,
    project: Annotated[str | None, option("NAME", "Show only this project's.")] = None,
    markdown: Annotated[
        bool, flag("--markdown", "Print those that still hold as a section for AGENTS.md.")
    ] = False,
    as_json: Json = False,
    config: ConfigFile = None,
) -> None:
    """List what briefs tell engines about each project."""
    from dispatcher.operations.lessons import list_lessons

    if invocation.invoked_subcommand:
        if config:
            os.environ["DISPATCHER_CONFIG"] = str(config)
        return
    if markdown and as_json:
        raise UsageError("give only one of --markdown and --json")
    with session_for(config, Signals().stop) as session:
        listed = list_lessons(session, project)
    if as_json:
        say_json(
            [
                {**_json(each.lesson), "state": each.state, "stale_because": each.stale_because}
                for each in listed
            ]
        )
    elif markdown:
        say(_section([each.lesson for each in listed if each.state in ("active", "no_room")]))
    else:
        say("\n".join(_lines(listed)) or 'There are no lessons. `dispatcher lessons add "TEXT"` adds one.')


@app.command()
def add(
    text: Annotated[str, argument("TEXT", "A sentence or two.")],
    file: Files = None,
    project: Annotated[
        str | None, option("NAME", "Its project. By default it is the one whose checkout you are in.")
    ] = None,
    as_json: Json = False,
    config: ConfigFile = None,
) -> None:
    """Add a lesson."""
    from dispatcher.operations import lessons

    with session_for(config, Signals().stop) as session:
        lesson = lessons.add(session, project, text, file or ())
        _print(session, lesson, f"is added to project {lesson.project}", as_json)


@app.command()
def edit(
    lesson_id: LessonId,
    text: Annotated[str | None, argument("TEXT", "Its new text.")] = None,
    file: Files = None,
    as_json: Json = False,
    config: ConfigFile = None,
) -> None:
    """Change a lesson, or confirm one that is stale.

    It is anchored to its files as they are now. --file "" makes it a general lesson.
    """
    from dispatcher.operations import lessons

    files = list(filter(None, file)) if file else None
    with session_for(config, Signals().stop) as session:
        lesson = lessons.edit(session, lesson_id, text, files)
        _print(session, lesson, "is saved", as_json)


@app.command()
def approve(lesson_id: LessonId, as_json: Json = False, config: ConfigFile = None) -> None:
    """Approve a lesson that an engine has suggested."""
    from dispatcher.operations import lessons

    with session_for(config, Signals().stop) as session:
        _print(session, lessons.approve(session, lesson_id), "is approved", as_json)


@app.command()
def remove(lesson_id: LessonId, as_json: Json = False, config: ConfigFile = None) -> None:
    """Remove a lesson, or turn down a suggestion."""
    from dispatcher.operations import lessons

    with session_for(config, Signals().stop) as session:
        _print(session, lessons.remove(session, lesson_id), "is removed", as_json)


def _print(session: Session, lesson: Lesson, what: str, as_json: bool) -> None:
    """Print a lesson that has changed, and name those of its project that now fit in no brief."""
    from dispatcher.operations.lessons import left_out_of_briefs

    if as_json:
        say_json(_json(lesson))
    else:
        say(f"Lesson {lesson.id} {what}: {lesson.text}")
    if left_out := left_out_of_briefs(session, lesson.project):
        tell(f"warning: {no_room_for(left_out)}")


def _json(lesson: Lesson) -> run_views.Json:
    fields = {name: getattr(lesson, name) for name in ("id", "project", "text", "files", "item_id")}
    return {**fields, "approved": lesson.is_approved, "at": run_views.timestamp(lesson.at)}


def _lines(listed: Sequence["CheckedLesson"]) -> Iterator[str]:
    for each in listed:
        lesson = each.lesson
        about = f", about {', '.join(lesson.files)}" if lesson.files else ""
        yield f"{lesson.id}  {each.state}, in {lesson.project}{about}\n    {lesson.text}"
        if each.state == "suggested":
            yield f"    Item {lesson.item_id} suggests it. `lessons approve {lesson.id}` makes it count."
        elif each.stale_because:
            yield f"    It is left out, as {each.stale_because}. `lessons edit {lesson.id}` confirms it."
        elif each.is_crowded_out:
            yield "    It is left out, as newer lessons fill the brief. Shorten or remove some."


def _section(active: Sequence[Lesson]) -> str:
    if len({lesson.project for lesson in active}) > 1:
        raise UsageError("several projects have lessons. Name one with --project")
    places = (", ".join(f"`{path}`" for path in lesson.files) for lesson in active)
    lines = (f"- {place}{place and ': '}{lesson.text}" for place, lesson in zip(places, active, strict=True))
    return "\n".join(["## Lessons\n", *lines])
