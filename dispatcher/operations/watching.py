"""What a front end that stays open asks again and again: has anything changed, and what goes on now."""

import contextlib
import itertools
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from dispatcher.context import Context
from dispatcher.decisions.seen import fingerprint
from dispatcher.domain.item import Item, Status
from dispatcher.domain.mission import Mission
from dispatcher.domain.record import RunRecord
from dispatcher.intake.projects import project_of
from dispatcher.ledger.holds import Hold
from dispatcher.ledger.kill_switch import Pause
from dispatcher.ledger.queued_decisions import QueuedDecision
from dispatcher.operations.reviewing import Requests, open_requests, review
from dispatcher.operations.session import Session
from dispatcher.policy.obstacle import ObstacleKind
from dispatcher.policy.schedule import Schedule, night_start
from dispatcher.repository.git import GitError
from dispatcher.results import phase
from dispatcher.results.assessment import build_result
from dispatcher.results.inbox import Inbox, ended_runs
from dispatcher.results.result import Result
from dispatcher.results.subject import Subject
from dispatcher.service.queue import queued_items
from dispatcher.service.status import PlannedItem, active_runs, plan_queue
from dispatcher.trackers.contract import UnknownItem
from engines.contract import Usage

_MOST_PLANNED = 30  # planning an item may take a request to the tracker


@dataclass(frozen=True)
class Versions:
    inbox: object  # changes with the config, and with what the ledger and the built-in tracker say of results
    ledger: object  # changes with every write, such as a run's progress


@dataclass(frozen=True)
class Snapshot:
    inbox: Inbox
    fingerprints: Mapping[str, str]  # by item


@dataclass(frozen=True)
class Activity:
    """It comes from the ledger and from locks, so it is cheap. The mappings go by item."""

    pause: Pause | None
    queued: Mapping[str, QueuedDecision]
    running: Mapping[str, RunRecord]  # those that are being cross-checked too
    orphaned: Mapping[str, RunRecord]  # their worker has died
    missions: Sequence[Mission]
    holds: Sequence[Hold]
    spent: Usage
    night_began: float


@dataclass(frozen=True)
class Tonight:
    """Each item has the project that it would run in."""

    queue: Sequence[Item]  # all of it, in order
    planned: Mapping[str, PlannedItem]  # by item, for the first of the queue
    captured: Sequence[Item]  # inbox items that no run has had, and that are not queued
    requests: Requests
    obstacles: Sequence[str]  # why nothing may start now, other than a pause


def installation(session: Session) -> tuple[Path, str]:
    """Return the state directory, and the name that tells this worker from any other."""
    with session.open() as context:
        return context.state_dir.root, context.ledger.worker


def versions(session: Session) -> Versions:
    with session.open() as context:
        ledger, *trackers = (database.version() for database in context.databases)
        edited_at = context.config.edited_at
        return Versions((edited_at, context.ledger.version(), trackers), (edited_at, ledger))


def snapshot(session: Session) -> Snapshot:
    inbox = review(session).inbox
    with session.open() as context:
        fingerprints = {
            each.item.id: fingerprint(context.ledger, each.item, each.record.plan.run_id, with_text=False)
            for each in inbox.results
        }
    return Snapshot(inbox, fingerprints)


def activity(session: Session) -> Activity:
    with session.open() as context:
        ledger = context.ledger
        queued = ledger.queued_decisions.all()
        running, orphaned = running_and_orphaned(context)
        return Activity(
            pause=ledger.kill_switch.paused(),
            queued=queued,
            running=running,
            orphaned=orphaned,
            missions=ledger.missions.active(),
            holds=context.lanes.holds_in_force(),
            spent=Schedule(context).spent_tonight(),
            night_began=night_start(context.config.service),
        )


def running_and_orphaned(context: Context) -> tuple[dict[str, RunRecord], dict[str, RunRecord]]:
    """Return the runs that a process is busy with, and those whose worker has died, each by its item."""
    runs = context.ledger.runs
    live = runs.running()
    running = {record.plan.item_id: record for record in active_runs(context)}
    # A run that has ended and let go of its lock since it was listed is no orphan.
    unowned = (record for record in live if record.plan.item_id not in running)
    return running, {each.plan.item_id: each for each in unowned if runs.live(each.plan.item_id)}


def tonight(session: Session) -> Tonight:
    requests = open_requests(session)
    with session.open() as context:
        queue = list(queued_items(context))
        planned = itertools.islice(plan_queue(context, ObstacleKind.PAUSE, queue), _MOST_PLANNED)
        taken = {item.id for item in queue} | {item.id for item, _ in requests.gates}
        inbox = (item for item in context.tracker.items(Status.INBOX) if item.id not in taken)
        inbox = (item for item in inbox if not item.is_deferred_at(time.time()))
        captured = [item for item in inbox if not (item.is_deferred or context.ledger.runs.latest(item.id))]
        captured.sort(key=lambda item: -item.created_at)
        obstacles = Schedule(context).obstacles(ObstacleKind.OF_THE_SCHEDULE & ~ObstacleKind.PAUSE)
        return Tonight(
            [replace(item, project=project_of(context.config, item)) for item in queue],
            {each.item.id: each for each in planned},
            [replace(item, project=project_of(context.config, item)) for item in captured],
            requests,
            [obstacle.reason for obstacle in obstacles],
        )


def phase_at_rest(session: Session, item_id: str, status: Status | None) -> phase.Phase:
    """Return where an item stands that is neither running nor in the inbox. `status` may be unknown."""
    with session.open() as context:
        ledger = context.ledger
        mission = ledger.missions.find(item_id)  # a decision on it is stored for each of its items
        if mission and not mission.is_final:
            return phase.Phase.REOPENED
        decided = [*mission.contract.members] if mission else [item_id]
        decisions = filter(None, map(ledger.decisions.current, decided))
        decision = max(decisions, key=lambda each: each.at, default=None)
        at_rest = phase.phase_at_rest(ledger.runs.latest(item_id), decision, status)
        item = context.find_item(item_id) if status and at_rest.action == "run" else None
        return phase.Phase.DEFERRED if item and item.is_deferred_at(time.time()) else at_rest


def fingerprint_of(session: Session, item: Item, run_id: str | None) -> str:
    """Return what a decision has to bring, to show that it was made on the item with this text."""
    with session.open() as context:
        return fingerprint(context.ledger, item, run_id, with_text=True)


def decided_result(session: Session, item_id: str) -> Result | None:
    """Return the result for the row of an item that has left the inbox."""
    with session.open() as context, contextlib.suppress(UnknownItem, GitError):
        if runs := ended_runs(context.ledger, item_id):
            return build_result(
                context, context.mirror_for(runs[-1]), Subject(context.tracker.get(item_id), runs)
            )
    return None
