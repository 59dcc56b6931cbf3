"""`logs`: print or follow the transcript of a run."""

import textwrap
import time
from dataclasses import asdict
from typing import Annotated

from dispatcher.cli.options import ConfigFile, ItemId, Json, flag, option, session_for
from dispatcher.cli.terminal import say, say_json
from dispatcher.errors import UsageError
from dispatcher.messages.transcript import Event, Transcript
from dispatcher.operations import items

_MARGIN = " " * 21


def logs(
    item_id: ItemId,
    follow: Annotated[bool, flag("--follow", "Keep printing until the run ends.", "-f")] = False,
    run_id: Annotated[
        str | None, option("ID", "Show this run or candidate, and not the latest run.", "--run")
    ] = None,
    gates: Annotated[bool, flag("--gates", "Print the setup and gate logs instead.")] = False,
    as_json: Json = False,
    config: ConfigFile = None,
) -> None:
    """Print the transcript of an item's run."""
    if follow + gates + as_json > 1:
        raise UsageError("give at most one of --follow, --gates and --json")
    with session_for(config) as session:
        if follow and not run_id:
            items.wait_for_run(session, item_id)
        run_id, folder = items.logs(session, item_id, run_id)
        transcript = Transcript(folder)
        if gates:
            for log in sorted(folder.glob("*.log")):
                say(f"==> {log}\n{log.read_text(encoding='utf-8', errors='replace')}")
        elif as_json:
            say_json([asdict(event) for event in transcript.read_new()])
        else:
            for event in items.follow(session, run_id) if follow else transcript.read_new():
                say(_line(event))


def _line(event: Event) -> str:
    clock = time.strftime("%H:%M:%S", time.localtime(event.time))
    return f"{clock} {event.kind:<11} {textwrap.indent(event.text.rstrip(), _MARGIN).removeprefix(_MARGIN)}"
