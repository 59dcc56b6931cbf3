"""`logs`: print or follow the transcript of a run."""

import textwrap
import time
from dataclasses import asdict
from typing import Annotated

import typer

from dispatcher.cli.options import ConfigFile, ItemId, Json, context_for
from dispatcher.cli.terminal import say, say_json, tell
from dispatcher.context import Context
from dispatcher.domain.item import Status
from dispatcher.domain.record import RunRecord
from dispatcher.errors import UsageError
from dispatcher.messages.transcript import Event, Transcript
from dispatcher.operations.items import choose_run

_FOLLOW_SECONDS = 0.2
_MARGIN = " " * 21


def logs(
    item_id: ItemId,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep printing until the run ends.")] = False,
    run_id: Annotated[
        str | None, typer.Option("--run", metavar="ID", help="Show this run, and not the latest.")
    ] = None,
    gates: Annotated[bool, typer.Option("--gates", help="Print the setup and gate logs instead.")] = False,
    as_json: Json = False,
    config: ConfigFile = None,
) -> None:
    """Print the transcript of an item's run."""
    if follow + gates + as_json > 1:
        raise UsageError("give at most one of --follow, --gates and --json")
    with context_for(config) as context:
        if follow and not run_id:
            _wait_for_run(context, item_id)
        run_id = choose_run(context, item_id, run_id).plan.run_id
        folder = context.state_dir.logs(run_id)
        if not folder.exists() and context.ledger.runs.record(run_id).ending:
            raise UsageError(f"the logs of run {run_id} have been pruned (keep_days)")
        transcript = Transcript(folder)
        if gates:
            for log in sorted(folder.glob("*.log")):
                say(f"==> {log}\n{log.read_text(encoding='utf-8', errors='replace')}")
        elif as_json:
            say_json([asdict(event) for event in transcript.read_new()])
        else:
            while True:
                more_to_come = follow and _is_running(context, context.ledger.runs.record(run_id))
                for event in transcript.read_new():
                    say(_line(event))
                if not more_to_come:
                    break
                time.sleep(_FOLLOW_SECONDS)


def _wait_for_run(context: Context, item_id: str) -> None:
    """Wait until a run of the item starts, or until none is to be expected."""
    item = context.tracker.get(item_id)
    asked_at = time.monotonic()
    earlier_runs = len(context.ledger.runs.history(item.id))
    if item.status is Status.READY:
        tell(f"Waiting for item {item.id} to start.")
    while item.status is Status.READY or item.held_by(context.ledger.worker):
        if context.ledger.runs.live(item.id) or len(context.ledger.runs.history(item.id)) > earlier_runs:
            return
        if item.status is Status.ACTIVE and earlier_runs and not context.is_locked(item.id):
            return
        time.sleep(_FOLLOW_SECONDS)
        # Ask the tracker only once a poll, because it may have a rate limit.
        if time.monotonic() - asked_at >= context.config.service.poll_seconds:
            item = context.tracker.get(item.id)
            asked_at = time.monotonic()


def _is_running(context: Context, record: RunRecord) -> bool:
    return record.ending is None and context.is_locked(record.plan.item_id)


def _line(event: Event) -> str:
    clock = time.strftime("%H:%M:%S", time.localtime(event.time))
    return f"{clock} {event.kind:<11} {textwrap.indent(event.text.rstrip(), _MARGIN).removeprefix(_MARGIN)}"
