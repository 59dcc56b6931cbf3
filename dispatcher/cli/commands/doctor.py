"""`doctor`: check the setup, and list the items that will run."""

import textwrap
from collections.abc import Iterator
from dataclasses import asdict
from typing import Annotated

import typer

from dispatcher.cli.options import ConfigFile, Json, flag, session_for
from dispatcher.cli.terminal import say, say_json
from dispatcher.config.settings import GlobalSettings
from dispatcher.domain.item import Item
from dispatcher.domain.run import RunKind
from dispatcher.domain.text import one_line
from dispatcher.operations.upkeep import examine
from dispatcher.service.check_result import CheckResult
from dispatcher.service.queue import kind_of_run
from dispatcher.service.status import PlannedItem
from dispatcher.system.signals import Signals
from dispatcher.views.table import table


def doctor(
    quick: Annotated[bool, flag("--quick", "Do not run setup or the gates, and call no model.")] = False,
    accepts_loss: Annotated[
        bool,
        flag(
            "--accept-lost-runs",
            "Go on from a backup, or with a ledger that has lost some runs. No work is done twice.",
        ),
    ] = False,
    as_json: Json = False,
    config: ConfigFile = None,
) -> None:
    """Check all that tonight needs, and say what will run.

    Exits 1 if a check fails.
    """
    checks: list[CheckResult] = []

    def report(result: CheckResult) -> None:
        checks.append(result)
        if not as_json:
            say(_line(result))

    with session_for(config, Signals().stop) as session:
        settings = session.config
        tonight = examine(session, report, thorough=not quick, accepts_loss=accepts_loss)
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
        say("\n" + "\n\n".join(_forecast(tonight, settings.service, healthy=healthy)))
    raise typer.Exit(0 if healthy else 1)


def _line(result: CheckResult) -> str:
    first, _, rest = result.detail.partition("\n")
    mark = result.level if result.level == "ok" else result.level.upper()
    return f"{mark:<5} {one_line(result.check):<20} {first}\n{textwrap.indent(rest, ' ' * 8)}".rstrip()


def _title(item: Item) -> str:
    return f"Clarify: {item.title}" if kind_of_run(item) is RunKind.CLARIFY else item.title


def _forecast(tonight: list[PlannedItem], settings: GlobalSettings, *, healthy: bool) -> Iterator[str]:
    """Yield paragraphs on the items that will run, and on those that will be skipped."""
    hours = f" in the window {settings.window}" if settings.window else ""
    if rows := [(f"{p.item.id}", p.lane or "", _title(p.item)) for p in tonight if not p.skipped]:
        yield f"Will run{hours}, in this order:\n{textwrap.indent(table(rows), '  ')}"
    elif tonight:
        yield "Nothing will run."
    else:
        yield "All is ready. The queue is empty." if healthy else "The queue is empty."
    if skipped := [p for p in tonight if p.skipped]:
        lines = (one_line(f"{p.item.id} {one_line(p.item.title, 40)}: {p.skipped}", 400) for p in skipped)
        yield "\n  ".join(["Skipped:", *lines])
