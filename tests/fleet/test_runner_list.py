"""Finding the hosts, on each kind of Temporal server."""

import asyncio
import time
from datetime import timedelta
from types import SimpleNamespace

import pytest
from temporalio.api.enums.v1 import WorkerStatus
from temporalio.api.workflowservice.v1 import DescribeWorkerResponse, ListWorkersResponse

from dispatcher.attempt.executor import Runner
from dispatcher.config.settings import Fleet
from dispatcher.fleet.runner_list import list_runners
from tests.support.app import FIX
from tests.support.fleet import FleetFixture, Temporal


@pytest.mark.parametrize("field", ["workers_info", "workers"])
def test_hosts_are_found_in_the_list_of_an_older_server_and_in_that_of_a_newer(field):
    """The installed server fills both fields, and 1.30 only the first."""
    worker = {
        "worker_identity": "gpu:1",
        "task_queue": "dispatcher/lane/local",
        "status": WorkerStatus.WORKER_STATUS_RUNNING,
    }
    info = {"worker_heartbeat": {**worker, "heartbeat_time": {"seconds": int(time.time())}}}

    async def list_workers(request, timeout):
        return ListWorkersResponse(**{field: [info if field == "workers_info" else worker]})

    async def describe_worker(request, timeout):
        return DescribeWorkerResponse(worker_info=info)

    service = SimpleNamespace(list_workers=list_workers, describe_worker=describe_worker)
    client = SimpleNamespace(namespace="default", workflow_service=service)
    runners = asyncio.run(list_runners(client, Fleet(), "dispatcher/lane/", timedelta(seconds=1)))
    assert runners == [Runner("gpu:1", ["local"], verifies=False, busy=0)]


def test_work_starts_on_a_server_that_takes_no_heartbeats_from_its_workers(tmp_path, model):
    (folder := tmp_path / "server").mkdir()
    option = "--dynamic-config-value=frontend.WorkerHeartbeatsEnabled=false"
    with Temporal(folder, option) as server, FleetFixture(tmp_path, model, server) as fleet:
        fleet.agent(f"{FIX}; finish done ok")
        fleet.add()
        assert [run["disposition"] for run in fleet.json("work", "--drain")] == ["done"]
