"""What the workers are doing now, and what they would do tonight."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from dispatcher.context import Context
from dispatcher.decisions.unapproved_gates import waiting_gates
from dispatcher.domain.item import Item, Status
from dispatcher.domain.lesson import Lesson
from dispatcher.domain.record import RunRecord
from dispatcher.policy.obstacle import ObstacleKind
from dispatcher.policy.schedule import Schedule
from dispatcher.service.status import PlannedItem, active_runs, plan_queue, service_pids

_MOST_LISTED = 30  # planning an item may take a request to the tracker


@dataclass(frozen=True)
class Activity:
    """It comes from the ledger and from locks, so it is cheap. Runs are given by their items."""

    has_service: bool
    running: Mapping[str, RunRecord]  # those that are being cross-checked too
    orphaned: Mapping[str, RunRecord]  # their worker has died

    @classmethod
    def of(cls, context: Context) -> "Activity":
        runs = context.ledger.runs
        live = runs.running()
        running = {record.plan.item_id: record for record in active_runs(context)}
        # A run that has ended and let go of its lock since it was listed is no orphan.
        unowned = (record for record in live if record.plan.item_id not in running)
        orphaned = {record.plan.item_id: record for record in unowned if runs.live(record.plan.item_id)}
        return cls(any(service_pids(context.state_dir)), running, orphaned)


@dataclass(frozen=True)
class Tonight:
    planned: Sequence[PlannedItem]
    has_more: bool
    captured: Sequence[Item]  # inbox items that no run has had, and that are not planned
    gates: Sequence[tuple[Item, str]]  # those that came over MCP, and wait for approval
    lessons: Sequence[Lesson]  # those that engines have suggested
    obstacles: Sequence[str]  # why nothing may start now, other than a pause

    @classmethod
    def of(cls, context: Context) -> "Tonight":
        planned = list(itertools.islice(plan_queue(context, ignoring=ObstacleKind.PAUSE), _MOST_LISTED + 1))
        gates = waiting_gates(context)
        taken = {each.item.id for each in planned} | {item.id for item, _ in gates}
        inbox = (item for item in context.tracker.items(Status.INBOX) if item.id not in taken)
        captured = [item for item in inbox if not (item.is_deferred or context.ledger.runs.latest(item.id))]
        obstacles = Schedule(context).obstacles(ObstacleKind.OF_THE_SCHEDULE & ~ObstacleKind.PAUSE)
        return cls(
            planned[:_MOST_LISTED],
            len(planned) > _MOST_LISTED,
            sorted(captured, key=lambda item: -item.created_at),
            gates,
            [lesson for lesson in context.ledger.lessons.all() if not lesson.is_approved],
            [obstacle.reason for obstacle in obstacles],
        )
