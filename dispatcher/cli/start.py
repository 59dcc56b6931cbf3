"""`init` and `demo`."""

import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dispatcher.cli import views
from dispatcher.cli.options import ConfigFile, Json, worker_for
from dispatcher.cli.terminal import say, say_json, table, tell
from dispatcher.config.search import FILE_NAME
from dispatcher.domain.outcome import Disposition
from dispatcher.domain.text import one_line
from dispatcher.errors import DispatcherError, UsageError
from dispatcher.worker.signals import Signals

if TYPE_CHECKING:
    from dispatcher.cli.lane_proposal import ProposedLane
    from dispatcher.cli.proposal import Proposal

_MODELS_SHOWN = 8
_NEXT_STEPS = """\
Check those, then:

    dispatcher doctor
    dispatcher add "Fix the bug in ..."
    dispatcher run 1"""


def init(
    gate: Annotated[str | None, typer.Option(metavar="COMMAND", help="Instead of the proposed gate.")] = None,
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="The model. Default: one from the endpoint's list.")
    ] = None,
    base_url: Annotated[
        str | None, typer.Option(metavar="URL", help="An OpenAI-compatible endpoint.")
    ] = None,
    repo: Annotated[
        str | None,
        typer.Option(
            metavar="WHERE",
            help="Where runs start from and results go: . for this checkout, a remote's name, or a git URL. "
            "Default: ask at a terminal, else this checkout.",
        ),
    ] = None,
    config: ConfigFile = None,
) -> None:
    """Write a commented config for the repository that you are in."""
    from dispatcher.cli.proposal import propose

    proposal = propose(Path.cwd(), gate, model, base_url)
    path = (config or Path(os.environ.get("DISPATCHER_CONFIG") or proposal.root / FILE_NAME)).absolute()
    if repo is None and not path.exists():
        repo = _ask_for_repo(proposal)
    proposal = proposal.with_repo(repo or ".")
    if not (model or path.exists()):
        proposal = replace(proposal, lane=_ask_for_model(proposal.lane))
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(proposal.toml(path.parent))
    except FileExistsError:
        raise UsageError(f"{path} already exists. Edit it, or remove it and run init again") from None
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
    lane = proposal.lane
    facts = {
        "repo": proposal.remote.url if proposal.remote else "this checkout",
        "base": proposal.base,
        "setup": proposal.setup,
        "gate": proposal.gate or "none found: set `gate` before anything will run",
        "lane": _describe(lane),
    }
    say(f"Wrote {path}\n\n{table([(f'{name}:', fact) for name, fact in facts.items() if fact])}\n")
    if note := _note_on_repo(proposal):
        say(f"{note}\n")
    for note in _notes_on_lanes(proposal):
        say(f"{note}\n")
    say(_NEXT_STEPS)


def _describe(lane: "ProposedLane") -> str:
    if lane.engine != "native":
        return f"{lane.engine}, which is installed, with its own login"
    key = f", key in ${lane.key}" if lane.key else ""
    return f"{one_line(lane.model) or 'no model yet'} at {lane.base_url}{key}"


def _notes_on_lanes(proposal: "Proposal") -> Iterator[str]:
    lane = proposal.lane
    if lane.trouble and not lane.model:
        yield f"No model could be proposed, so set `model` first: {one_line(lane.trouble, 400)}"
    if others := [name for name in lane.listed if name != lane.model][:_MODELS_SHOWN]:
        yield f"The model is from the endpoint's list, which also has {one_line(', '.join(others), 600)}."
    for other in proposal.other_lanes:
        yield f"{other.engine} is installed, and needs no key. Its lane is commented out in the config."


def _ask_for_model(lane: "ProposedLane") -> "ProposedLane":
    """Return the lane with the model that the person at the terminal names. Nobody else is asked."""
    if len(lane.listed) < 2 or not (os.isatty(0) and os.isatty(1)):
        return lane
    say(f"{lane.base_url} offers {one_line(', '.join(lane.listed[:_MODELS_SHOWN]), 600)}.")
    name = typer.prompt("Which model?", default=one_line(lane.model))
    return replace(lane, model=name.strip(), listed=())


def _ask_for_repo(proposal: "Proposal") -> str | None:
    """Return the remote's name if the person at the terminal chooses it. Nobody else is asked."""
    origin = proposal.origin
    if not (origin and os.isatty(0) and os.isatty(1)):
        return None
    say(
        f"This checkout has the remote {origin.name}, at {origin.url}\n"
        f"  yes: runs start from the base on {origin.name}, and their branches are pushed there.\n"
        "  no:  runs start from your local base, and their branches stay on this machine."
    )
    return origin.name if typer.confirm(f"Work on {origin.name}?", default=False) else None


def _note_on_repo(proposal: "Proposal") -> str | None:
    remote, origin = proposal.remote, proposal.origin
    if remote:
        note = f"Runs start from {proposal.base} at {remote.url}, and their branches are pushed there."
        if remote.had_login:
            note += "\nThe login in that URL was left out. Give it to a git credential helper, or use ssh."
        return note
    if origin is None:
        return None
    return (
        f"Runs start from your local {proposal.base}, even when it is behind {origin.name}, "
        "and results stay on this machine.\n"
        f"To work on {origin.url} instead, use the `repo` line that is commented out in the config.\n"
        f"`dispatcher init --repo {origin.name}` chooses that from the start."
    )


def demo(
    folder: Annotated[
        Path | None,
        typer.Argument(metavar="[FOLDER]", help="A new or empty folder. Default: a temporary one."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Run the real worker on a sample project with a scripted model. Needs no key or network."""
    from dispatcher.cli.live import watching
    from dispatcher.demo import staged
    from dispatcher.worker.service import Service

    folder = (folder or Path(tempfile.mkdtemp(prefix="dispatcher-demo-"))).resolve()
    signals = Signals()
    with staged(folder) as stage, worker_for(stage.config) as worker:
        tell(f"The model is scripted, and served at {stage.url}. The worker, git and the tests are real.\n")
        stories = {worker.tracker.add(scene.task, ()): scene for scene in stage.scenes}
        with watching() as onlooker:
            records = Service(worker, signals, onlooker, drain=True).serve().records
    if signals.received:
        raise typer.Exit(Disposition.CANCELED.exit_code)

    records.sort(key=lambda record: record.plan.item_id)
    if as_json:
        say_json([views.record_json(record) for record in records])
    rows = [
        (r.plan.item_id, stories[r.plan.item_id].story, views.result(r), r.branch or "-") for r in records
    ]
    (tell if as_json else say)(
        f"\n{table([('ITEM', 'THE SCRIPTED AGENT', 'RESULT', 'BRANCH'), *rows])}\n\n"
        + _LOOK_AROUND.format(folder=shlex.quote(str(folder)), command=_own_name())
    )
    if [views.result(record) for record in records] != [scene.expect for scene in stage.scenes]:
        raise DispatcherError("the demo did not end as its script expects. The logs above say why")


_LOOK_AROUND = """\
The sample is still there. To look around:

    cd {folder}
    {command} logs 2              # a false claim, its refusal and the repair
    {command} review              # the morning's inbox
    {command} accept --verified   # merges, verifies the merged tree, and moves main
    {command} web                 # the same inbox, as a page"""


def _own_name() -> str:
    """`make demo` runs it from a virtual environment that is not on the user's PATH."""
    program = Path(sys.executable).with_name("dispatcher")
    return "dispatcher" if shutil.which("dispatcher") or not program.exists() else shlex.quote(str(program))
