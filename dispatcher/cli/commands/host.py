"""`host`: serve as one machine of a fleet."""

import contextlib
from pathlib import Path
from typing import Annotated

import typer

from dispatcher.cli.options import ConfigFile, flag, option, session_for
from dispatcher.errors import UsageError
from dispatcher.system.signals import Signals
from engines.contract import Interrupted


def host(
    lane: Annotated[
        list[str] | None, option("NAME", "Run the attempts of this lane. Can be repeated.")
    ] = None,
    verify: Annotated[bool, flag("--verify", "Run the gate for claims and cross-checks.")] = False,
    state_dir: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Keep this host's files here, and not under state_dir/hosts."),
    ] = None,
    concurrency: Annotated[
        int, typer.Option(min=1, metavar="N", help="Run this many at once on each lane, and for verifying.")
    ] = 1,
    config: ConfigFile = None,
) -> None:
    """Run attempts and gates for a fleet's coordinator.

    With neither --lane nor --verify, it serves every lane and verifies too.
    """
    with session_for(config) as session:
        settings = session.config
    stop = Signals().stop
    if not settings.fleet:
        raise UsageError(f'{settings.path} has no [fleet] table. Add one, with address = "HOST:7233"')
    from dispatcher.fleet.runner import serve

    named = map(settings.lane_named, lane or ()) if lane or verify else settings.lanes
    lanes = dict.fromkeys(member for name in named for member in settings.members(name))
    with contextlib.suppress(Interrupted):
        serve(
            settings,
            list(lanes),
            verifies=verify or not lane,
            slots=concurrency,
            folder=state_dir,
            stop=stop,
        )
