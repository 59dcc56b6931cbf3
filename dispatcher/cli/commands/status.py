"""`status`: show what the service is doing."""

import time
from collections.abc import Iterator

from dispatcher.cli.options import ConfigFile, Json, session_for
from dispatcher.cli.terminal import say, say_json
from dispatcher.config.settings import GlobalSettings
from dispatcher.config.window import format_time
from dispatcher.domain.record import RunRecord
from dispatcher.domain.text import one_line
from dispatcher.operations import status as operations
from dispatcher.service.status import ServiceStatus
from dispatcher.views import runs as run_views
from dispatcher.views.table import table


def status(as_json: Json = False, config: ConfigFile = None) -> None:
    """Show what is running, what is paused, and why."""
    from dispatcher.views.status import status_json

    with session_for(config) as session:
        current = operations.status(session)
        if as_json:
            say_json(status_json(current))
        else:
            say("\n\n".join(_status_page(current, session.config.service)))


def _undelivered(record: RunRecord) -> str:
    error = next((effect.error for effect in record.effects if effect.error), "")
    return f"item {record.plan.item_id}: {run_views.unsent(record)}. {error}"


def _status_page(current: ServiceStatus, settings: GlobalSettings) -> Iterator[str]:
    facts = {
        "service": f"running, as pid {', '.join(map(str, current.services))}"
        if current.services
        else "not running",
        "window": str(settings.window or ""),
        "ready": "unknown" if current.ready is None else str(current.ready),
        "deferred": str(current.deferred or ""),
        "spent tonight": run_views.spend(current.spent),
    }
    yield table([(f"{name}:", fact) for name, fact in facts.items() if fact])
    rows = [
        (
            record.plan.item_id,
            record.plan.lane,
            "cross-checking" if record.ending else record.result,
            f"{(time.time() - record.started_at) / 60:.0f}",
            str(record.progress.spend.iterations),
            record.plan.title,
        )
        for record in current.running
    ]
    yield (
        table([("ITEM", "LANE", "STATE", "MINUTES", "ITERATIONS", "TITLE"), *rows])
        if rows
        else "Nothing is running."
    )
    if current.runners:
        cells = [
            (r.name, ", ".join(r.lanes) or "-", "yes" if r.verifies else "no", str(r.busy))
            for r in current.runners
        ]
        yield table([("HOST", "LANES", "VERIFIES", "BUSY"), *cells])
    sections = {
        "Starting nothing": current.not_starting,
        "The fleet": current.missing_runners,
        "On hold": [
            f"{hold.subject}, until {format_time(hold.until)}: {hold.reason}" for hold in current.holds
        ],
        "Missions that wait for you; see `dispatcher mission show`": [
            f"{m.id} is {m.summary}" for m in current.stopped_missions
        ],
        "Left by a worker that died; the next `work` resumes them": [
            f"item {record.plan.item_id}: {record.plan.title}" for record in current.orphaned
        ],
        "Not delivered yet": [_undelivered(r) for r in current.undelivered],
        "Could not be sent, and will not be tried again": [
            f"item {record.plan.item_id}: its {effect.intent.kind.replace('_', ' ')}: {effect.error}"
            for record in current.given_up
            for effect in record.failed_effects
        ],
        "Kept because they could not be saved; remove them when you have looked": list(
            map(str, current.kept)
        ),
    }
    for heading, lines in sections.items():
        if lines:
            yield "\n".join([f"{heading}:", *(f"  {one_line(line, 300)}" for line in lines)])
