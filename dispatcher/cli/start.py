"""`init` and `demo`."""

import os
import shlex
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from dispatcher.cli import views
from dispatcher.cli.options import ConfigFile, Json, worker_for
from dispatcher.cli.terminal import say, say_json, table, tell
from dispatcher.config.file import FILE_NAME
from dispatcher.domain.outcome import Disposition
from dispatcher.errors import DispatcherError, UsageError
from dispatcher.worker.signals import Signals


def init(
    gate: Annotated[str | None, typer.Option(metavar="COMMAND", help="Instead of the proposed gate.")] = None,
    model: Annotated[str | None, typer.Option(metavar="NAME", help="Instead of the proposed model.")] = None,
    base_url: Annotated[
        str | None, typer.Option(metavar="URL", help="An OpenAI-compatible endpoint.")
    ] = None,
    config: ConfigFile = None,
) -> None:
    """Write a commented config for the repository that you are in."""
    from dispatcher.cli.proposal import propose

    proposal = propose(Path.cwd(), gate, model, base_url)
    path = (config or Path(os.environ.get("DISPATCHER_CONFIG") or proposal.root / FILE_NAME)).absolute()
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(proposal.toml(path.parent))
    except FileExistsError:
        raise UsageError(f"{path} already exists. Edit it, or remove it and run init again") from None
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
    lane = proposal.lane
    facts = {
        "base": proposal.base,
        "setup": proposal.setup,
        "gate": proposal.gate or "none found: set `gate` before anything will run",
        "lane": f"{lane.model} at {lane.base_url}" + (f", key in ${lane.key}" if lane.key else ""),
    }
    say(f"Wrote {path}\n\n{table([(f'{name}:', fact) for name, fact in facts.items() if fact])}\n")
    say('Check those, then:\n\n    dispatcher add "Fix the bug in ..."\n    dispatcher run 1')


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
