"""`host`."""

import contextlib
from pathlib import Path
from typing import Annotated

import typer

from dispatcher.cli.options import ConfigFile, settings_for
from dispatcher.errors import UsageError
from dispatcher.worker.signals import Signals
from engines.contract import Interrupted


def host(
    lane: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Make attempts on it. Can be repeated.")
    ] = None,
    verify: Annotated[bool, typer.Option("--verify", help="Verify claims.")] = False,
    state_dir: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Default: a folder of its own under state_dir/hosts.")
    ] = None,
    concurrency: Annotated[int, typer.Option(min=1, metavar="N", help="At a time, for each of those.")] = 1,
    config: ConfigFile = None,
) -> None:
    """Work for the coordinator of a fleet. With neither --lane nor --verify, on every lane, and verifying."""
    settings, stop = settings_for(config), Signals().stop
    if not settings.fleet:
        raise UsageError(f'{settings.path} has no [fleet] table. Add one, with address = "HOST:7233"')
    from dispatcher.worker.fleet.host import serve

    lanes = dict.fromkeys(map(settings.lane_named, lane or ())) if lane or verify else settings.lanes
    with contextlib.suppress(Interrupted):
        serve(
            settings,
            list(lanes),
            verifies=verify or not lane,
            slots=concurrency,
            state_dir=state_dir,
            stop=stop,
        )
