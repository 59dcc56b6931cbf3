"""`find-setup`."""

import os
import signal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dispatcher.cli.options import ConfigFile, Json, Note, option, session_for
from dispatcher.cli.terminal import say, say_json
from dispatcher.domain.text import join_names
from dispatcher.system.signals import Signals

if TYPE_CHECKING:
    from dispatcher.operations.finding_setup import FoundSetup


def find_setup(
    project: Annotated[str | None, option("NAME", "Find them for this project.", "--project")] = None,
    lane: Annotated[str | None, option("NAME", "Run on this lane, and not on clarify_lane.")] = None,
    note: Note = None,
    as_json: Json = False,
    config: ConfigFile = None,
) -> None:
    """Have an engine work out a project's setup and gate, for you to approve.

    They are proven on a clean checkout first. At a terminal, you are asked whether to write them into the
    config. Exits 0 with a proposal, 10 with a question, 20 if it failed and 1 for infra.
    """
    from dispatcher.cli.commands.clarify import approve
    from dispatcher.operations.finding_setup import allow_hosts

    found = _run_and_show(project, lane, note, config, as_json=as_json)
    record, hosts = found.outcome.record, found.wanted_hosts
    assert record.ending
    if not as_json and os.isatty(0) and os.isatty(1):
        if found.outcome.proposal:
            if _confirm("Write these settings into the config?"):
                approve([record.plan.item_id], config=config)
        elif hosts and _confirm(
            f"Let this project's commands reach {join_names(hosts, len(hosts))}, and go on?"
        ):
            with session_for(config) as session:
                allow_hosts(session, record.plan.project, hosts)
            find_setup(record.plan.project, lane, config=config)
    raise typer.Exit(record.ending.disposition.exit_code)


def _run_and_show(
    project: str | None, lane: str | None, note: str | None, config: Path | None, *, as_json: bool
) -> "FoundSetup":
    from dispatcher.cli.live import watching
    from dispatcher.operations import finding_setup
    from dispatcher.operations.reviewing import mark_shown
    from dispatcher.views.proposals import clarify_json

    with session_for(config, Signals().stop) as session:
        with watching() as on_status:
            found = finding_setup.find_setup(session, project, on_status, lane=lane, note=note)
        record = found.outcome.record
        if as_json:
            say_json({**clarify_json(record, found.outcome.proposal), "wanted_hosts": found.wanted_hosts})
        else:
            say(f"\nItem {record.plan.item_id}: {found.outcome.comment}")
        if proof := record.proposal_receipt:
            mark_shown(session, record.plan.item_id, proof.commit)
    return found


def _confirm(question: str) -> bool:
    """Ask, with no as the default. The run is over, so a signal has nothing to wait for."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)
    return typer.confirm(f"\n{question}", default=False)
