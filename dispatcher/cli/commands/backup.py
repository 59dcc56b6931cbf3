"""`backup`."""

from pathlib import Path
from typing import Annotated

import typer

from dispatcher.cli.options import ConfigFile, Json, session_for
from dispatcher.cli.terminal import say, say_json
from dispatcher.operations.upkeep import back_up
from dispatcher.system.signals import Signals


def backup(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="The archive to write. One that exists is replaced.")
    ],
    as_json: Json = False,
    config: ConfigFile = None,
) -> None:
    """Write a consistent copy of the state, while the worker runs.

    It is a tar.gz archive of the ledger, the built-in task list, the logs and the mirrors. To restore it,
    unpack it in the state directory, and run `doctor --accept-lost-runs`.
    """
    file = file.resolve()
    with session_for(config, Signals().stop) as session:
        back_up(session, file)
    size = file.stat().st_size
    if as_json:
        say_json({"file": str(file), "bytes": size})
    else:
        say(f"The state is backed up in {file} ({size:,} bytes).")
