"""The facts behind `dispatcher status`: what is running, what is paused and why, and what would run."""

import contextlib
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from filelock import Timeout

from dispatcher.attempt.executor import Runner
from dispatcher.context import Context
from dispatcher.domain.item import Item, Status
from dispatcher.domain.mission import Mission, MissionState
from dispatcher.domain.record import RunRecord
from dispatcher.errors import reportable
from dispatcher.ledger.holds import Hold
from dispatcher.policy.admission import why_not_startable
from dispatcher.policy.obstacle import ObstacleKind
from dispatcher.policy.schedule import Schedule
from dispatcher.service.queue import kind_of_run, may_be_unblocked, queued_items
from dispatcher.system.state_dir import StateDir
from dispatcher.trackers.contract import TrackerError
from engines.contract import Usage

_STOPPED_STATES = MissionState.AWAITING_APPROVAL, MissionState.BLOCKED, MissionState.PAUSED


@dataclass(frozen=True)
class ServiceStatus:
    services: list[int]  # the pids of `work`
    running: list[RunRecord]
    orphaned: list[RunRecord]  # their worker has died
    not_starting: list[str]  # why nothing may start
    holds: list[Hold]
    stopped_missions: list[Mission]  # each waits for a person
    undelivered: list[RunRecord]
    given_up: list[RunRecord]  # each awaits a person, and has an effect that can never be sent
    kept: list[Path]  # trees that could not be saved
    spent: Usage  # tonight
    ready: int | None  # None when the tracker does not answer
    runners: Sequence[Runner] | None  # None with no fleet, or when Temporal does not say
    missing_runners: list[str]
    is_paused: bool
    deferred: int  # ready items whose day has not come. They are not among `ready`


@dataclass(frozen=True)
class PlannedItem:
    """A ready item or one to clarify, and what the queue would do with it."""

    item: Item
    lane: str | None
    skipped: str | None  # why it will not run


def service_status(context: Context) -> ServiceStatus:
    schedule = Schedule(context)
    runs = context.ledger.runs
    not_starting = [obstacle.reason for obstacle in schedule.obstacles()]
    try:
        listed = context.tracker.items(Status.READY)
        deferred = sum(item.is_deferred_at(time.time()) for item in listed)
        ready = len(listed) - deferred
        awaiting = context.tracker.items(Status.REVIEW, Status.WAITING)
        review_slots = schedule.review_slots_left()
        if review_slots is not None and review_slots <= 0:
            not_starting.append(schedule.no_review_slot)
    except TrackerError as error:
        ready, deferred, awaiting = None, 0, []
        not_starting.append(f"the tracker does not answer: {error}")
    live = runs.running()
    running = active_runs(context)
    ended = (r for item_id in sorted(runs.unfinished_items()) for r in runs.history(item_id) if r.ending)
    latest = (runs.latest(item.id) for item in awaiting)
    active_ids = {record.plan.run_id for record in running}
    runs_by_worktree = {home: runs.find(home.name) for home in sorted(context.state_dir.trees.glob("*"))}
    return ServiceStatus(
        services=sorted(service_pids(context.state_dir)),
        running=running,
        orphaned=[record for record in live if record.plan.run_id not in active_ids],
        not_starting=not_starting,
        holds=context.lanes.holds_in_force(),
        stopped_missions=[m for m in context.ledger.missions.active() if m.state in _STOPPED_STATES],
        undelivered=[
            record for record in ended if not record.is_settled and record.plan.run_id not in active_ids
        ],
        given_up=[r for r in latest if r and r.is_settled and r.failed_effects],
        kept=[home / "tree" for home, record in runs_by_worktree.items() if record and record.ending],
        spent=schedule.spent_tonight(),
        ready=ready,
        runners=context.executor.runners(),
        missing_runners=context.executor.missing_runners(*context.config.lanes),
        is_paused=schedule.paused() is not None,
        deferred=deferred,
    )


def active_runs(context: Context) -> list[RunRecord]:
    """Return the runs that a worker is busy with: live ones, and ended ones that it is cross-checking."""
    runs = context.ledger.runs
    latest = filter(None, map(runs.latest, sorted(runs.unfinished_items())))
    busy = (record for record in latest if not record.ending or record.awaits_delivery)
    return sorted((r for r in busy if context.is_locked(r.plan.item_id)), key=lambda r: r.started_at)


def plan_queue(
    context: Context, ignoring: ObstacleKind = ObstacleKind.WINDOW, queue: Sequence[Item] | None = None
) -> Iterator[PlannedItem]:
    """Yield the queued items in order, as the queue would judge them now, whatever the hour.

    `queue` is for a caller that has listed them already.
    """
    schedule = Schedule(context)
    kinds = ObstacleKind.ANY & ~(ignoring | ObstacleKind.WINDOW | ObstacleKind.RUNNING_ITEM)
    if schedule.closed():  # a new night has a new allowance
        kinds &= ~ObstacleKind.NIGHT_CAP
    review_slots = schedule.review_slots_left()
    for listed in queued_items(context) if queue is None else queue:
        try:
            planned = _plan_item(context, listed, kinds)
        except Exception as error:  # one item must not hide the others
            planned = PlannedItem(listed, None, str(reportable(error)))
        if not planned.skipped and review_slots is not None:
            if review_slots <= 0:
                planned = replace(planned, skipped=schedule.no_review_slot)
            review_slots -= 1
        yield planned


def _plan_item(context: Context, item: Item, kinds: ObstacleKind) -> PlannedItem:
    own_obstacles = why_not_startable(context, item, ObstacleKind.OF_THE_ITEM)
    if may_be_unblocked(context.ledger, item) or not any(own_obstacles):
        item = context.tracker.get(item.id)
    obstacle = next(why_not_startable(context, item, kinds, run_kind=kind_of_run(item)), None)
    has_lane = not obstacle or obstacle.kind not in ObstacleKind.OF_THE_ITEM
    lane = context.lanes.choose(item, kind=kind_of_run(item)) if has_lane else None
    return PlannedItem(item, lane, obstacle.reason if obstacle else None)


def service_pids(state_dir: StateDir, kind: Literal["service", "stopping"] = "service") -> Iterator[int]:
    """Yield the pid of each live `work` process, or of each that is stopping.

    The lock files of those that have ended are removed.
    """
    for file in state_dir.root.glob(f"locks/{kind}-*"):
        pid = file.name.removeprefix(f"{kind}-")
        try:
            with state_dir.lock(kind, pid).acquire(timeout=0), contextlib.suppress(OSError):
                file.unlink()
        except Timeout:
            yield int(pid)
