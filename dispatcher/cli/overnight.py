"""`status` and `doctor`."""

import textwrap
import time
from collections.abc import Iterator
from dataclasses import asdict
from typing import Annotated

import typer

from dispatcher.cli import views
from dispatcher.cli.options import ConfigFile, Json, settings_for, worker_for
from dispatcher.cli.terminal import say, say_json, table
from dispatcher.config.settings import Service
from dispatcher.database import StateError
from dispatcher.domain.text import one_line
from dispatcher.worker.finding import Finding
from dispatcher.worker.lost_state import accept_lost_runs
from dispatcher.worker.night import when
from dispatcher.worker.signals import Signals
from dispatcher.worker.standing import Prospect, Standing, standing
from dispatcher.worker.worker import open_worker
from dispatcher.workspace.layout import Layout


def status(as_json: Json = False, config: ConfigFile = None) -> None:
    """Show what is running, what is paused, and why."""
    from dispatcher.cli.mission_views import summary_json

    with worker_for(config) as worker:
        now, paused = standing(worker), worker.ledger.halts.paused() is not None
    if not as_json:
        say("\n\n".join(_status_page(now, worker.config.service)))
        return
    say_json(
        {
            "services": now.services,
            "paused": paused,
            "not_starting": now.bars,
            "ready": now.ready,
            "running": [views.record_json(record) for record in now.running],
            "orphaned": [views.record_json(record) for record in now.orphaned],
            "undelivered": [views.record_json(record) for record in now.undelivered],
            "holds": [{**asdict(hold), "until": views.timestamp(hold.until)} for hold in now.holds],
            "stopped_missions": [summary_json(mission) for mission in now.stopped_missions],
            "kept_trees": [str(path) for path in now.kept],
            "hosts": None if now.hosts is None else _hosts(now),
            "unmanned": now.unmanned,
            "night_usage": asdict(now.spent),
        }
    )


def _hosts(now: Standing) -> list[views.Json]:
    return [
        {
            "name": name,
            "lanes": [post.lane for post in posts if post.lane],
            "verifies": any(post.lane is None for post in posts),
            "busy": sum(post.busy for post in posts),
        }
        for name, posts in (now.hosts or {}).items()
    ]


def _status_page(now: Standing, settings: Service) -> Iterator[str]:
    facts = {
        "service": f"running, as pid {', '.join(map(str, now.services))}" if now.services else "not running",
        "window": str(settings.window or ""),
        "ready": "unknown" if now.ready is None else str(now.ready),
        "spent tonight": views.spend(now.spent),
    }
    yield table([(f"{name}:", fact) for name, fact in facts.items() if fact])
    rows = [
        (
            record.plan.item_id,
            record.plan.lane,
            "cross-checking" if record.ending else views.result(record),
            f"{(time.time() - record.started_at) / 60:.0f}",
            str(record.tally.spend.iterations),
            record.plan.title,
        )
        for record in now.running
    ]
    yield (
        table([("ITEM", "LANE", "STATE", "MINUTES", "ITERATIONS", "TITLE"), *rows])
        if rows
        else "Nothing is running."
    )
    if hosts := _hosts(now):
        cells = [
            (h["name"], ", ".join(h["lanes"]) or "-", "yes" if h["verifies"] else "no", str(h["busy"]))
            for h in hosts
        ]
        yield table([("HOST", "LANES", "VERIFIES", "BUSY"), *cells])
    sections = {
        "Starting nothing": now.bars,
        "The fleet": now.unmanned,
        "On hold": [f"{hold.subject}, until {when(hold.until)}: {hold.reason}" for hold in now.holds],
        "Missions that wait for you; see `dispatcher mission show`": [
            ": ".join(filter(None, (f"{m.id} is {m.state}", m.reason))) for m in now.stopped_missions
        ],
        "Left by a worker that died; the next `work` resumes them": [
            f"item {record.plan.item_id}: {record.plan.title}" for record in now.orphaned
        ],
        "Not delivered yet": [
            f"item {r.plan.item_id}: {views.unsent(r)}. {next((e.error for e in r.effects if e.error), '')}"
            for r in now.undelivered
        ],
        "Kept because they could not be saved; remove them when you have looked": list(map(str, now.kept)),
    }
    for heading, lines in sections.items():
        if lines:
            yield "\n".join([f"{heading}:", *(f"  {one_line(line, 300)}" for line in lines)])


def doctor(
    quick: Annotated[
        bool, typer.Option("--quick", help="Do not run setup or the gates, and call no model.")
    ] = False,
    accepts_loss: Annotated[
        bool,
        typer.Option("--accept-lost-runs", help="Go on with a ledger that has lost the record of some runs."),
    ] = False,
    as_json: Json = False,
    config: ConfigFile = None,
) -> None:
    """Check all that tonight needs, and say what will run. Exits 1 if a check fails."""
    from dispatcher.worker.doctor import Doctor

    findings: list[Finding] = []
    tonight: list[Prospect] = []

    def report(finding: Finding) -> None:
        findings.append(finding)
        if not as_json:
            say(_line(finding))

    settings = settings_for(config)
    try:
        if accepts_loss:
            accept_lost_runs(Layout(settings.service.state_dir))
        with open_worker(settings) as worker:
            visit = Doctor(worker, Signals().stop, thorough=not quick)
            for finding in visit.examine():
                report(finding)
            tonight = visit.tonight()
    except StateError as error:
        report(Finding(error.path.stem, "fail", str(error)))
    healthy = all(finding.level != "fail" for finding in findings)
    if as_json:
        items = [
            {"id": p.item.id, "title": p.item.title, "lane": p.lane, "skipped": p.skipped} for p in tonight
        ]
        say_json({"ok": healthy, "checks": [asdict(finding) for finding in findings], "tonight": items})
    else:
        say("\n" + "\n\n".join(_forecast(tonight, settings.service)))
    raise typer.Exit(0 if healthy else 1)


def _line(finding: Finding) -> str:
    first, _, rest = finding.detail.partition("\n")
    mark = finding.level if finding.level == "ok" else finding.level.upper()
    return f"{mark:<5} {one_line(finding.check):<20} {first}\n{textwrap.indent(rest, ' ' * 8)}".rstrip()


def _forecast(tonight: list[Prospect], settings: Service) -> Iterator[str]:
    hours = f" in the window {settings.window}" if settings.window else ""
    if rows := [(f"{p.item.id}", p.lane or "", p.item.title) for p in tonight if not p.skipped]:
        yield f"Will run{hours}, in this order:\n{textwrap.indent(table(rows), '  ')}"
    else:
        yield "Nothing will run."
    if skipped := [p for p in tonight if p.skipped]:
        lines = (one_line(f"{p.item.id} {one_line(p.item.title, 40)}: {p.skipped}", 400) for p in skipped)
        yield "\n  ".join(["Skipped:", *lines])
