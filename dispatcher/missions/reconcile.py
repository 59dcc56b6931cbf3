"""Advancing a mission as far as it can go without running a gate."""

import contextlib
from dataclasses import replace
from functools import cached_property

from loguru import logger

from dispatcher.context import Context, ItemUnavailable
from dispatcher.domain.effect import EffectStatus
from dispatcher.domain.item import Status
from dispatcher.domain.mission import Mission, MissionState
from dispatcher.domain.state_machine import AlreadyFinal, StaleRevision
from dispatcher.domain.text import one_line
from dispatcher.errors import DispatcherError
from dispatcher.missions.integrate import look_for_branch, project_of
from dispatcher.missions.members import MemberState, MemberStatuses, member_statuses
from dispatcher.missions.tracker import owes_repair
from dispatcher.policy.constraints import ConstraintChecker
from dispatcher.system.process import ShouldStop
from dispatcher.trackers.contract import UnknownItem
from dispatcher.worker.recover import recover_item

Transition = tuple[MissionState, str]  # the next state, and the reason for it

_UNLOGGED_STATES = MissionState.CONTRACTING, MissionState.PLANNING


def reconcile(context: Context, mission: Mission, stop: ShouldStop, *, working: bool) -> Mission:
    """Store one transition after another until none is due, and return the mission.

    Only a `working` process takes it past READY, since only that one will run its items.
    """
    reconciler = _Reconciler(context, mission, stop, working)
    with contextlib.suppress(StaleRevision, AlreadyFinal):  # another process is advancing it
        while not mission.is_final:
            state, reason = reconciler.next_transition(mission)
            if (state, reason) == (mission.state, mission.reason):
                break
            if state is not mission.state and state not in _UNLOGGED_STATES:
                summary = ": ".join(filter(None, (state, reason)))
                logger.info("mission {} is {}", mission.id, one_line(summary, 300))
            moved = mission.moved_to(state, reason)
            if state is MissionState.READY:  # whether a repair is still needed will be decided afresh
                moved = replace(moved, repair=None)
            mission = context.ledger.missions.store(moved)
    return mission


class _Reconciler:
    """Chooses a mission's transitions. It caches what it reads, so it lasts for one `reconcile` only."""

    def __init__(self, context: Context, mission: Mission, stop: ShouldStop, working: bool) -> None:
        self._context = context
        self._mission = mission
        self._stop = stop
        self._working = working
        self._item_ids = sorted({mission.id, *(item for c in mission.contracts for item in c.members)})

    def next_transition(self, mission: Mission) -> Transition:
        state = mission.state
        unchanged = mission.state, mission.reason
        if mission.is_cancelled:
            return self._cancel_step(mission)
        if state is MissionState.PAUSED:
            return unchanged
        if mission.approved:
            return MissionState.AWAITING_APPROVAL, "its contract has been widened"
        if state in (MissionState.CREATED, MissionState.AWAITING_APPROVAL):
            return MissionState.CONTRACTING, ""
        if constraint_error := mission.contract.constraint_error:
            return MissionState.BLOCKED, constraint_error
        if state is MissionState.CONTRACTING:
            return MissionState.PLANNING, ""
        if blocking_reason := self._members.blocking_reason or self._denial(mission):
            return MissionState.BLOCKED, blocking_reason
        if state in (MissionState.BLOCKED, MissionState.PLANNING):
            return MissionState.CONTRACTING if state is MissionState.BLOCKED else MissionState.READY, ""
        if not self._working:
            return unchanged
        return self._step_while_working(mission)

    def _step_while_working(self, mission: Mission) -> Transition:
        awaited = self._members.awaited
        waits = "; ".join(f"item {member.id}: {member.why or member.state}" for member in awaited[:3])
        match mission.state:
            case MissionState.READY:
                return MissionState.RUNNING, ""
            case MissionState.RUNNING | MissionState.WAITING if awaited:
                is_moving = self._members.having(MemberState.RUNNING, MemberState.READY)
                return (MissionState.RUNNING, "") if is_moving else (MissionState.WAITING, waits)
            case MissionState.VERIFYING | MissionState.RECOVERING if awaited:
                return MissionState.BLOCKED, f"its parts have changed. {waits}"
            case MissionState.RECOVERING if self._is_repairing(mission):
                return mission.state, mission.reason
            case MissionState.VERIFYING:
                return mission.state, mission.reason
        return MissionState.VERIFYING, ""

    def _is_repairing(self, mission: Mission) -> bool:
        return owes_repair(self._context.ledger, mission) or self._context.is_locked(mission.id)

    @cached_property
    def _members(self) -> MemberStatuses:
        return member_statuses(self._context, self._mission)

    def _denial(self, mission: Mission) -> str | None:
        """Return why a constraint forbids the mission's own gate and branch, or a repair that is due."""
        config, ledger = self._context.config, self._context.ledger
        project = project_of(config, mission, self._members)
        constraints = ConstraintChecker(self._context, mission.contract.project, project, mission)
        if not (mission.repair and owes_repair(ledger, mission)) or ledger.runs.live(mission.id):
            return constraints.why_gate_denied()
        return constraints.why_run_denied(config.lane_for(mission.repair.task))

    def _cancel_step(self, mission: Mission) -> Transition:
        """Return the next transition of a mission that is being cancelled.

        Its items leave the queue last, when no late effect can put one back. One that was put back would run
        without the mission's constraints.
        """
        if not all(map(self._is_idle, self._item_ids)):
            return mission.state, mission.reason
        if self._has_unknown_effects:
            if mission.state is MissionState.BLOCKED:
                return MissionState.CANCELING, ""
            return MissionState.RECONCILING, "an effect may or may not have arrived"
        if self._dequeue_error:
            return MissionState.BLOCKED, f"it cannot be cancelled yet: {self._dequeue_error}"
        return (MissionState.CANCELING if mission.state is MissionState.BLOCKED else MissionState.ABORTED), ""

    def _is_idle(self, item_id: str) -> bool:
        """Recover the item once if it is unfinished, and return whether nothing is running it."""
        context = self._context
        try:
            with context.lock_item(item_id), contextlib.suppress(DispatcherError):
                if item_id in self._unfinished:
                    self._unfinished.discard(item_id)
                    recover_item(context, item_id, self._stop)
        except ItemUnavailable:
            return False
        return context.ledger.runs.live(item_id) is None

    @cached_property
    def _unfinished(self) -> set[str]:
        return self._context.ledger.runs.unfinished_items()

    @cached_property
    def _has_unknown_effects(self) -> bool:
        """Whether any effect may or may not have arrived, after looking for the mission's own branches."""
        ledger = self._context.ledger
        with contextlib.suppress(DispatcherError):
            for evidence in ledger.missions.evidence(self._mission):
                if evidence.stage is EffectStatus.UNKNOWN:
                    look_for_branch(self._context, self._mission, evidence, self._stop)
        effects = [
            effect for item in self._item_ids for run in ledger.runs.history(item) for effect in run.effects
        ]
        pushes = ledger.missions.evidence(self._mission)
        return EffectStatus.UNKNOWN in {effect.stage for effect in effects} | {push.stage for push in pushes}

    @cached_property
    def _dequeue_error(self) -> str | None:
        """Take the mission's items out of the queue, once. The value is the error if that failed."""
        tracker = self._context.tracker
        try:
            for item_id in self._item_ids:
                with contextlib.suppress(UnknownItem):
                    item = tracker.get(item_id)
                    if item.status is Status.READY or item.held_by(tracker.worker):
                        tracker.move(item_id, Status.WAITING)
        except DispatcherError as error:
            return str(error)
        return None
