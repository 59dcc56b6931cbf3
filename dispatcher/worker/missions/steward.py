"""Moving a mission on as far as it can go without running a gate."""

import contextlib
from dataclasses import replace
from functools import cached_property

from loguru import logger

from dispatcher.domain.effect import Stage
from dispatcher.domain.item import Status
from dispatcher.domain.machine import Stale, Terminal
from dispatcher.domain.mission import Mission, Phase
from dispatcher.domain.text import one_line
from dispatcher.errors import DispatcherError
from dispatcher.trackers.contract import UnknownItem
from dispatcher.worker.bounds import Bounds
from dispatcher.worker.missions.as_items import owes_repair
from dispatcher.worker.missions.integrate import look_for_branch, project_of
from dispatcher.worker.missions.survey import Footing, Survey, survey
from dispatcher.worker.recover import settle
from dispatcher.worker.worker import Taken, Worker
from dispatcher.workspace.process import Stop

Step = tuple[Phase, str]


def tend(worker: Worker, mission: Mission, stop: Stop, *, working: bool) -> Mission:
    """Only a `working` process takes it past READY, since only that one will run its items."""
    steward = _Steward(worker, mission, stop, working)
    with contextlib.suppress(Stale, Terminal):  # whoever got there first will tend it
        while not mission.is_final and (step := steward.next(mission)) != (mission.state, mission.reason):
            if step[0] is not mission.state and step[0] not in (Phase.CONTRACTING, Phase.PLANNING):
                logger.info("mission {} is {}", mission.id, one_line(": ".join(filter(None, step)), 300))
            moved = mission.because(*step)
            # A repair that was due is decided on afresh, as things then stand.
            mission = worker.ledger.missions.store(
                replace(moved, repair=None) if step[0] is Phase.READY else moved
            )
    return mission


class _Steward:
    def __init__(self, worker: Worker, mission: Mission, stop: Stop, working: bool) -> None:
        self._worker = worker
        self._mission = mission
        self._stop = stop
        self._working = working
        self._items = sorted({mission.id, *(item for c in mission.contracts for item in c.members)})

    def next(self, mission: Mission) -> Step:
        state, as_it_is = mission.state, (mission.state, mission.reason)
        if mission.is_cancelled:
            return self._wind_up(mission)
        if state is Phase.PAUSED:
            return as_it_is
        if mission.approved:
            return Phase.AWAITING_APPROVAL, "its contract has been widened"
        if state in (Phase.CREATED, Phase.AWAITING_APPROVAL):
            return Phase.CONTRACTING, ""
        if flaw := mission.contract.flaw:
            return Phase.BLOCKED, flaw
        if state is Phase.CONTRACTING:
            return Phase.PLANNING, ""
        if impediment := self._survey.impediment or self._denial(mission):
            return Phase.BLOCKED, impediment
        if state in (Phase.BLOCKED, Phase.PLANNING):
            return Phase.CONTRACTING if state is Phase.BLOCKED else Phase.READY, ""
        if not self._working:
            return as_it_is
        return self._at_work(mission)

    def _at_work(self, mission: Mission) -> Step:
        awaited, ledger = self._survey.awaited, self._worker.ledger
        waits = "; ".join(f"item {member.id}: {member.why or member.footing}" for member in awaited[:3])
        match mission.state:
            case Phase.READY:
                return Phase.RUNNING, ""
            case Phase.RUNNING | Phase.WAITING if awaited:
                is_moving = self._survey.having(Footing.RUNNING, Footing.READY)
                return (Phase.RUNNING, "") if is_moving else (Phase.WAITING, waits)
            case Phase.VERIFYING | Phase.RECOVERING if awaited:
                return Phase.BLOCKED, f"its parts have changed. {waits}"
            case Phase.RECOVERING if owes_repair(ledger, mission) or self._worker.is_owned(mission.id):
                return mission.state, mission.reason
            case Phase.VERIFYING:
                return mission.state, mission.reason
        return Phase.VERIFYING, ""

    @cached_property
    def _survey(self) -> Survey:
        return survey(self._worker, self._mission)

    def _denial(self, mission: Mission) -> str | None:
        """Of its own gate and branch, or of a repair that is due."""
        worker, name = self._worker, mission.contract.project
        bounds = Bounds(worker, name, project_of(worker, mission, self._survey), mission)
        if not (mission.repair and owes_repair(worker.ledger, mission)) or worker.ledger.runs.live(
            mission.id
        ):
            return bounds.on_gate()
        return bounds.on_dispatch(worker.config.lane_for(mission.repair.task))

    def _wind_up(self, mission: Mission) -> Step:
        """Its items leave the queue last, once no late effect can put one back: they would run unbound."""
        if not all(map(self._is_at_rest, self._items)):
            return mission.state, mission.reason
        if self._has_unknown_effects:
            is_due = mission.state is not Phase.BLOCKED
            return (
                (Phase.RECONCILING, "an effect may or may not have arrived")
                if is_due
                else (Phase.CANCELING, "")
            )
        if self._still_queued:
            return Phase.BLOCKED, f"it cannot be cancelled yet: {self._still_queued}"
        return (Phase.CANCELING if mission.state is Phase.BLOCKED else Phase.ABORTED), ""

    def _is_at_rest(self, item_id: str) -> bool:
        worker = self._worker
        try:
            with worker.owning(item_id), contextlib.suppress(DispatcherError):
                if item_id in self._unfinished:
                    self._unfinished.discard(item_id)
                    settle(worker, item_id, self._stop)
        except Taken:
            return False
        return worker.ledger.runs.live(item_id) is None

    @cached_property
    def _unfinished(self) -> set[str]:
        return self._worker.ledger.runs.unfinished_items()

    @cached_property
    def _has_unknown_effects(self) -> bool:
        ledger = self._worker.ledger
        with contextlib.suppress(DispatcherError):
            for evidence in ledger.missions.evidence(self._mission):
                if evidence.stage is Stage.UNKNOWN:
                    look_for_branch(self._worker, self._mission, evidence, self._stop)
        effects = [
            effect for item in self._items for run in ledger.runs.history(item) for effect in run.effects
        ]
        pushes = ledger.missions.evidence(self._mission)
        return Stage.UNKNOWN in {effect.stage for effect in effects} | {push.stage for push in pushes}

    @cached_property
    def _still_queued(self) -> str | None:
        tracker = self._worker.tracker
        try:
            for item_id in self._items:
                with contextlib.suppress(UnknownItem):
                    item = tracker.get(item_id)
                    if item.status is Status.READY or item.held_by(tracker.worker):
                        tracker.move(item_id, Status.WAITING)
        except DispatcherError as error:
            return str(error)
        return None
