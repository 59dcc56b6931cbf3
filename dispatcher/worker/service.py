"""The polling service: recover, start what may start, wait, and again."""

import contextlib
import math
import os
import time
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any, Protocol

from loguru import logger

from dispatcher.config import load_config
from dispatcher.config.settings import Ambiguous
from dispatcher.database import StateError
from dispatcher.domain.item import Task
from dispatcher.domain.mission import Phase
from dispatcher.domain.record import Plan, Record
from dispatcher.errors import DispatcherError, UsageError, reportable
from dispatcher.worker.announce import Announcer
from dispatcher.worker.dispatch import dispatch
from dispatcher.worker.journal import Onlooker
from dispatcher.worker.lanes import check_lane
from dispatcher.worker.missions.integrate import integrate
from dispatcher.worker.missions.steward import tend
from dispatcher.worker.night import Night
from dispatcher.worker.prune import prune_daily
from dispatcher.worker.queue import Queue
from dispatcher.worker.recover import recover
from dispatcher.worker.see_through import rejoin
from dispatcher.worker.signals import Signals
from dispatcher.worker.systemd import Systemd
from dispatcher.worker.worker import Taken, Worker, open_worker
from dispatcher.workspace.process import Stop
from engines.contract import Interrupted

_TICK_SECONDS = 0.1
_LONGEST_REDELIVERY_SECONDS = 300
_HOSTS_SECONDS = 30
_THREADS = 1024  # made only as needed. The queue keeps to `concurrency`, which a reload can change


class AfterPoll(Protocol):
    def __call__(self, worker: Worker, stop: Stop, *, drained: bool) -> None: ...


@dataclass(frozen=True)
class Shift:
    """What one `work --drain` did."""

    records: list[Record]
    errors: list[DispatcherError]  # why items could not start


class Service:
    def __init__(
        self,
        worker: Worker,
        signals: Signals,
        onlooker: Onlooker,
        *,
        drain: bool,
        after_poll: AfterPoll | None = None,
    ) -> None:
        self._after_poll = after_poll
        self._worker = worker
        self._signals = signals
        self._onlooker = onlooker
        self._drain = drain
        self._is_stopping = False
        self._systemd = Systemd()
        self._queue = Queue(drain=drain)
        self._running: dict[str, Future[Record]] = {}
        self._integrating: dict[str, Future[None]] = {}
        self._lanes: dict[str, str] = {}  # of the running items
        self._ran: list[str] = []
        self._undelivered: dict[str, tuple[float, float]] = {}  # since when, and when to try again
        self._reloaded: list[contextlib.ExitStack] = []  # what the workers of later configs hold open

    def serve(self) -> Shift:
        self._worker.check_pages()
        self._preflight(self._worker)
        self._systemd.ready()
        with self._worker.layout.lock("service", str(os.getpid())):
            with ThreadPoolExecutor(_THREADS, thread_name_prefix="run") as pool:
                try:
                    self._loop(pool)
                finally:
                    self._is_stopping = True
                    self._systemd.stopping()
            self._worker.check_files()
            self._collect()
        records = [self._worker.ledger.runs.record(run_id) for run_id in self._ran]
        self._close_reloaded(keep=0)
        return Shift(records, list(self._queue.errors.values()))

    @property
    def _is_busy(self) -> bool:
        return bool(self._running or self._integrating)

    @property
    def _awaits_hosts(self) -> bool:
        """They may be starting at the same moment."""
        since = self._queue.unmanned_since
        return since is not None and time.monotonic() - since < _HOSTS_SECONDS

    def _stop(self) -> bool:
        """The poll loop asks this whenever it waits, under a deadline, for anything. So it is still alive."""
        self._systemd.feed_watchdog()
        return self._signals.stop()

    def _stops_runs(self) -> bool:
        """Runs also end, and save their trees, when an error ends the loop."""
        return self._is_stopping or self._signals.stop()

    def _loop(self, pool: ThreadPoolExecutor) -> None:
        while not self._stop():
            self._worker.check_files()
            if self._signals.reload_wanted:
                self._reload()
            self._poll(pool)
            if self._drain and not (self._is_busy or self._awaits_hosts):
                break
            self._wait()

    def _poll(self, pool: ThreadPoolExecutor) -> None:
        step = self._queue.step
        with contextlib.suppress(Interrupted):
            with step("picking up the fleet's runs"):
                self._pick_up_remote_runs(pool)
            with step("recovering interrupted runs"):
                self._recover()
            with step("checking missions"):
                self._tend_missions(pool)
            with step("starting items"):
                self._start_items(pool)
            if not self._is_busy:  # collecting garbage can take minutes, and no item should wait for it
                with step("pruning old runs"):
                    self._prune()
            if self._after_poll:
                drained = self._drain and not (self._is_busy or self._awaits_hosts or self._stop())
                with step("sending notifications"):
                    self._after_poll(self._worker, self._stop, drained=drained)
        self._systemd.status(self._queue.bar or f"running: {', '.join(self._running) or 'nothing'}")

    def _start_items(self, pool: ThreadPoolExecutor) -> None:
        for item, lane in self._queue.startable(self._worker, self._lanes, self._stop):
            self._lanes[item.id] = lane
            self._running[item.id] = pool.submit(
                dispatch, self._worker, item, self._stops_runs, self._onlooker, unattended=True
            )

    def _preflight(self, worker: Worker) -> None:
        """A service that will wait for items must not find out at night that it cannot run them."""
        config = worker.config
        sandbox = "on a fleet" if worker.fleet else "in the sandbox" if worker.sandbox else "with no sandbox"
        if config.notify:
            Announcer(config.notify)
        if self._drain:
            return
        for project in () if config.fleet else config.projects or [None]:
            with contextlib.suppress(Ambiguous):  # then each item names its lane
                check_lane(config, config.lane_for(Task(title="", project=project)), escalate=True)
        settings = config.service
        logger.info(
            "polling every {:g} s, {} at a time, {}", settings.poll_seconds, settings.concurrency, sandbox
        )

    def _reload(self) -> None:
        """Runs that are under way keep the settings that they started with."""
        self._signals.reload_wanted = False
        self._systemd.reloading()
        with contextlib.ExitStack() as opened:
            try:
                config = load_config(self._worker.config.path)
                if config.service.state_dir != self._worker.layout.root:
                    raise UsageError("state_dir can change only with a restart")
                worker = opened.enter_context(open_worker(config))
                self._preflight(worker)
            except Exception as error:
                logger.error("the last good config stays in use: {}", reportable(error))
            else:
                self._worker = worker
                self._reloaded.append(opened.pop_all())
                logger.info("reloaded {}", config.path)
        self._systemd.ready()

    def _close_reloaded(self, keep: int) -> None:
        while len(self._reloaded) > keep:
            self._reloaded.pop(0).close()

    def _pick_up_remote_runs(self, pool: ThreadPoolExecutor) -> None:
        worker = self._worker

        def pick_up(plan: Plan) -> Record:
            with worker.owning(plan.item_id):
                if not worker.ledger.runs.live(plan.item_id):
                    raise Taken(f"item {plan.item_id} has just ended")
                return rejoin(worker, plan.item_id, self._stops_runs, self._onlooker)

        for plan in (record.plan for record in worker.ledger.runs.running() if worker.fleet):
            is_known = plan.item_id in self._running or self._queue.is_put_off(plan.item_id)
            if plan.is_remote and not (is_known or worker.is_owned(plan.item_id)):
                self._lanes[plan.item_id], self._running[plan.item_id] = plan.lane, pool.submit(pick_up, plan)

    def _recover(self) -> None:
        """A delivery that keeps failing waits as long again as it has been failing."""
        now = time.monotonic()
        waiting = {item_id: times for item_id, times in self._undelivered.items() if times[1] > now}
        for item_id in recover(self._worker, self._stop, skip={*self._running, *waiting}):
            since, _ = self._undelivered.get(item_id, (now, now))
            waiting[item_id] = since, now + min(now - since, _LONGEST_REDELIVERY_SECONDS)
        self._undelivered = waiting

    def _tend_missions(self, pool: ThreadPoolExecutor) -> None:
        worker = self._worker
        for mission in worker.ledger.missions.active():
            if mission.id in self._integrating or self._queue.is_put_off(_whole_of(mission.id)):
                continue
            try:
                mission = tend(worker, mission, self._stop, working=True)
            except (Interrupted, StateError):
                raise
            except Exception as error:
                self._queue.failed(_whole_of(mission.id), reportable(error), 0)
                continue
            self._queue.cleared(_whole_of(mission.id))
            night = Night(worker)
            if mission.state is Phase.VERIFYING and not (
                night.paused() or night.closed() or night.short_of_disk()
            ):
                self._integrating[mission.id] = pool.submit(integrate, worker, mission, self._stops_runs)

    def _prune(self) -> None:
        self._close_reloaded(keep=1)
        try:
            prune_daily(self._worker, self._stop)
        except DispatcherError as error:
            logger.warning("old runs could not be pruned: {}", error)

    def _wait(self) -> None:
        """Until a run ends, the next poll is due, a signal comes, or a pause is over."""
        seconds = self._worker.config.service.poll_seconds
        due = time.monotonic() + (min(seconds, 2) if self._awaits_hosts else seconds)
        paused = self._worker.ledger.halts.paused
        was_paused = paused()
        futures: list[Future[Any]] = [*self._running.values(), *self._integrating.values()]
        while not (self._stop() or self._signals.reload_wanted or time.monotonic() >= due):
            if not self._is_busy:
                time.sleep(_TICK_SECONDS)
            elif wait(futures, _TICK_SECONDS, FIRST_COMPLETED).done:
                break
            self._worker.check_files()
            if was_paused and not paused():
                break
        self._worker.check_files()
        self._collect()

    def _collect(self) -> None:
        self._collect_runs()
        self._collect_missions()

    def _collect_missions(self) -> None:
        poll_seconds = self._worker.config.service.poll_seconds
        for mission_id in [key for key, future in self._integrating.items() if future.done()]:
            match self._integrating.pop(mission_id).exception():
                case None if (
                    now := self._worker.ledger.missions.find(mission_id)
                ) and now.state is Phase.VERIFYING:
                    self._queue.put_off(_whole_of(mission_id), math.inf if self._drain else poll_seconds)
                case None | Interrupted():
                    pass
                case Taken():
                    self._queue.put_off(_whole_of(mission_id), poll_seconds)
                case error:
                    self._queue.failed(_whole_of(mission_id), reportable(error), poll_seconds)

    def _collect_runs(self) -> None:
        for item_id, future in list(self._running.items()):
            if not future.done():
                continue
            del self._running[item_id], self._lanes[item_id]
            poll_seconds = self._worker.config.service.poll_seconds
            match future.exception():
                case None:
                    self._queue.cleared(item_id)
                    if self._drain:
                        self._ran.append(future.result().plan.run_id)
                case Taken() | Interrupted():
                    self._queue.put_off(item_id, poll_seconds)
                case error:
                    # If the run had begun, the next poll finds it without an owner, and saves its tree.
                    self._queue.failed(item_id, reportable(error), poll_seconds)


def _whole_of(mission_id: str) -> str:
    """Its name in the queue, where its own id stands for its repair."""
    return f"{mission_id} as a whole"
