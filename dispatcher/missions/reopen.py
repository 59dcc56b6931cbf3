"""Sending a completed mission through verification again, once a part of it has changed."""

import contextlib
from typing import Any

from loguru import logger

from dispatcher.context import Context
from dispatcher.domain.decision import DecisionKind
from dispatcher.domain.item import Status
from dispatcher.domain.mission import Mission, MissionState
from dispatcher.domain.plan import Dependency
from dispatcher.domain.text import join_names
from dispatcher.ledger import Ledger
from dispatcher.missions.reconcile import reconcile
from dispatcher.policy.dependencies import is_merged_by_decision
from dispatcher.system.process import ShouldStop
from dispatcher.trackers.contract import Tracker, UnknownItem

_CLOSED = Status.DONE, Status.CANCELLED


def reopen_if_changed(context: Context, mission: Mission, stop: ShouldStop) -> Mission:
    """Reopen a completed mission if what it verified is no longer what would land. Return it as it is now."""
    if not _changed_parts(context, mission):
        return mission
    missions = context.ledger.missions
    with context.state_dir.lock("missions", ""):  # a whole mission is discarded or restored under this lock
        mission = missions.find(mission.id) or mission
        if not (changed := _changed_parts(context, mission)):
            return mission
        mission = missions.reopen(mission, f"item {join_names(changed)} has changed")
    logger.info("mission {} is reopened: {}", mission.id, mission.reason)
    return reconcile(context, mission, stop, working=False)


def reopen_after_decision(context: Context, item_id: str, stop: ShouldStop) -> list[str]:
    """Reopen the item's mission if the decision calls for that. Return a remark if it did."""
    mission = context.ledger.missions.of_item(item_id)
    if not mission or (reopened := reopen_if_changed(context, mission, stop)) == mission:
        return []
    return [f"Mission {mission.id} has to be verified again. It is {reopened.summary}."]


def reopen_rerun(context: Context, stop: ShouldStop) -> None:
    """Reopen the missions with a part that the ledger knows to have changed. It is cheap enough to poll."""
    ledger = context.ledger
    for mission in ledger.missions.all():
        parts = ledger.missions.evidence(mission)[-1].parts if unmerged_parts(ledger, mission) else ()
        if not all(_is_latest_result(ledger, part) for part in parts):
            reopen_if_changed(context, mission, stop)


def unmerged_parts(ledger: Ledger, mission: Mission) -> list[Dependency]:
    """Return the results that a completed mission has verified, and that have not been merged."""
    parts = ledger.missions.evidence(mission)[-1].parts if mission.state is MissionState.COMPLETED else ()
    return [part for part in parts if not is_merged_by_decision(ledger, part)]


def is_current_part(ledger: Ledger, tracker: Tracker[Any], mission: Mission, part: Dependency) -> bool:
    """Return whether a part is still its item's result, and is not set aside here or in the tracker."""
    is_repair = part.item_id == mission.id  # it has no item in the tracker
    return _is_latest_result(ledger, part) and (
        is_repair or _status(tracker, part) in (Status.REVIEW, Status.WAITING, Status.DONE)
    )


def _is_latest_result(ledger: Ledger, part: Dependency) -> bool:
    latest = ledger.runs.latest(part.item_id)
    decided = ledger.decisions.current(part.item_id)
    is_set_aside = decided and decided.verb in (DecisionKind.RETRIED, DecisionKind.DISCARDED)
    return bool(latest and latest.plan.run_id == part.run_id and not is_set_aside)


def _changed_parts(context: Context, mission: Mission) -> list[str]:
    """Return the ids of the changed parts, if the mission still has an open one.

    A part that has landed counts too: the others cannot land as a whole while it is open again.
    A mission stays as it is once one of its items has joined another, since an item can be in only one.
    """
    ledger, tracker = context.ledger, context.tracker
    parts = unmerged_parts(ledger, mission)
    decisions = (ledger.decisions.current(part.item_id) for part in parts)
    if all(decided and decided.becomes in _CLOSED for decided in decisions):  # so the tracker is not asked
        return []
    verified = ledger.missions.evidence(mission)[-1].parts
    changed = [part.item_id for part in verified if not is_current_part(ledger, tracker, mission, part)]
    if not changed or all(_status(tracker, part) in _CLOSED for part in parts):
        return []
    bound_by = (ledger.missions.of_item(item_id) for item_id in mission.contract.members)
    return changed if all(other and other.id == mission.id for other in bound_by) else []


def _status(tracker: Tracker[Any], part: Dependency) -> Status:
    with contextlib.suppress(UnknownItem):
        return tracker.get(part.item_id).status
    return Status.CANCELLED
