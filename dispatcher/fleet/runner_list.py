"""Which runners are alive, going by the heartbeats that Temporal's workers send to the server."""

import contextlib
import time
from datetime import timedelta

from temporalio.api.enums.v1 import WorkerStatus
from temporalio.api.worker.v1 import WorkerHeartbeat
from temporalio.api.workflowservice.v1 import (
    DescribeNamespaceRequest,
    DescribeWorkerRequest,
    ListWorkersRequest,
)
from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode

from dispatcher.attempt.executor import Runner
from dispatcher.config.settings import Fleet
from dispatcher.fleet.workflows import MISSED_HEARTBEATS

_RUNNING = WorkerStatus.WORKER_STATUS_RUNNING


async def list_runners(
    client: Client, settings: Fleet, lane_prefix: str, timeout: timedelta
) -> list[Runner] | None:
    """Return the live runners, or None if the server keeps no list of its workers."""
    try:
        beats = await _heartbeats(client, f"TaskQueue STARTS_WITH '{settings.prefix}/'", timeout)
    except RPCError as error:
        if error.status is RPCStatusCode.UNIMPLEMENTED:
            return None
        raise
    if not beats and not await _takes_heartbeats(client, timeout):
        return None
    oldest = time.time() - MISSED_HEARTBEATS * max(settings.heartbeat_seconds, 1) - 1
    live = [beat for beat in beats if beat.status == _RUNNING and beat.heartbeat_time.seconds >= oldest]
    runners = []
    for name in sorted({beat.worker_identity for beat in live}):
        own = [beat for beat in live if beat.worker_identity == name]  # one for each queue that it polls
        lanes = [beat.task_queue.partition(lane_prefix)[2] for beat in own]
        busy = sum(beat.activity_task_slots_info.current_used_slots for beat in own)
        runners.append(Runner(name, sorted(filter(None, lanes)), verifies="" in lanes, busy=busy))
    return runners


async def _heartbeats(client: Client, query: str, timeout: timedelta) -> list[WorkerHeartbeat]:
    """Return the last heartbeat of each worker.

    Servers before 1.31 list them only in `workers_info`. That field is deprecated, and `workers`, which
    replaces it, has no heartbeats.
    """
    service, namespace = client.workflow_service, client.namespace
    listing = await service.list_workers(
        ListWorkersRequest(namespace=namespace, query=query), timeout=timeout
    )
    if listing.workers_info:
        return [each.worker_heartbeat for each in listing.workers_info]
    beats = []
    for key in (each.worker_instance_key for each in listing.workers if each.status == _RUNNING):
        with contextlib.suppress(RPCError):  # it has just left
            request = DescribeWorkerRequest(namespace=namespace, worker_instance_key=key)
            beats.append(
                (await service.describe_worker(request, timeout=timeout)).worker_info.worker_heartbeat
            )
    return beats


async def _takes_heartbeats(client: Client, timeout: timedelta) -> bool:
    """A namespace in which they are switched off still answers, with an empty list."""
    request = DescribeNamespaceRequest(namespace=client.namespace)
    described = await client.workflow_service.describe_namespace(request, timeout=timeout)
    return described.namespace_info.capabilities.worker_heartbeats
