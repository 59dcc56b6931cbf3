"""`init`: write a first config for a repository."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dispatcher.cli.options import ConfigFile, option
from dispatcher.cli.terminal import say
from dispatcher.config.search import FILE_NAME
from dispatcher.domain.text import one_line
from dispatcher.errors import UsageError
from dispatcher.views.table import table

if TYPE_CHECKING:
    from dispatcher.scaffold.detect import DetectedConfig
    from dispatcher.scaffold.lanes import ProposedLane

_MODELS_SHOWN = 8
_NEXT_STEPS = """\
Check those, then:

    dispatcher doctor
    dispatcher capture "Fix the bug in ..."
    dispatcher clarify 1
    dispatcher approve 1
    dispatcher run 1"""


def init(
    gate: Annotated[str | None, option("COMMAND", "Use this gate, and not the one that is detected.")] = None,
    model: Annotated[
        str | None, option("NAME", "Use this model. By default one is taken from the endpoint's list.")
    ] = None,
    base_url: Annotated[
        str | None, option("URL", "Use the OpenAI-compatible endpoint at this address.")
    ] = None,
    repo: Annotated[
        str | None,
        option(
            "WHERE",
            "Say where runs start from and results go: . for this checkout, a remote's name, or a URL. "
            "Without it you are asked at a terminal, and elsewhere this checkout is used.",
        ),
    ] = None,
    config: ConfigFile = None,
) -> None:
    """Write a commented config for the repository that you are in."""
    from dispatcher.scaffold.detect import detect_config
    from dispatcher.workspace.bubblewrap import NoSandbox, working_bwrap

    detected = detect_config(Path.cwd(), gate, model, base_url)
    path = (config or Path(os.environ.get("DISPATCHER_CONFIG") or detected.root / FILE_NAME)).absolute()
    if repo is None and not path.exists():
        repo = _ask_for_repo(detected)
    detected = detected.with_repo(repo or ".")
    if not (model or path.exists()):
        detected = replace(detected, lane=_ask_for_model(detected.lane))
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(detected.toml(path.parent))
    except FileExistsError:
        raise UsageError(f"{path} already exists. Edit it, or remove it and run init again") from None
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
    lane = detected.lane
    facts = {
        "repo": detected.remote.url if detected.remote else "this checkout",
        "base": detected.base,
        "setup": detected.setup,
        "gate": detected.gate or "none found: set `gate` before anything will run",
        "lane": _describe(lane),
    }
    say(f"Wrote {path}\n\n{table([(f'{name}:', fact) for name, fact in facts.items() if fact])}\n")
    if note := _note_on_repo(detected):
        say(f"{note}\n")
    for note in _notes_on_lanes(detected):
        say(f"{note}\n")
    try:
        working_bwrap()
    except NoSandbox as error:
        say(f"Agents run in a sandbox, so nothing will run yet: {error}.\n")
    say(_NEXT_STEPS)


def _describe(lane: "ProposedLane") -> str:
    if lane.engine != "native":
        return f"{lane.engine}, which is installed, with its own login"
    key = f", key in ${lane.key}" if lane.key else ""
    return f"{one_line(lane.model) or 'no model yet'} at {lane.base_url}{key}"


def _notes_on_lanes(detected: "DetectedConfig") -> Iterator[str]:
    lane = detected.lane
    if lane.trouble and not lane.model:
        yield f"No model could be proposed, so set `model` first: {one_line(lane.trouble, 400)}"
    if others := [name for name in lane.listed if name != lane.model][:_MODELS_SHOWN]:
        yield f"The model is from the endpoint's list, which also has {one_line(', '.join(others), 600)}."
    for other in detected.other_lanes:
        yield f"{other.engine} is installed, and needs no key. Its lane is commented out in the config."


def _ask_for_model(lane: "ProposedLane") -> "ProposedLane":
    """Ask which model to use, and return the lane with it. Without a terminal, nothing is asked."""
    if len(lane.listed) < 2 or not (os.isatty(0) and os.isatty(1)):
        return lane
    say(f"{lane.base_url} offers {one_line(', '.join(lane.listed[:_MODELS_SHOWN]), 600)}.")
    name = typer.prompt("Which model?", default=one_line(lane.model))
    return replace(lane, model=name.strip(), listed=())


def _ask_for_repo(detected: "DetectedConfig") -> str | None:
    """Ask whether to work on the remote, and return its name if so. Without a terminal, nothing is asked."""
    origin = detected.origin
    if not (origin and os.isatty(0) and os.isatty(1)):
        return None
    say(
        f"This checkout has the remote {origin.name}, at {origin.url}\n"
        f"  yes: runs start from the base on {origin.name}, and their branches are pushed there.\n"
        "  no:  runs start from your local base, and their branches stay on this machine."
    )
    return origin.name if typer.confirm(f"Work on {origin.name}?", default=False) else None


def _note_on_repo(detected: "DetectedConfig") -> str | None:
    remote, origin = detected.remote, detected.origin
    if remote:
        note = f"Runs start from {detected.base} at {remote.url}, and their branches are pushed there."
        if remote.had_login:
            note += "\nThe login in that URL was left out. Give it to a git credential helper, or use ssh."
        return note
    if origin is None:
        return None
    return (
        f"Runs start from your local {detected.base}, even when it is behind {origin.name}, "
        "and results stay on this machine.\n"
        f"To work on {origin.url} instead, use the `repo` line that is commented out in the config.\n"
        f"`dispatcher init --repo {origin.name}` chooses that from the start."
    )
