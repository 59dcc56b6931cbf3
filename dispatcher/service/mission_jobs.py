"""The poll loop's work on missions: advancing each, and verifying those whose items have all succeeded."""

import math
from concurrent.futures import Future, ThreadPoolExecutor

from dispatcher.context import Context, ItemUnavailable
from dispatcher.database import StateError
from dispatcher.domain.mission import MissionState
from dispatcher.errors import reportable
from dispatcher.missions.integrate import GateOutage, integrate
from dispatcher.missions.reconcile import reconcile
from dispatcher.missions.reopen import reopen_rerun
from dispatcher.policy.schedule import Schedule
from dispatcher.service.problems import Problems, Topic
from dispatcher.system.process import ShouldStop
from engines.contract import Interrupted

_OUTAGE_POLLS = 20  # between tries while the base is red, each of which takes four runs of the gate


class MissionJobs:
    def __init__(
        self, problems: Problems, stop_poll: ShouldStop, stop_jobs: ShouldStop, *, drain: bool
    ) -> None:
        self.running: dict[str, Future[None]] = {}
        self._problems = problems
        self._stop_poll = stop_poll
        self._stop_jobs = stop_jobs
        self._drain = drain

    def start(self, context: Context, pool: ThreadPoolExecutor) -> None:
        """Reconcile each active mission, and start verifying those that are ready for it."""
        reopen_rerun(context, self._stop_poll)
        for mission in context.ledger.missions.active():
            topic = Topic("mission", mission.id)
            if mission.id in self.running or self._problems.is_deferred(topic):
                continue
            try:
                mission = reconcile(context, mission, self._stop_poll, working=True)
            except (Interrupted, StateError):
                raise
            except Exception as error:
                self._problems.fail(topic, reportable(error))
                continue
            self._problems.clear(topic)
            if mission.state is MissionState.VERIFYING and Schedule(context).allows_gates():
                self.running[mission.id] = pool.submit(integrate, context, mission, self._stop_jobs)

    def collect(self, context: Context) -> None:
        """Take note of each verification that has ended."""
        poll_seconds = context.config.service.poll_seconds
        for mission_id in [key for key, future in self.running.items() if future.done()]:
            topic = Topic("mission", mission_id)
            match self.running.pop(mission_id).exception():
                case None:
                    mission = context.ledger.missions.find(mission_id)
                    if mission and mission.state is MissionState.VERIFYING:  # a condition is still unmet
                        self._problems.defer(topic, math.inf if self._drain else poll_seconds)
                case Interrupted():
                    pass
                case ItemUnavailable():
                    self._problems.defer(topic, poll_seconds)
                case GateOutage() as error:
                    self._problems.fail(topic, error, poll_seconds * _OUTAGE_POLLS)
                case error:
                    self._problems.fail(topic, reportable(error), poll_seconds)
