"""`demo`: run the worker on a sample project, with a scripted model."""

import shlex
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from dispatcher.cli.options import Json, session_for
from dispatcher.cli.terminal import say, say_json, tell
from dispatcher.domain.outcome import Disposition
from dispatcher.domain.run import RunKind
from dispatcher.errors import DispatcherError
from dispatcher.system.signals import Signals
from dispatcher.views import runs as run_views
from dispatcher.views.table import table


def demo(
    folder: Annotated[
        Path | None,
        typer.Argument(
            metavar="FOLDER", help="A new or empty folder for the sample. By default it is a temporary one."
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Try it on a sample project, with a scripted model.

    The worker, git and the tests are real. It needs no key and no network.
    """
    from dispatcher.cli.live import watching
    from dispatcher.demo import set_up_demo
    from dispatcher.operations import deciding, filing, running, working

    folder = (folder or Path(tempfile.mkdtemp(prefix="dispatcher-demo-"))).resolve()
    signals = Signals()
    with set_up_demo(folder) as setup, session_for(setup.config, signals.stop) as session:
        tell(f"The model is scripted, and served at {setup.url}. The worker, git and the tests are real.\n")
        scenarios_by_item = {}
        with watching() as on_status:
            for scenario in setup.scenarios:
                if not scenario.is_captured:
                    scenarios_by_item[filing.add(session, scenario.task, ()).id] = scenario
                    continue
                item_id = filing.capture(session, scenario.task)
                scenarios_by_item[item_id] = scenario
                tell(f'Item {item_id} is one captured line: "{scenario.task.title}"')
                if running.run(session, item_id, on_status, kind=RunKind.CLARIFY).record.is_done:
                    deciding.approve(session, item_id)
                    tell("The demo has approved its proposal, whose test fails. Now for the night's work.\n")
            records = working.work(session, signals, on_status, drain=True).records
    if signals.received:
        raise typer.Exit(Disposition.CANCELED.exit_code)

    records.sort(key=lambda record: record.plan.item_id)
    if as_json:
        say_json([run_views.record_json(record) for record in records])
    rows = [
        (
            r.plan.item_id,
            scenarios_by_item[r.plan.item_id].story,
            r.result,
            r.evidence or "-",
            r.branch or "-",
        )
        for r in records
    ]
    show = tell if as_json else say
    show(
        f"\n{table([('ITEM', 'THE SCRIPTED AGENT', 'RESULT', 'EVIDENCE', 'BRANCH'), *rows])}\n\n"
        + _LOOK_AROUND.format(folder=shlex.quote(str(folder)), command=_command_name())
    )
    if [record.result for record in records] != [scenario.expect for scenario in setup.scenarios]:
        raise DispatcherError("the demo did not end as its script expects. The logs above say why")


_LOOK_AROUND = """\
The sample is still there. To look around:

    cd {folder}
    {command} show 1              # the captured line, its proposal and how its test failed
    {command} logs 2              # a false claim, its refusal and the repair
    {command} review              # the morning's inbox
    {command} accept --verified   # merges, verifies the merged tree, and moves main
    {command} web                 # the same inbox, as a page"""


def _command_name() -> str:
    """Return how the user can call this program. Under `make demo` it is not on their PATH."""
    program = Path(sys.executable).with_name("dispatcher")
    return "dispatcher" if shutil.which("dispatcher") or not program.exists() else shlex.quote(str(program))
