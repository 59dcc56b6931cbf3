"""The `dispatcher` command. Each subcommand imports what is slow to import only when it runs."""

import gc
import io
import os
import sqlite3
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from dispatcher.cli import (
    deciding,
    evaluate,
    host,
    items,
    logs,
    mission,
    overnight,
    review,
    running,
    service,
    start,
    switches,
)
from dispatcher.cli.log import log_to_stderr
from dispatcher.cli.options import ConfigFile
from dispatcher.cli.terminal import say, tell
from dispatcher.domain.outcome import Disposition
from dispatcher.errors import DispatcherError
from engines.contract import Interrupted

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
app.command()(start.init)
app.command()(items.add)
app.command("list")(items.list_items)
app.command()(items.show)
app.command()(items.move)
app.command()(running.run)
app.command()(running.work)
app.command()(host.host)
app.command()(logs.logs)
app.command()(review.review)
app.command()(deciding.accept)
app.command()(deciding.retry)
app.command()(deciding.discard)
app.command()(deciding.restore)
app.command()(review.verify)
app.command()(review.web)
app.command()(overnight.doctor)
app.command()(overnight.status)
app.command()(switches.pause)
app.command()(switches.resume)
app.command()(switches.cancel)
app.command("eval", cls=evaluate.WithMine)(evaluate.evaluate)
app.command()(start.demo)
app.add_typer(mission.app, name="mission")
app.add_typer(service.app, name="service")


def _print_version(wanted: bool) -> None:
    if wanted:
        say(f"dispatcher {version('gtd-dispatcher')}")
        raise typer.Exit


@app.callback()
def _root(
    config: ConfigFile = None,
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """Run coding agents on a task list, verify their work, and leave branches to review."""
    if config:  # so that the flag works before the subcommand as well as after it
        os.environ["DISPATCHER_CONFIG"] = str(config)


def main() -> None:
    gc.freeze()  # what the imports made lasts as long as the process, so collecting it is wasted time
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # an item can hold any text, and a terminal may not
    log_to_stderr()
    try:
        app(prog_name="dispatcher")
    except Interrupted:
        sys.exit(Disposition.CANCELED.exit_code)
    except (DispatcherError, OSError, sqlite3.DatabaseError) as error:
        tell(f"dispatcher: {error}")
        sys.exit(error.exit_code if isinstance(error, DispatcherError) else 1)
