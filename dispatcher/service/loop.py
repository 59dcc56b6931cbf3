"""The loop of `dispatcher work`: recover, start what may start, wait, and repeat."""

import contextlib
import os
import time
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any

from loguru import logger

from dispatcher.bootstrap import open_context
from dispatcher.config import load_config
from dispatcher.config.resolved import Ambiguous
from dispatcher.context import Context, ItemUnavailable
from dispatcher.decisions.approve import AutoApprover
from dispatcher.domain.item import Task
from dispatcher.domain.record import RunRecord
from dispatcher.errors import DispatcherError, UsageError, reportable
from dispatcher.repository.batch import close_batches
from dispatcher.service.follow import follow_pull_requests
from dispatcher.service.idle_job import IdleJob
from dispatcher.service.mission_jobs import MissionJobs
from dispatcher.service.notifications import NotificationSender
from dispatcher.service.notifier import Notifier
from dispatcher.service.problems import Problems, Topic
from dispatcher.service.prune import prune_daily
from dispatcher.service.queue import Queue, kind_of_run
from dispatcher.system.heap import release_free_memory, use_one_heap
from dispatcher.system.sd_notify import SystemdNotifier
from dispatcher.system.signals import Signals
from dispatcher.worker.dispatch import dispatch
from dispatcher.worker.prepare import RunOptions
from dispatcher.worker.reattach import reattach
from dispatcher.worker.recorder import StatusCallback
from dispatcher.worker.recover import recover
from engines.contract import Interrupted

_TICK_SECONDS = 0.1
_LONGEST_REDELIVERY_SECONDS = 300
_RUNNER_WAIT_SECONDS = 30
_THREADS = 1024  # made only as needed. The queue keeps to `concurrency`, which a reload can change


@dataclass(frozen=True)
class DrainResult:
    """What one `work --drain` did."""

    records: list[RunRecord]
    errors: list[DispatcherError]  # why items could not start


class PollLoop:
    """Polls the tracker, and runs each item that may start in a thread of its own."""

    def __init__(self, context: Context, signals: Signals, on_status: StatusCallback, *, drain: bool) -> None:
        self._approve_proposals = AutoApprover()
        self._send_notifications = NotificationSender()
        self._context = context
        self._signals = signals
        self._on_status = on_status
        self._drain = drain
        self._is_stopping = False
        self._systemd = SystemdNotifier()
        self._problems = Problems(drain=drain)
        self._queue = Queue(self._problems)
        self._missions = MissionJobs(self._problems, self._stop, self._stops_runs, drain=drain)
        self._idle_job = IdleJob(self._stops_runs)
        self._running: dict[str, Future[RunRecord]] = {}
        self._lanes: dict[str, str] = {}  # the lane of each running item
        self._drained_run_ids: list[str] = []
        # For each item whose delivery is failing: since when, and when to try again.
        self._undelivered: dict[str, tuple[float, float]] = {}
        self._reloaded: list[contextlib.ExitStack] = []  # each closes the context of a reloaded config

    def serve(self) -> DrainResult:
        """Poll until told to stop or, with `drain`, until nothing is left to run."""
        use_one_heap()
        self._context.check_pages()
        self._preflight(self._context)
        self._systemd.ready()
        state_dir, pid = self._context.state_dir, str(os.getpid())
        with state_dir.lock("service", pid), contextlib.ExitStack() as until_exit:
            with ThreadPoolExecutor(_THREADS, thread_name_prefix="run") as pool:
                try:
                    self._loop(pool)
                finally:
                    self._is_stopping = True
                    self._systemd.stopping()
                    if self._is_busy:  # saving the work of its runs can take a while
                        with contextlib.suppress(OSError):  # the state directory may be why it stops
                            until_exit.enter_context(state_dir.lock("stopping", pid))
            self._context.check_files()
            self._collect()
        records = [self._context.ledger.runs.record(run_id) for run_id in self._drained_run_ids]
        records.sort(key=lambda record: record.started_at)
        self._close_reloaded(keep=0)
        return DrainResult(records, list(self._problems.errors.values()))

    @property
    def _is_busy(self) -> bool:
        return bool(self._running or self._missions.running)

    @property
    def _awaits_runners(self) -> bool:
        """Whether to wait a little longer for missing runners, which may be starting at the same moment."""
        since = self._queue.no_runner_since
        return since is not None and time.monotonic() - since < _RUNNER_WAIT_SECONDS

    def _stop(self) -> bool:
        """Return whether the loop must stop, and tell systemd's watchdog that it is alive.

        The loop calls this whenever it waits for anything under a deadline, so a call shows that it has not
        hung.
        """
        self._systemd.feed_watchdog()
        return self._signals.stop()

    def _stops_runs(self) -> bool:
        """Return whether runs must stop. An error that ends the loop also stops them, saving their trees."""
        return self._is_stopping or self._signals.stop()

    def _loop(self, pool: ThreadPoolExecutor) -> None:
        while not self._stop():
            self._context.check_files()
            if self._signals.reload_wanted:
                self._reload()
            self._poll(pool)
            if self._drain and not (self._is_busy or self._awaits_runners):
                break
            self._wait()

    def _poll(self, pool: ThreadPoolExecutor) -> None:
        step = self._problems.step
        self._queue.places.was_left = False
        with contextlib.suppress(Interrupted):
            with step("picking up the fleet's runs"):
                self._reattach_runs(pool)
            with step("recovering interrupted runs"):
                self._recover()
            with step("following pull requests"):
                follow_pull_requests(self._context, self._stop)
            with step("approving proposals"):
                self._approve_proposals(self._context, self._stop)
            with step("checking missions"):
                self._missions.start(self._context, pool)
            with step("starting items"):
                self._start_items(pool)
            if self._is_busy:
                self._idle_job.give_way()
            elif not self._idle_job.is_running:
                with step("pruning old runs"):  # it can take minutes, and no item should wait for it
                    self._prune()
                close_batches()
                release_free_memory()
                if not self._drain:
                    with step("working out unchecked lines"):
                        self._idle_job.start(self._context, pool)
            drained = self._drain and not (self._is_busy or self._awaits_runners or self._stop())
            with step("sending notifications"):
                self._send_notifications(self._context, self._stop, drained=drained)
        self._systemd.status(self._queue.why_idle or f"running: {', '.join(self._running) or 'nothing'}")

    def _start_items(self, pool: ThreadPoolExecutor) -> None:
        for item, lane, place in self._queue.startable(self._context, self._lanes, self._stop):
            self._lanes[item.id] = lane
            options = RunOptions(unattended=True, kind=kind_of_run(item), place=place)
            self._running[item.id] = pool.submit(
                dispatch, self._context, item, options, self._stops_runs, self._on_status
            )

    def _preflight(self, context: Context) -> None:
        """Check the config at the start, so that a service does not find out at night that it cannot run."""
        config = context.config
        where = context.executor.describe()
        if config.notify:
            Notifier(config.notify)
        for name, table in config.projects.items():
            if not (table.gate or config.tracker_supplies_projects):
                logger.warning("{}", config.advice_on_missing(name, "gate"))
        if self._drain:
            return
        for project in config.projects or [None]:
            with contextlib.suppress(Ambiguous):  # then each item names its lane
                task = Task(title="", project=project)
                if config.clarify_mode(project or "") != "off":
                    context.executor.check_lane(config.clarify_lane_for(task), escalate=False)
                context.executor.check_lane(config.lane_for(task), escalate=True)
        settings = config.service
        logger.info(
            "polling every {:g} s, {} at a time, {}", settings.poll_seconds, settings.concurrency, where
        )

    def _reload(self) -> None:
        """Load the config again. Runs that are under way keep the settings that they started with."""
        self._signals.reload_wanted = False
        self._idle_job.give_way()
        self._systemd.reloading()
        with contextlib.ExitStack() as opened:
            try:
                config = load_config(self._context.config.path)
                if config.service.state_dir != self._context.state_dir.root:
                    raise UsageError("state_dir can change only with a restart")
                context = opened.enter_context(open_context(config))
                self._preflight(context)
            except Exception as error:
                logger.error("the last good config stays in use: {}", reportable(error))
            else:
                self._context = context
                self._reloaded.append(opened.pop_all())
                logger.info("reloaded {}", config.path)
        self._systemd.ready()

    def _close_reloaded(self, keep: int) -> None:
        while len(self._reloaded) > keep:
            self._reloaded.pop(0).close()

    def _reattach_runs(self, pool: ThreadPoolExecutor) -> None:
        context = self._context

        def lock_and_reattach(item_id: str) -> RunRecord:
            with context.lock_item(item_id):
                return reattach(context, item_id, self._stops_runs, self._on_status)

        for plan in (record.plan for record in context.ledger.runs.running()):
            if plan.item_id in self._running or self._problems.is_deferred(Topic("item", plan.item_id)):
                continue
            if context.executor.follower(plan) and not context.is_locked(plan.item_id):
                self._lanes[plan.item_id] = plan.lane
                self._queue.places.take(plan.item_id, len(plan.candidates) or 1)
                self._running[plan.item_id] = pool.submit(lock_and_reattach, plan.item_id)

    def _recover(self) -> None:
        """Recover unfinished items. A failing delivery is next tried after as long as it has been failing."""
        now = time.monotonic()
        waiting = {item_id: times for item_id, times in self._undelivered.items() if times[1] > now}
        for item_id in recover(self._context, self._stop, skip={*self._running, *waiting}):
            since, _ = self._undelivered.get(item_id, (now, now))
            waiting[item_id] = since, now + min(now - since, _LONGEST_REDELIVERY_SECONDS)
        self._undelivered = waiting

    def _prune(self) -> None:
        self._close_reloaded(keep=1)
        try:
            prune_daily(self._context, self._stop)
        except DispatcherError as error:
            logger.warning("old runs could not be pruned: {}", error)

    def _wait(self) -> None:
        """Wait until a run ends or leaves its place, a poll is due, a signal comes or a pause is over."""
        seconds = self._context.config.service.poll_seconds
        due = time.monotonic() + (min(seconds, 2) if self._awaits_runners else seconds)
        paused = self._context.ledger.kill_switch.paused
        was_paused = paused()
        places = self._queue.places
        futures: list[Future[Any]] = [*self._running.values(), *self._missions.running.values()]
        while not (self._stop() or self._signals.reload_wanted or time.monotonic() >= due):
            if not self._is_busy:
                time.sleep(_TICK_SECONDS)
            elif wait(futures, _TICK_SECONDS, FIRST_COMPLETED).done:
                break
            self._context.check_files()
            if (was_paused and not paused()) or (places.was_left and places.free > 0):
                break
        self._context.check_files()
        self._collect()

    def _collect(self) -> None:
        self._collect_runs()
        self._missions.collect(self._context)

    def _collect_runs(self) -> None:
        for item_id, future in list(self._running.items()):
            if not future.done():
                continue
            del self._running[item_id], self._lanes[item_id]
            poll_seconds = self._context.config.service.poll_seconds
            topic = Topic("item", item_id)
            match future.exception():
                case None:
                    self._problems.clear(topic)
                    if self._drain:
                        self._drained_run_ids.append(future.result().plan.run_id)
                case ItemUnavailable() | Interrupted():
                    self._problems.defer(topic, poll_seconds)
                case error:
                    # If the run had begun, the next poll finds it orphaned, and saves its tree.
                    self._problems.fail(topic, reportable(error), poll_seconds)
