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

from dispatcher.config import Config, Project
from dispatcher.errors import DispatcherError, UsageError
from dispatcher.worker.fleet.errands import Errands
from dispatcher.worker.fleet.leftovers import salvage
from dispatcher.worker.fleet.link import Link, NoAnswer, TurnedAway
from dispatcher.worker.lanes import check_lane
from dispatcher.worker.systemd import Systemd
from dispatcher.worker.worker import choose_sandbox
from dispatcher.workspace.commands import Site
from dispatcher.workspace.disk import Disk
from dispatcher.workspace.layout import Layout
from dispatcher.workspace.mirror import Mirror
from dispatcher.workspace.process import Stop
from dispatcher.workspace.redact import Redactor
from dispatcher.workspace.spares import drop_spares
from engines.contract import Interrupted

_TICK_SECONDS = 0.1
_DAY = 24 * 3600


def serve(
    config: Config, lanes: Sequence[str], *, verifies: bool, slots: int, state_dir: Path | None, stop: Stop
) -> None:
    assert config.fleet
    for lane in lanes:
        check_lane(config, lane, escalate=False)
    for key, project in config.projects.items():
        if missing := [path for path in project.copy_paths if not (project.copy_from / path).exists()]:
            raise UsageError(
                f"projects.{key}.copy: {project.copy_from / missing[0]} does not exist on this host"
            )
    name, systemd = f"{socket.gethostname()}:{os.getpid()}", Systemd()
    hidden = config.service.state_dir, *filter(None, [config.fleet.tls_key])

    def must_stop() -> bool:
        systemd.feed_watchdog()
        return stop()

    with _own_folder(config, state_dir) as layout, contextlib.closing(Link(config.fleet, name)) as link:
        config = replace(config, service=config.service.model_copy(update={"state_dir": layout.root}))
        errands = Errands(config, name, link, choose_sandbox(config), hidden, stop)
        _tidy(config, layout, must_stop)
        if unfit := _unfit(config, layout):
            raise DispatcherError(unfit)
        queues = {link.lane_queue(lane): errands.attempt for lane in lanes}
        queues |= {link.verify_queue: errands.verify} if verifies else {}

        async def create(client: Client) -> list[Worker]:
            await client.count_workflows("WorkflowId = ''")  # a wrong namespace or key shows here
            return [
                Worker(
                    client,
                    task_queue=queue,
                    activities=[errand],
                    activity_executor=threads,
                    max_concurrent_activities=slots,
                    activity_task_poller_behavior=PollerBehaviorSimpleMaximum(1),
                    max_heartbeat_throttle_interval=timedelta(seconds=link.settings.heartbeat_seconds),
                )
                for queue, errand in queues.items()
            ]

        with ThreadPoolExecutor(slots * len(queues), thread_name_prefix="errand") as threads:
            try:
                workers = link.call(create, must_stop)
            except TurnedAway as error:
                raise UsageError(f"fleet: {error}") from None
            except NoAnswer as error:
                systemd.ready()
                logger.warning("{}. Trying on", error)
                workers = link.insist(create, must_stop)
            systemd.ready()
            running = [link.run(worker.run()) for worker in workers]
            logger.info("host {} serves {}, from {}", name, ", ".join(queues), layout.root)
            tidied_at = time.monotonic()
            while not (must_stop() or any(future.done() for future in running)):
                time.sleep(_TICK_SECONDS)
                # Leaving is how it stops taking errands that it would only fail. A live one may go on.
                is_idle = not errands.under_way
                if unfit := _unfit(config, layout) if is_idle or Disk(layout).is_full else None:
                    break
                if time.monotonic() - tidied_at > _DAY and is_idle:
                    _tidy(config, layout, must_stop)
                    tidied_at = time.monotonic()
            systemd.stopping()
            for worker in workers:
                link.run(worker.shutdown())
            failures = list(filter(None, (future.exception() for future in running)))
    if unfit:
        raise DispatcherError(unfit)
    if failures:
        raise DispatcherError(f"Temporal turned this host away: {failures[0].__cause__ or failures[0]}")


def _unfit(config: Config, layout: Layout) -> str | None:
    disk, wanted = Disk(layout), config.service.min_free_mb
    if disk.shortage(wanted):
        drop_spares(layout.spares)
    return disk.shortage(max(wanted, 1))


@contextlib.contextmanager
def _own_folder(config: Config, given: Path | None) -> Iterator[Layout]:
    """No two hosts share one, or a frozen host would hold the locks that its successor needs."""
    if not given:
        Layout(config.service.state_dir).create()
    numbered = (config.service.state_dir / "hosts" / str(number) for number in itertools.count(1))
    for layout in map(Layout, [given.resolve()] if given else numbered):
        if layout.ledger.exists():
            raise UsageError(
                f"--state-dir: {layout.root} is a coordinator's. Give a host a folder of its own"
            )
        layout.create()
        try:
            lock = layout.lock("host", "").acquire(timeout=0)
        except Timeout:
            continue
        with lock:
            yield layout
        return
    raise UsageError(f"--state-dir: another host is using {given}. Give each a folder of its own")


def _tidy(config: Config, layout: Layout, stop: Stop) -> None:
    """Save what the last host in this folder was working on, and let go of what no ref holds."""
    for path in layout.root.glob("mirrors/*.git"):
        project = config.projects.get(path.stem, Project())
        mirror, redact = Mirror(layout, path.stem, project), Redactor.of(project, *config.lanes.values())
        with contextlib.suppress(Timeout, Interrupted, DispatcherError):
            for name in (logs.name for logs in layout.root.glob("runs/*")):
                if mirror.refs(f"refs/dispatcher/{name}"):
                    with layout.lock("run", name).acquire(timeout=0):
                        salvage(Site(layout, mirror, name, redact))
            mirror.collect_garbage(stop)
