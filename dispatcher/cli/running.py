"""`run` and `work`."""

import signal
from typing import Annotated

import typer

from dispatcher.cli import views
from dispatcher.cli.options import ConfigFile, ItemId, Json, Note, utf8, worker_for
from dispatcher.cli.terminal import say, say_json
from dispatcher.domain.outcome import Disposition
from dispatcher.worker.signals import Signals


def run(
    item_id: ItemId,
    lane: Annotated[str | None, typer.Option(metavar="NAME", help="Instead of the item's lane.")] = None,
    note: Note = None,
    fresh: Annotated[
        bool, typer.Option("--fresh", help="Start from the base, not from earlier work.")
    ] = False,
    as_json: Json = False,
    config: ConfigFile = None,
) -> None:
    """Run one item now.

    Exits 0 for done, 10 for blocked, 20 for failed, 1 for infra and 130 for canceled.
    """
    from dispatcher.cli.live import watching
    from dispatcher.worker.deliver import comment_text
    from dispatcher.worker.dispatch import dispatch

    with worker_for(config) as worker:
        item, signals = worker.tracker.get(item_id), Signals()
        with watching() as onlooker:
            record = dispatch(
                worker, item, signals.stop, onlooker, lane=lane, note=note and utf8(note), fresh=fresh
            )
        if as_json:
            say_json(views.record_json(record))
        else:
            say(f"\n{comment_text(worker, record)}")
    assert record.ending
    disposition = record.ending.disposition
    # A script that reads 0 goes on to use the branch.
    undelivered = disposition is Disposition.DONE and record.branch is None
    raise typer.Exit((Disposition.INFRA if undelivered else disposition).exit_code)


def work(
    drain: Annotated[
        bool, typer.Option("--drain", help="Exit once nothing is running or can start now.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="With --drain, print the run records.")] = False,
    config: ConfigFile = None,
) -> None:
    """Poll the tracker and run its ready items. SIGHUP reloads the config."""
    from dispatcher.cli.live import watching
    from dispatcher.review.herald import Herald
    from dispatcher.worker.service import Service

    with worker_for(config) as worker:
        signals = Signals(reloads=True)
        with watching() as onlooker:
            shift = Service(worker, signals, onlooker, drain=drain, after_poll=Herald()).serve()
    if as_json:
        say_json([views.record_json(record) for record in shift.records])
    elif drain and shift.records:
        dispositions = {record.ending.disposition for record in shift.records if record.ending}
        next_command = "doctor" if dispositions == {Disposition.INFRA} else "review"
        say(f"\n{views.results_table(shift.records)}\n\nNext: dispatcher {next_command}")
    elif drain:
        say("Nothing was run.")
    if signals.received == signal.SIGINT:
        raise typer.Exit(Disposition.CANCELED.exit_code)
    if drain and shift.errors:
        raise typer.Exit(max(error.exit_code for error in shift.errors))
