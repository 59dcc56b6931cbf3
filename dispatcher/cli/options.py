"""Arguments that several commands share, and the functions that resolve them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from dispatcher.cli.log_setup import log_to_stderr
from dispatcher.config import Config, find_config, load_config
from dispatcher.config.search import FILE_NAME, NoConfig, search_config
from dispatcher.config.settings import GlobalSettings
from dispatcher.operations.session import Session, open_session


def option(metavar: str, help: str, *names: str) -> Any:
    """Declare an option whose value is text."""
    return typer.Option(*names, metavar=metavar, help=help, parser=_utf8)


def argument(metavar: str, help: str) -> Any:
    """Declare an argument whose value is text."""
    return typer.Argument(metavar=metavar, help=help, parser=_utf8)


def flag(name: str, help: str, *short: str) -> Any:
    return typer.Option(name, *short, help=help)


def _utf8(value: str) -> str:
    """Replace what is not valid UTF-8. A shell can pass any bytes, but a tracker stores text."""
    return value.encode(errors="replace").decode()


ConfigFile = Annotated[
    Path | None,
    typer.Option(
        "--config",
        metavar="FILE",
        help="Use this config. By default it is $DISPATCHER_CONFIG, else the nearest dispatcher.toml, "
        "else your user-level one.",
    ),
]
ProjectFilter = Annotated[str | None, option("NAME", "Show only this project's items.", "--project")]
Json = Annotated[bool, flag("--json", "Print one JSON value instead of text.")]
ItemId = Annotated[str, argument("ITEM", "The item's id.")]
ItemIds = Annotated[
    list[str],
    typer.Argument(
        metavar="ITEM...", help="The items' ids.", parser=_utf8, callback=lambda ids: list(dict.fromkeys(ids))
    ),
]
Due = Annotated[str | None, option("DATE", 'Set when it is due, as in friday, "in 2 weeks" or 2027-03-01.')]
Defer = Annotated[
    str | None, option("DATE", "Spend nothing on it before this date, which is written like --due.")
]
Note = Annotated[str | None, option("TEXT", "Add a comment to the item, which its next run is told.")]


@contextmanager
def session_for(config: Path | None, stop: Callable[[], bool] = lambda: False) -> Iterator[Session]:
    """Find and load the config, and switch the log to JSON if the config asks for that."""
    with open_session(search_config(config), stop) as session:
        if session.config.service.log_format == "json":
            log_to_stderr(as_json=True)
        yield session


def config_if_any(config: Path | None) -> Config:
    """Load the config, or return the defaults if there is none."""
    try:
        return load_config(find_config(config))
    except NoConfig:
        return Config(Path(FILE_NAME).absolute(), 0, GlobalSettings(), "builtin", {}, {}, {}, False)
