"""How things stand: what is running, what is paused and why, and what would run tonight."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import Timeout

from dispatcher.domain.item import Item
from dispatcher.domain.mission import Mission, Phase
from dispatcher.domain.record import Record
from dispatcher.errors import reportable
from dispatcher.ledger.holds import Hold
from dispatcher.trackers.contract import TrackerError
from dispatcher.worker.admission import bounds_on, obstacle
from dispatcher.worker.night import Night
from dispatcher.worker.queue import held, in_turn, may_be_unblocked, unmanned
from dispatcher.worker.worker import Worker
from engines.contract import Usage

if TYPE_CHECKING:
    from dispatcher.worker.fleet.link import Post

_STOPPED = Phase.AWAITING_APPROVAL, Phase.BLOCKED, Phase.PAUSED


@dataclass(frozen=True)
class Standing:
    services: list[int]  # the pids of `work`
    running: list[Record]
    orphaned: list[Record]  # their worker has died
    bars: list[str]  # why nothing may start
    holds: list[Hold]
    stopped_missions: list[Mission]  # each waits for a person
    undelivered: list[Record]
    kept: list[Path]  # trees that could not be saved
    spent: Usage  # tonight
    ready: int | None  # None when the tracker does not answer
    hosts: dict[str, list["Post"]] | None  # None with no fleet, or when Temporal does not say
    unmanned: list[str]


@dataclass(frozen=True)
class Prospect:
    item: Item
    lane: str | None
    skipped: str | None  # why it will not run


def standing(worker: Worker) -> Standing:
    night, runs = Night(worker), worker.ledger.runs
    bars = [night.paused(), night.closed(), night.closing(), night.overspent(), night.short_of_disk()]
    try:
        ready, room = len(in_turn(worker)), night.room()
        bars.append(night.no_room if room is not None and room <= 0 else None)
    except TrackerError as error:
        ready = None
        bars.append(f"the tracker does not answer: {error}")
    live = runs.running()
    running = under_way(worker)
    ended = (r for item_id in sorted(runs.unfinished_items()) for r in runs.history(item_id) if r.ending)
    ids = {record.plan.run_id for record in running}
    homes = {home: runs.find(home.name) for home in sorted(worker.layout.trees.glob("*"))}
    return Standing(
        services=sorted(_services(worker)),
        running=running,
        orphaned=[record for record in live if record.plan.run_id not in ids],
        bars=[bar for bar in bars if bar],
        holds=holds_in_force(worker),
        stopped_missions=[m for m in worker.ledger.missions.active() if m.state in _STOPPED],
        undelivered=[record for record in ended if not record.is_settled and record.plan.run_id not in ids],
        kept=[home / "tree" for home, record in homes.items() if record and record.ending],
        spent=night.spent(),
        ready=ready,
        hosts=worker.fleet.hosts() if worker.fleet else None,
        unmanned=worker.fleet.lacks(*worker.config.lanes) if worker.fleet else [],
    )


def under_way(worker: Worker) -> list[Record]:
    """Return the runs that a worker is busy with: live ones, and ended ones that it is cross-checking."""
    runs = worker.ledger.runs
    latest = filter(None, map(runs.latest, sorted(runs.unfinished_items())))
    busy = (record for record in latest if not record.ending or record.awaits_delivery)
    return sorted((r for r in busy if worker.is_owned(r.plan.item_id)), key=lambda r: r.started_at)


def holds_in_force(worker: Worker) -> list[Hold]:
    return [hold for of, hold in worker.ledger.holds.current().items() if worker.lanes.still_applies(of)]


def prospects(worker: Worker) -> Iterator[Prospect]:
    """The ready items in turn, as the queue would judge them now, whatever the hour."""
    night = Night(worker)
    overspent = None if night.closed() else night.overspent()  # a new night has a new allowance
    bar, room = night.paused() or night.short_of_disk() or overspent, night.room()
    for item in in_turn(worker):
        lane = None
        try:
            if may_be_unblocked(worker, item) or not obstacle(worker, item):
                item = worker.tracker.get(item.id)
            if not (skipped := obstacle(worker, item)):
                lane = worker.lanes.choose(item)
                skipped = (
                    bounds_on(worker, item).on_dispatch(lane)
                    or held(worker, item, lane)
                    or bar
                    or unmanned(worker, lane)
                )
        except Exception as error:  # one item must not hide the others
            skipped = str(reportable(error))
        if not skipped and room is not None:
            skipped, room = None if room > 0 else night.no_room, room - 1
        yield Prospect(item, lane, skipped)


def _services(worker: Worker) -> Iterator[int]:
    for file in worker.layout.root.glob("locks/service-*"):
        pid = file.name.removeprefix("service-")
        try:
            with worker.layout.lock("service", pid).acquire(timeout=0), contextlib.suppress(OSError):
                file.unlink()
        except Timeout:
            yield int(pid)
