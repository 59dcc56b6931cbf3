"""Moving a mission on as far as it can go without running a gate."""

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

Transition = tuple[MissionState, str]


def reconcile(context: Context, mission: Mission, stop: ShouldStop, *, working: bool) -> Mission:
    """Only a `working` process takes it past READY, since only that one will run its items."""
    reconciler = _Reconciler(context, mission, stop, working)
    with contextlib.suppress(StaleRevision, AlreadyFinal):  # whoever got there first will tend it
        while not mission.is_final and (step := reconciler.next(mission)) != (mission.state, mission.reason):
            if step[0] is not mission.state and step[0] not in (
                MissionState.CONTRACTING,
                MissionState.PLANNING,
            ):
                logger.info("mission {} is {}", mission.id, one_line(": ".join(filter(None, step)), 300))
            moved = mission.moved_to(*step)
            # A repair that was due is decided on afresh, as things then stand.
            mission = context.ledger.missions.store(
                replace(moved, repair=None) if step[0] is MissionState.READY else moved
            )
    return mission


class _Reconciler:
    def __init__(self, context: Context, mission: Mission, stop: ShouldStop, working: bool) -> None:
        self._context = context
        self._mission = mission
        self._stop = stop
        self._working = working
        self._items = sorted({mission.id, *(item for c in mission.contracts for item in c.members)})

    def next(self, mission: Mission) -> Transition:
        state, as_it_is = mission.state, (mission.state, mission.reason)
        if mission.is_cancelled:
            return self._cancel_step(mission)
        if state is MissionState.PAUSED:
            return as_it_is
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
            return as_it_is
        return self._step_while_working(mission)

    def _step_while_working(self, mission: Mission) -> Transition:
        awaited, ledger = self._members.awaited, self._context.ledger
        waits = "; ".join(f"item {member.id}: {member.why or member.state}" for member in awaited[:3])
        match mission.state:
            case MissionState.READY:
                return MissionState.RUNNING, ""
            case MissionState.RUNNING | MissionState.WAITING if awaited:
                is_moving = self._members.having(MemberState.RUNNING, MemberState.READY)
                return (MissionState.RUNNING, "") if is_moving else (MissionState.WAITING, waits)
            case MissionState.VERIFYING | MissionState.RECOVERING if awaited:
                return MissionState.BLOCKED, f"its parts have changed. {waits}"
            case MissionState.RECOVERING if owes_repair(ledger, mission) or self._context.is_locked(
                mission.id
            ):
                return mission.state, mission.reason
            case MissionState.VERIFYING:
                return mission.state, mission.reason
        return MissionState.VERIFYING, ""

    @cached_property
    def _members(self) -> MemberStatuses:
        return member_statuses(self._context, self._mission)

    def _denial(self, mission: Mission) -> str | None:
        """Of its own gate and branch, or of a repair that is due."""
        context, name = self._context, mission.contract.project
        constraints = ConstraintChecker(
            context.config, context.ledger, name, project_of(context.config, mission, self._members), mission
        )
        if not (mission.repair and owes_repair(context.ledger, mission)) or context.ledger.runs.live(
            mission.id
        ):
            return constraints.check_gate()
        return constraints.check_run(context.config.lane_for(mission.repair.task))

    def _cancel_step(self, mission: Mission) -> Transition:
        """Its items leave the queue last, once no late effect can put one back: they would run unbound."""
        if not all(map(self._is_idle, self._items)):
            return mission.state, mission.reason
        if self._has_unknown_effects:
            is_due = mission.state is not MissionState.BLOCKED
            return (
                (MissionState.RECONCILING, "an effect may or may not have arrived")
                if is_due
                else (MissionState.CANCELING, "")
            )
        if self._still_queued:
            return MissionState.BLOCKED, f"it cannot be cancelled yet: {self._still_queued}"
        return (MissionState.CANCELING if mission.state is MissionState.BLOCKED else MissionState.ABORTED), ""

    def _is_idle(self, item_id: str) -> bool:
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
        ledger = self._context.ledger
        with contextlib.suppress(DispatcherError):
            for evidence in ledger.missions.evidence(self._mission):
                if evidence.stage is EffectStatus.UNKNOWN:
                    look_for_branch(self._context, self._mission, evidence, self._stop)
        effects = [
            effect for item in self._items for run in ledger.runs.history(item) for effect in run.effects
        ]
        pushes = ledger.missions.evidence(self._mission)
        return EffectStatus.UNKNOWN in {effect.stage for effect in effects} | {push.stage for push in pushes}

    @cached_property
    def _still_queued(self) -> str | None:
        tracker = self._context.tracker
        try:
            for item_id in self._items:
                with contextlib.suppress(UnknownItem):
                    item = tracker.get(item_id)
                    if item.status is Status.READY or item.held_by(tracker.worker):
                        tracker.move(item_id, Status.WAITING)
        except DispatcherError as error:
            return str(error)
        return None
