"""The `dispatcher` command. Each subcommand imports what is slow to import only when it runs."""

import gc
import io
import os
import sqlite3
import sys
from importlib.metadata import version
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from dispatcher.cli.commands import (
    backup,
    capture,
    clarify,
    decide,
    demo,
    doctor,
    evaluate,
    find_setup,
    host,
    init,
    items,
    lessons,
    logs,
    mcp,
    mission,
    pause,
    reorder,
    review,
    run,
    service,
    status,
    weekly,
)
from dispatcher.cli.log_setup import log_to_stderr
from dispatcher.cli.options import ConfigFile
from dispatcher.cli.terminal import say, tell
from dispatcher.domain.outcome import Disposition
from dispatcher.errors import DispatcherError
from engines.contract import Interrupted

_SECTIONS = {
    "Getting started": ("demo", "init", "find-setup", "doctor"),
    "Items": ("capture", "clarify", "add", "edit", "list", "show", "move", "weekly", "mission", "mcp"),
    "Running": ("run", "work", "reorder", "logs", "status", "pause", "resume", "cancel"),
    "Deciding on results": (
        "review",
        "web",
        "approve",
        "accept",
        "retry",
        "discard",
        "restore",
        "verify",
        "lessons",
    ),
    "Deploying and comparing": ("service", "backup", "host", "eval"),
}


class _SectionedGroup(TyperGroup):
    """Lists the commands in `--help` under headings."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for heading, names in _SECTIONS.items():
            with formatter.section(heading):
                formatter.write_dl(
                    [(name.ljust(width), self.commands[name].get_short_help_str(80)) for name in names]
                )


app = typer.Typer(
    cls=_SectionedGroup,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
app.command()(demo.demo)
app.command()(init.init)
app.command()(find_setup.find_setup)
app.command()(doctor.doctor)
app.command(cls=capture.CaptureCommand)(capture.capture)
app.command()(clarify.clarify)
app.command()(items.add)
app.command()(capture.edit)
app.command("list")(items.list_items)
app.command()(items.show)
app.command()(items.move)
app.command()(weekly.weekly)
app.add_typer(mission.app, name="mission")
app.command()(mcp.mcp)
app.command()(run.run)
app.command()(run.work)
app.command()(reorder.reorder)
app.command()(logs.logs)
app.command()(status.status)
app.command()(pause.pause)
app.command()(pause.resume)
app.command()(pause.cancel)
app.command()(review.review)
app.command()(review.web)
app.command()(clarify.approve)
app.command()(decide.accept)
app.command()(decide.retry)
app.command()(decide.discard)
app.command()(decide.restore)
app.command()(review.verify)
app.add_typer(lessons.app, name="lessons")
app.add_typer(service.app, name="service")
app.command()(backup.backup)
app.command()(host.host)
app.command("eval", cls=evaluate.EvalCommand)(evaluate.evaluate)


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
    gc.freeze()  # imported objects last as long as the process, so the collector need not scan them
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
