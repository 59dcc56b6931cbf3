"""Whether an item may start. The queue, `run`, `doctor` and missions all ask `why_not_startable`."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from dispatcher.config.window import format_time
from dispatcher.context import Context
from dispatcher.dates import date_text
from dispatcher.domain.decision import DecisionKind
from dispatcher.domain.graph import cycles
from dispatcher.domain.item import Item, Status
from dispatcher.domain.noticed import is_noticed, is_untouched
from dispatcher.domain.plan import RunPlan
from dispatcher.domain.run import RunKind
from dispatcher.domain.text import join_names, one_line
from dispatcher.ledger import Ledger
from dispatcher.policy.constraints import ConstraintChecker
from dispatcher.policy.dependencies import verified_dependencies
from dispatcher.policy.obstacle import Obstacle, ObstacleKind
from dispatcher.policy.schedule import Schedule
from dispatcher.trackers.contract import Tracker, UnknownItem
from dispatcher.verifier.scope import shared_files


@dataclass(frozen=True)
class RunningItem:
    """An item that has been started, and may have no plan in the ledger yet."""

    item_id: str
    project: str
    files: tuple[str, ...]


def why_not_startable(
    context: Context,
    item: Item,
    kinds: ObstacleKind = ObstacleKind.ANY,
    *,
    lane: str | None = None,
    run_kind: RunKind = RunKind.WORK,
    starting: Iterable[RunningItem] = (),
) -> Iterator[Obstacle]:
    """Yield each obstacle of the given kinds. The item may start if there is none.

    Each is looked for only when it is asked for, so taking just the first is cheap. `starting` are the
    items that are about to run, and are not in the ledger yet.
    """
    ledger = context.ledger
    if ObstacleKind.MISSION in kinds and (reason := _why_mission_stopped(ledger, item)):
        yield Obstacle(ObstacleKind.MISSION, reason)
    if ObstacleKind.DEFERRED in kinds and item.defer and item.is_deferred_at(time.time()):
        advice = f'`dispatcher edit {item.id} --defer ""` brings it back'
        deferral = f"it is deferred until {date_text(item.defer)}. {advice}"
        yield Obstacle(ObstacleKind.DEFERRED, item.skip or deferral)  # such as that its date is unreadable
    if ObstacleKind.BLOCKED in kinds and (reason := _why_blocked(context, item)):
        yield Obstacle(ObstacleKind.BLOCKED, reason)
    if kinds in ObstacleKind.OF_THE_ITEM:  # choosing a lane can fail, and these needed none
        return
    lane = context.lanes.choose(item, lane, run_kind)
    constraints = ConstraintChecker.for_item(context, item)
    if ObstacleKind.DENIED in kinds and (reason := constraints.why_run_denied(lane)):
        yield Obstacle(ObstacleKind.DENIED, reason)
    if ObstacleKind.HOLD in kinds and (hold := context.lanes.hold_on(item, lane)):
        reason = f"{hold.subject} is on hold until {format_time(hold.until)}: {one_line(hold.reason)}"
        yield Obstacle(ObstacleKind.HOLD, reason)
    yield from Schedule(context).obstacles(kinds)
    if ObstacleKind.NO_RUNNER in kinds and (gaps := context.executor.missing_runners(lane)):
        yield Obstacle(ObstacleKind.NO_RUNNER, gaps[0])
    if ObstacleKind.RUNNING_ITEM in kinds and (
        reason := _conflict_with_running(ledger, item, constraints.project_name, starting)
    ):
        yield Obstacle(ObstacleKind.RUNNING_ITEM, reason)


def find_cycle(tracker: Tracker[Any], item: Item) -> str | None:
    """Describe a cycle among the item's open blockers. It asks the tracker for each, and for theirs."""
    edges: dict[str, list[str]] = {}
    pending = [item]
    while pending:
        current = pending.pop()
        edges[current.id] = [blocker.id for blocker in current.open_blockers]
        for blocker_id in set(edges[current.id]) - edges.keys():
            edges[blocker_id] = []
            try:
                pending.append(tracker.get(blocker_id))
            except UnknownItem:
                continue
    return next(iter(cycles(edges).values()), None)


def _why_mission_stopped(ledger: Ledger, item: Item) -> str | None:
    mission = ledger.missions.of_item(item.id)
    if not mission or mission.starts_runs or mission.is_final or item.skip:
        return None
    state = f"its mission {mission.id} is {mission.state}"
    return f"{state}: {mission.brief_reason}" if mission.reason else state


def _why_blocked(context: Context, item: Item) -> str | None:
    """Return why the item is blocked, if it is.

    A verified blocker does not block it. Nor does a cancelled one, unless its work was discarded.
    """
    config, ledger = context.config, context.ledger
    if is_noticed(item) and is_untouched(context.tracker.get(item.id)):  # a listing has no comments
        return "an engine captured it, and no person has touched it yet"
    if item.id in ledger.agent_requests.gates():
        return f"its gate came over MCP. Read it with `dispatcher review {item.id}`, and then approve it"
    for blocker in item.blockers:
        decided = blocker.status is Status.CANCELLED and ledger.decisions.current(blocker.id)
        if decided and decided.verb is DecisionKind.DISCARDED:
            return f"it builds on {blocker.id}, which was discarded. Retry that, or move it to done"
    verified = [] if item.skip else verified_dependencies(config, ledger, item)
    verified_ids = {dependency.item_id for dependency in verified}
    others = tuple(blocker for blocker in item.blockers if blocker.id not in verified_ids)
    return replace(item, blockers=others).obstacle(ledger.worker)


def _conflict_with_running(
    ledger: Ledger, item: Item, project: str, starting: Iterable[RunningItem]
) -> str | None:
    """Return why the item must wait for a running one. Runs that name the same files take turns."""
    if not item.files:
        return None
    others: list[RunningItem | RunPlan] = [*starting, *(record.plan for record in ledger.runs.running())]
    for other in others:
        if other.item_id == item.id or other.project != project:
            continue
        if shared := shared_files(item.files, other.files):
            return f"item {other.item_id} is running, and names {join_names(shared)} too"
    return None
