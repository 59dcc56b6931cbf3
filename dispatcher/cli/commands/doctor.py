"""`doctor`: check the setup, and list the items that will run."""

import textwrap
from collections.abc import Iterator
from dataclasses import asdict
from typing import Annotated

import typer

from dispatcher.bootstrap import open_context
from dispatcher.cli.options import ConfigFile, Json, settings_for
from dispatcher.cli.terminal import say, say_json
from dispatcher.config.settings import GlobalSettings
from dispatcher.database import StateError
from dispatcher.domain.item import Item
from dispatcher.domain.run import RunKind
from dispatcher.domain.text import one_line
from dispatcher.lost_state import accept_lost_runs
from dispatcher.service.check_result import CheckResult
from dispatcher.service.queue import kind_of_run
from dispatcher.service.status import PlannedItem
from dispatcher.system.signals import Signals
from dispatcher.system.state_dir import StateDir
from dispatcher.views.table import table


def doctor(
    quick: Annotated[
        bool, typer.Option("--quick", help="Do not run setup or the gates, and call no model.")
    ] = False,
    accepts_loss: Annotated[
        bool,
        typer.Option(
            "--accept-lost-runs",
            help="Go on from a backup, or with a ledger that has lost some runs. No work is done twice.",
        ),
    ] = False,
    as_json: Json = False,
    config: ConfigFile = None,
) -> None:
    """Check all that tonight needs, and say what will run.

    Exits 1 if a check fails.
    """
    from dispatcher.service.catch_up import catch_up
    from dispatcher.service.doctor import Doctor

    checks: list[CheckResult] = []
    tonight: list[PlannedItem] = []

    def report(result: CheckResult) -> None:
        checks.append(result)
        if not as_json:
            say(_line(result))

    settings = settings_for(config)
    stop = Signals().stop
    try:
        if accepts_loss:
            accept_lost_runs(StateDir(settings.service.state_dir))
            with open_context(settings, to_catch_up=True) as context:
                for sentence in catch_up(context, stop):
                    report(CheckResult("lost runs", "warn", sentence))
        with open_context(settings) as context:
            examination = Doctor(context, stop, thorough=not quick)
            for result in examination.run_checks():
                report(result)
            tonight = examination.planned_items()
    except StateError as error:
        report(CheckResult(error.path.stem, "fail", str(error)))
    healthy = all(result.level != "fail" for result in checks)
    if as_json:
        items = [
            {
                "id": p.item.id,
                "title": p.item.title,
                "lane": p.lane,
                "skipped": p.skipped,
                "kind": kind_of_run(p.item),
            }
            for p in tonight
        ]
        say_json({"ok": healthy, "checks": [asdict(result) for result in checks], "tonight": items})
    else:
        say("\n" + "\n\n".join(_forecast(tonight, settings.service)))
    raise typer.Exit(0 if healthy else 1)


def _line(result: CheckResult) -> str:
    first, _, rest = result.detail.partition("\n")
    mark = result.level if result.level == "ok" else result.level.upper()
    return f"{mark:<5} {one_line(result.check):<20} {first}\n{textwrap.indent(rest, ' ' * 8)}".rstrip()


def _title(item: Item) -> str:
    return f"Clarify: {item.title}" if kind_of_run(item) is RunKind.CLARIFY else item.title


def _forecast(tonight: list[PlannedItem], settings: GlobalSettings) -> Iterator[str]:
    """Yield paragraphs on the items that will run, and on those that will be skipped."""
    hours = f" in the window {settings.window}" if settings.window else ""
    if rows := [(f"{p.item.id}", p.lane or "", _title(p.item)) for p in tonight if not p.skipped]:
        yield f"Will run{hours}, in this order:\n{textwrap.indent(table(rows), '  ')}"
    else:
        yield "Nothing will run."
    if skipped := [p for p in tonight if p.skipped]:
        lines = (one_line(f"{p.item.id} {one_line(p.item.title, 40)}: {p.skipped}", 400) for p in skipped)
        yield "\n  ".join(["Skipped:", *lines])
