"""`dispatcher host`: a runner that takes activities from Temporal's queues until it is told to stop."""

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
from dispatcher.environments.reclaim import make_room, remove_expired
from dispatcher.errors import DispatcherError, UsageError
from dispatcher.fleet.activities import Activities
from dispatcher.fleet.client import TemporalClient, Unauthorized, Unreachable
from dispatcher.fleet.recovery import recover_worktree
from dispatcher.repository.batch import close_batches
from dispatcher.repository.mirror import Mirror
from dispatcher.system.copied_files import plain_paths
from dispatcher.system.disk import Disk
from dispatcher.system.process import ShouldStop
from dispatcher.system.redact import Redactor
from dispatcher.system.sd_notify import SystemdNotifier
from dispatcher.system.state_dir import StateDir
from dispatcher.workspace.sandbox import choose_sandbox
from dispatcher.workspace.workspace import Workspace
from engines.contract import Interrupted

_TICK_SECONDS = 0.1
_DAY_SECONDS = 24 * 3600


def serve(
    config: Config, lanes: Sequence[str], *, verifies: bool, slots: int, folder: Path | None, stop: ShouldStop
) -> None:
    """Run attempts on these lanes and, if `verifies`, verifications, until `stop`.

    `slots` is how many activities each queue may run at once. `folder` is the runner's state directory; by
    default it takes the first free one under `hosts/`.
    """
    assert config.fleet
    for lane in lanes:
        check_lane(config, lane, escalate=False)
    for key, project in config.projects.items():
        if missing := [path for path in plain_paths(project) if not (project.copy_from / path).exists()]:
            raise UsageError(
                f"projects.{key}.copy: {project.copy_from / missing[0]} does not exist on this host"
            )
    name = f"{socket.gethostname()}:{os.getpid()}"
    systemd = SystemdNotifier()
    hidden = config.service.state_dir, *filter(None, [config.fleet.tls_key])

    def must_stop() -> bool:
        systemd.feed_watchdog()
        return stop()

    with (
        _lock_state_dir(config, folder) as state_dir,
        contextlib.closing(TemporalClient(config.fleet, name)) as temporal,
    ):
        config = replace(config, service=config.service.model_copy(update={"state_dir": state_dir.root}))
        activities = Activities(config, name, temporal, choose_sandbox(config), hidden, stop)
        _recover_leftovers(config, state_dir, must_stop)
        if shortage := _disk_shortage(config, state_dir):
            raise DispatcherError(shortage)
        queues = {temporal.lane_queue(lane): activities.attempt for lane in lanes}
        if verifies:
            queues[temporal.verify_queue] = activities.verify

        async def create(client: Client) -> list[Worker]:
            await client.count_workflows("WorkflowId = ''")  # a wrong namespace or key shows here
            return [
                Worker(
                    client,
                    task_queue=queue,
                    activities=[activity],
                    activity_executor=threads,
                    max_concurrent_activities=slots,
                    activity_task_poller_behavior=PollerBehaviorSimpleMaximum(1),
                    max_heartbeat_throttle_interval=timedelta(seconds=temporal.settings.heartbeat_seconds),
                )
                for queue, activity in queues.items()
            ]

        with ThreadPoolExecutor(slots * len(queues), thread_name_prefix="activity") as threads:
            try:
                workers = temporal.call(create, must_stop)
            except Unauthorized as error:
                raise UsageError(f"fleet: {error}") from None
            except Unreachable:
                systemd.ready()
                workers = temporal.call_with_retry(create, must_stop)
            systemd.ready()
            running = [temporal.run(worker.run()) for worker in workers]
            logger.info("host {} serves {}, from {}", name, ", ".join(queues), state_dir.root)
            recovered_at = time.monotonic()
            while not (must_stop() or any(future.done() for future in running)):
                time.sleep(_TICK_SECONDS)
                # A runner that is short of disk exits, so as to take no activities that it would only fail.
                # A running activity may go on until the disk is full.
                is_idle = not activities.active
                shortage = _disk_shortage(config, state_dir) if is_idle or Disk(state_dir).is_full else None
                if shortage:
                    break
                if is_idle:
                    close_batches()
                if time.monotonic() - recovered_at > _DAY_SECONDS and is_idle:
                    _recover_leftovers(config, state_dir, must_stop)
                    recovered_at = time.monotonic()
            systemd.stopping()
            for worker in workers:
                temporal.run(worker.shutdown())
            failures = list(filter(None, (future.exception() for future in running)))
    if shortage:
        raise DispatcherError(shortage)
    if failures:
        raise DispatcherError(f"Temporal turned this host away: {failures[0].__cause__ or failures[0]}")


def _disk_shortage(config: Config, state_dir: StateDir) -> str | None:
    wanted = config.service.min_free_mb
    make_room(state_dir, wanted)
    return Disk(state_dir).shortage(max(wanted, 1))


@contextlib.contextmanager
def _lock_state_dir(config: Config, given: Path | None) -> Iterator[StateDir]:
    """Lock a state directory for this runner alone: the given one, or the first free numbered one.

    If two runners shared one, a frozen runner would hold the locks that its successor needs.
    """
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
    """Save what the last runner in this folder was working on, and prune its mirrors and environments."""
    remove_expired(state_dir)
    for path in state_dir.root.glob("mirrors/*.git"):
        project = config.projects.get(path.stem, Project())
        mirror = Mirror(state_dir, path.stem, project)
        redact = Redactor.of(project, *config.lanes.values())
        with contextlib.suppress(Timeout, Interrupted, DispatcherError):
            for name in (logs.name for logs in state_dir.root.glob("runs/*")):
                for owner in (mirror, mirror.hidden_store):
                    if owner.refs(f"refs/dispatcher/{name}"):
                        with state_dir.lock("run", name).acquire(timeout=0):
                            recover_worktree(Workspace(state_dir, owner, name, redact))
            mirror.collect_garbage(stop)
