"""`run` and `work`."""

import signal
from typing import Annotated

import typer

from dispatcher.cli.options import ConfigFile, ItemId, Json, Note, flag, option, session_for
from dispatcher.cli.terminal import say, say_json, tell
from dispatcher.dates import date_text
from dispatcher.domain.outcome import Disposition
from dispatcher.domain.text import counted
from dispatcher.system.signals import Signals
from dispatcher.views import runs as run_views


def run(
    item_id: ItemId,
    lane: Annotated[str | None, option("NAME", "Run on this lane, and not on the item's own.")] = None,
    note: Note = None,
    fresh: Annotated[bool, flag("--fresh", "Start from the base, not from earlier work.")] = False,
    as_json: Json = False,
    config: ConfigFile = None,
) -> None:
    """Run one item now.

    Exits 0 for done, 10 for blocked, 20 for failed, 1 for infra and 130 for canceled.
    """
    from dispatcher.cli.live import watching
    from dispatcher.operations import running

    with session_for(config, Signals().stop) as session, watching() as on_status:
        outcome = running.run(session, item_id, on_status, lane=lane, note=note, fresh=fresh)
    record = outcome.record
    if as_json:
        say_json(run_views.record_json(record))
    else:
        say(f"\n{outcome.comment}")
    assert record.ending
    disposition = record.ending.disposition
    # A script that sees exit code 0 will use the branch, so an undelivered one must not exit 0.
    undelivered = disposition is Disposition.DONE and record.branch is None
    raise typer.Exit((Disposition.INFRA if undelivered else disposition).exit_code)


def work(
    drain: Annotated[bool, flag("--drain", "Exit once nothing is running or can start now.")] = False,
    as_json: Annotated[bool, flag("--json", "With --drain, print the run records as JSON.")] = False,
    config: ConfigFile = None,
) -> None:
    """Poll the tracker and run its ready items.

    With the setting `clarify`, it also clarifies the items in the inbox.
    SIGHUP reloads the config.
    """
    from dispatcher.cli.live import watching
    from dispatcher.operations import working

    signals = Signals(reloads=True)
    with session_for(config) as session, watching() as on_status:
        drained = working.work(session, signals, on_status, drain=drain)
        deferred = working.deferred(session) if drain and not (drained.records or drained.errors) else []
    if as_json:
        say_json([run_views.record_json(record) for record in drained.records])
    elif drain and drained.records:
        only_outages = all(record.result == Disposition.INFRA for record in drained.records)
        next_command = "doctor" if only_outages else "review"
        say(f"\n{run_views.results_table(drained.records)}\n\nNext: dispatcher {next_command}")
    elif drain:
        say("Nothing was run.")
    if deferred and (day := deferred[0].defer):
        count = counted(len(deferred), "deferred item")
        (tell if as_json else say)(f"It left {count}. Item {deferred[0].id} returns on {date_text(day)}.")
    if signals.received == signal.SIGINT:
        raise typer.Exit(Disposition.CANCELED.exit_code)
    if drain and drained.errors:
        raise typer.Exit(max(error.exit_code for error in drained.errors))
