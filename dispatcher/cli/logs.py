"""`logs`."""

import textwrap
import time
from dataclasses import asdict
from typing import Annotated

import typer

from dispatcher.cli.options import ConfigFile, ItemId, Json, item_and_runs, worker_for
from dispatcher.cli.terminal import say, say_json, tell
from dispatcher.domain.item import Status
from dispatcher.domain.record import Record
from dispatcher.errors import UsageError
from dispatcher.worker.transcript import Event, Transcript
from dispatcher.worker.worker import Worker

_FOLLOW_SECONDS = 0.2
_MARGIN = " " * 21


def logs(
    item_id: ItemId,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep printing until the run ends.")] = False,
    run_id: Annotated[
        str | None, typer.Option("--run", metavar="ID", help="Default: the latest run.")
    ] = None,
    gates: Annotated[bool, typer.Option("--gates", help="Print the setup and gate logs instead.")] = False,
    as_json: Json = False,
    config: ConfigFile = None,
) -> None:
    """Print the transcript of an item's run."""
    if follow + gates + as_json > 1:
        raise UsageError("give at most one of --follow, --gates and --json")
    with worker_for(config) as worker:
        if follow and not run_id:
            _wait_for_run(worker, item_id)
        run_id = _choose(worker, item_id, run_id).plan.run_id
        folder = worker.layout.logs(run_id)
        if not folder.exists() and worker.ledger.runs.record(run_id).ending:
            raise UsageError(f"the logs of run {run_id} have been pruned (keep_days)")
        transcript = Transcript(folder)
        if gates:
            for log in sorted(folder.glob("*.log")):
                say(f"==> {log}\n{log.read_text(encoding='utf-8', errors='replace')}")
        elif as_json:
            say_json([asdict(event) for event in transcript.unread()])
        else:
            while True:
                more_to_come = follow and _is_running(worker, worker.ledger.runs.record(run_id))
                for event in transcript.unread():
                    say(_line(event))
                if not more_to_come:
                    break
                time.sleep(_FOLLOW_SECONDS)


def _wait_for_run(worker: Worker, item_id: str) -> None:
    item, asked_at = worker.tracker.get(item_id), time.monotonic()
    earlier = len(worker.ledger.runs.history(item.id))
    if item.status is Status.READY:
        tell(f"Waiting for item {item.id} to start.")
    while item.status is Status.READY or item.held_by(worker.ledger.worker):
        if worker.ledger.runs.live(item.id) or len(worker.ledger.runs.history(item.id)) > earlier:
            return
        if item.status is Status.ACTIVE and earlier and not worker.is_owned(item.id):
            return
        time.sleep(_FOLLOW_SECONDS)
        if time.monotonic() - asked_at >= worker.config.service.poll_seconds:  # it may have a rate limit
            item, asked_at = worker.tracker.get(item.id), time.monotonic()


def _choose(worker: Worker, item_id: str, run_id: str | None) -> Record:
    _, history = item_and_runs(worker, item_id)
    if matching := [record for record in history if run_id in (None, record.plan.run_id)]:
        return matching[-1]
    if run_id:
        raise UsageError(f"item {item_id} has no run {run_id}. `dispatcher show {item_id}` lists its runs")
    raise UsageError(f"item {item_id} has not been run yet. `dispatcher run {item_id}` runs it")


def _is_running(worker: Worker, record: Record) -> bool:
    return record.ending is None and worker.is_owned(record.plan.item_id)


def _line(event: Event) -> str:
    clock = time.strftime("%H:%M:%S", time.localtime(event.time))
    return f"{clock} {event.kind:<11} {textwrap.indent(event.text.rstrip(), _MARGIN).removeprefix(_MARGIN)}"
