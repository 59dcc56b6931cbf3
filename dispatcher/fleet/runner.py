"""`dispatcher host`: take errands from the queues until told to stop."""

import contextlib
import itertools
import os
import socket
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from filelock import Timeout
from loguru import logger
from temporalio.client import Client
from temporalio.worker import PollerBehaviorSimpleMaximum, Worker

from dispatcher.attempt.preflight import check_lane
from dispatcher.config import Config, Project
from dispatcher.errors import DispatcherError, UsageError
from dispatcher.fleet.activities import Activities
from dispatcher.fleet.client import TemporalClient, Unauthorized, Unreachable
from dispatcher.fleet.recovery import recover_worktree
from dispatcher.repository.mirror import Mirror
from dispatcher.system.disk import Disk
from dispatcher.system.process import ShouldStop
from dispatcher.system.redact import Redactor
from dispatcher.system.sd_notify import SystemdNotifier
from dispatcher.system.state_dir import StateDir
from dispatcher.workspace.checkout_pool import empty_pool
from dispatcher.workspace.sandbox import choose_sandbox
from dispatcher.workspace.workspace import Workspace
from engines.contract import Interrupted

_TICK_SECONDS = 0.1
_DAY = 24 * 3600


def serve(
    config: Config, lanes: Sequence[str], *, verifies: bool, slots: int, folder: Path | None, stop: ShouldStop
) -> None:
    assert config.fleet
    for lane in lanes:
        check_lane(config, lane, escalate=False)
    for key, project in config.projects.items():
        if missing := [path for path in project.copy_paths if not (project.copy_from / path).exists()]:
            raise UsageError(
                f"projects.{key}.copy: {project.copy_from / missing[0]} does not exist on this host"
            )
    name, systemd = f"{socket.gethostname()}:{os.getpid()}", SystemdNotifier()
    hidden = config.service.state_dir, *filter(None, [config.fleet.tls_key])

    def must_stop() -> bool:
        systemd.feed_watchdog()
        return stop()

    with (
        _own_folder(config, folder) as state_dir,
        contextlib.closing(TemporalClient(config.fleet, name)) as temporal,
    ):
        config = replace(config, service=config.service.model_copy(update={"state_dir": state_dir.root}))
        activities = Activities(config, name, temporal, choose_sandbox(config), hidden, stop)
        _recover_leftovers(config, state_dir, must_stop)
        if unfit := _disk_shortage(config, state_dir):
            raise DispatcherError(unfit)
        queues = {temporal.lane_queue(lane): activities.attempt for lane in lanes}
        queues |= {temporal.verify_queue: activities.verify} if verifies else {}

        async def create(client: Client) -> list[Worker]:
            await client.count_workflows("WorkflowId = ''")  # a wrong namespace or key shows here
            return [
                Worker(
                    client,
                    task_queue=queue,
                    activities=[request],
                    activity_executor=threads,
                    max_concurrent_activities=slots,
                    activity_task_poller_behavior=PollerBehaviorSimpleMaximum(1),
                    max_heartbeat_throttle_interval=timedelta(seconds=temporal.settings.heartbeat_seconds),
                )
                for queue, request in queues.items()
            ]

        with ThreadPoolExecutor(slots * len(queues), thread_name_prefix="errand") as threads:
            try:
                workers = temporal.call(create, must_stop)
            except Unauthorized as error:
                raise UsageError(f"fleet: {error}") from None
            except Unreachable as error:
                systemd.ready()
                logger.warning("{}. Trying on", error)
                workers = temporal.call_with_retry(create, must_stop)
            systemd.ready()
            running = [temporal.run(worker.run()) for worker in workers]
            logger.info("host {} serves {}, from {}", name, ", ".join(queues), state_dir.root)
            tidied_at = time.monotonic()
            while not (must_stop() or any(future.done() for future in running)):
                time.sleep(_TICK_SECONDS)
                # Leaving is how it stops taking errands that it would only fail. A live one may go on.
                is_idle = not activities.active
                if unfit := _disk_shortage(config, state_dir) if is_idle or Disk(state_dir).is_full else None:
                    break
                if time.monotonic() - tidied_at > _DAY and is_idle:
                    _recover_leftovers(config, state_dir, must_stop)
                    tidied_at = time.monotonic()
            systemd.stopping()
            for worker in workers:
                temporal.run(worker.shutdown())
            failures = list(filter(None, (future.exception() for future in running)))
    if unfit:
        raise DispatcherError(unfit)
    if failures:
        raise DispatcherError(f"Temporal turned this host away: {failures[0].__cause__ or failures[0]}")


def _disk_shortage(config: Config, state_dir: StateDir) -> str | None:
    disk, wanted = Disk(state_dir), config.service.min_free_mb
    if disk.shortage(wanted):
        empty_pool(state_dir.checkout_pool)
    return disk.shortage(max(wanted, 1))


@contextlib.contextmanager
def _own_folder(config: Config, given: Path | None) -> Iterator[StateDir]:
    """No two hosts share one, or a frozen host would hold the locks that its successor needs."""
    if not given:
        StateDir(config.service.state_dir).create()
    numbered = (config.service.state_dir / "hosts" / str(number) for number in itertools.count(1))
    for state_dir in map(StateDir, [given.resolve()] if given else numbered):
        if state_dir.ledger.exists():
            raise UsageError(
                f"--state-dir: {state_dir.root} is a coordinator's. Give a host a folder of its own"
            )
        state_dir.create()
        try:
            lock = state_dir.lock("host", "").acquire(timeout=0)
        except Timeout:
            continue
        with lock:
            yield state_dir
        return
    raise UsageError(f"--state-dir: another host is using {given}. Give each a folder of its own")


def _recover_leftovers(config: Config, state_dir: StateDir, stop: ShouldStop) -> None:
    """Save what the last host in this folder was working on, and let go of what no ref holds."""
    for path in state_dir.root.glob("mirrors/*.git"):
        project = config.projects.get(path.stem, Project())
        mirror, redact = Mirror(state_dir, path.stem, project), Redactor.of(project, *config.lanes.values())
        with contextlib.suppress(Timeout, Interrupted, DispatcherError):
            for name in (logs.name for logs in state_dir.root.glob("runs/*")):
                if mirror.refs(f"refs/dispatcher/{name}"):
                    with state_dir.lock("run", name).acquire(timeout=0):
                        recover_worktree(Workspace(state_dir, mirror, name, redact))
            mirror.collect_garbage(stop)
