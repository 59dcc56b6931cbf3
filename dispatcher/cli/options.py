"""Arguments that several commands share."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Annotated

import typer

from dispatcher.config import find_config, load_config
from dispatcher.worker.worker import Worker, open_worker

ConfigFile = Annotated[
    Path | None,
    typer.Option(
        "--config",
        metavar="FILE",
        help="Default: $DISPATCHER_CONFIG, else dispatcher.toml here or in your config directory.",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON value.")]
ItemId = Annotated[
    str, typer.Argument(metavar="ITEM", help="The item's id.", callback=lambda text: utf8(text))
]
Note = Annotated[
    str | None, typer.Option(metavar="TEXT", help="A comment for the item, which its next run is told.")
]


def worker_for(config: Path | None) -> AbstractContextManager[Worker]:
    return open_worker(load_config(find_config(config)))


def utf8(argument: str) -> str:
    """A shell can pass any bytes, and a tracker stores text."""
    return argument.encode(errors="replace").decode()
