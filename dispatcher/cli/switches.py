"""The kill switch: `pause`, `resume` and `cancel`."""

import contextlib
import time
from typing import Annotated

import typer

from dispatcher.cli.options import ConfigFile, ItemId, Json, item_and_runs, utf8, worker_for
from dispatcher.cli.terminal import say, say_json
from dispatcher.domain.item import Status
from dispatcher.errors import UsageError
from dispatcher.trackers.contract import TrackerError
from dispatcher.worker.worker import Taken, Worker

_PATIENCE_SECONDS = 60


def pause(
    reason: Annotated[str, typer.Option(metavar="TEXT", help="For `status` to show.")] = "",
    as_json: Json = False,
    config: ConfigFile = None,
) -> None:
    """Stop every run, keeping its work, and start nothing until `resume`."""
    with worker_for(config) as worker:
        worker.ledger.halts.pause(utf8(reason))
        stopping = [record.plan.item_id for record in worker.ledger.runs.running()]
    if as_json:
        say_json({"paused": True, "stopping": stopping})
    else:
        runs = f" Stopping item {', '.join(stopping)}; the work is kept." if stopping else ""
        say(f"Paused.{runs} `dispatcher resume` goes on.")


def resume(as_json: Json = False, config: ConfigFile = None) -> None:
    """End a pause, and lift every hold."""
    with worker_for(config) as worker:
        ledger = worker.ledger
        was_paused, lifted = ledger.halts.paused(), [subject.name for subject in ledger.holds.current()]
        ledger.holds.lift_all()
        ledger.halts.resume()
    if as_json:
        say_json({"paused": False, "lifted": lifted})
    else:
        holds = f" Lifted the hold on {', '.join(lifted)}." if lifted else ""
        say(("Resumed." if was_paused else "It was not paused.") + holds)


def cancel(item_id: ItemId, as_json: Json = False, config: ConfigFile = None) -> None:
    """Stop an item's run, keeping its work, and take the item out of the queue: it becomes waiting."""
    with worker_for(config) as worker:
        if not worker.ledger.runs.live(item_id):  # a live run is stopped without a word to the tracker
            item = worker.tracker.get(item_id)
            if item.status is not Status.READY and not item.held_by(worker.ledger.worker):
                raise UsageError(f"item {item.id} is {item.status}: it is neither running nor in the queue")
            item_id = item.id
        worker.ledger.halts.cancel(item_id)
        _see_it_through(worker, item_id)
        found, history = item_and_runs(worker, item_id)
    status, branch = found and found.status, history[-1].branch if history else None
    if as_json:
        say_json({"id": item_id, "status": status, "branch": branch})
    elif status in (None, Status.READY, Status.ACTIVE):
        say(f"Item {item_id} is cancelled, and will be waiting once its work is delivered.")
    else:
        work = f" Its work is on {branch}." if branch else ""
        say(f"Item {item_id} is now {status}.{work} `dispatcher move {item_id} ready` queues it again.")


def _see_it_through(worker: Worker, item_id: str) -> None:
    """If this gives up, the next poll of `work` does the same."""
    from dispatcher.worker.recover import settle

    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(Taken), worker.owning(item_id):
            with contextlib.suppress(TrackerError):
                settle(worker, item_id, lambda: time.monotonic() >= deadline)
            return
