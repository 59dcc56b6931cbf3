"""The crew of a worker that has a fleet. It sends errands out, and follows each until it has an answer."""

import contextlib
import math
import secrets
import threading
import time
from collections.abc import Callable, Coroutine, Iterable
from concurrent.futures import Future, wait
from dataclasses import replace
from typing import Any

from loguru import logger
from temporalio.client import Client, WorkflowFailureError
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.worker import Worker

from dispatcher.attempt.executor import Follow, Runner
from dispatcher.attempt.job import Job
from dispatcher.attempt.sink import LedgerSink
from dispatcher.config import Config
from dispatcher.domain.evidence import Candidate, Receipt
from dispatcher.domain.outcome import Canceled, Cause, Infra
from dispatcher.domain.record import AttemptReport, RunPlan, RunProgress
from dispatcher.errors import DispatcherError
from dispatcher.fleet.client import RPC_TIMEOUT, NotFound, Poller, TemporalClient, Unreachable, retrying
from dispatcher.fleet.payloads import (
    HEARTBEAT,
    JOB,
    VERIFY_REQUEST,
    Heartbeat,
    JobPayload,
    VerifyRequest,
    constraint_digest,
    limits_of,
    receipt_in,
)
from dispatcher.fleet.receiver import ProgressReceiver
from dispatcher.fleet.transport import GitTransport, delete_refs, sent_names
from dispatcher.fleet.workflows import (
    MISSED_HEARTBEATS,
    ActivityInput,
    ActivityResult,
    RunWorkflow,
    VerificationWorkflow,
)
from dispatcher.ledger import Ledger
from dispatcher.repository.git import GitError
from dispatcher.repository.mirror import Mirror
from dispatcher.system.process import ShouldStop, with_grace_period
from dispatcher.workspace.workspace import Workspace
from engines.contract import Interrupted

_TICK_SECONDS = 0.05
_LOOK_SECONDS = 1  # between looks at a heartbeat, or at the list of hosts
_HANDING_IN_SECONDS = 30  # for a host that has heard of a stop


class Coordinator:
    """Implements `Executor`."""

    is_remote = True
    sandbox = None  # each runner has its own

    def __init__(self, config: Config, ledger: Ledger) -> None:
        assert config.fleet
        self._config = config
        self._ledger = ledger
        self._temporal = TemporalClient(config.fleet, ledger.worker)
        self._queue = f"{config.fleet.prefix}-runs-of-{ledger.worker}"
        self._lock = threading.Lock()
        self._serving: tuple[Worker, Future[None]] | None = None
        self._cached_pollers: tuple[float, list[Poller] | Unreachable | None] = -math.inf, None

    def attempt(self, job: Job, sink: LedgerSink, stop: ShouldStop) -> AttemptReport:
        plan, workspace = job.plan, job.workspace
        is_bound = job.project.constraints or plan.terms
        reach = constraint_digest(self._config, job.item, plan.lane) if is_bound else None
        job_payload = JobPayload(
            plan,
            job.item,
            job.initial_progress,
            job.previous_runs,
            job.attachments,
            job.cap,
            job.used,
            limits_of(job.lane),
            reach,
        )
        payloads = {JOB.file: JOB.write(job_payload.redacted(workspace.redact))}
        try:
            inherited = job.initial_progress.checkpoint, job.initial_progress.last_green
            request = self._activity_input(
                workspace,
                VerifyRequest(plan.base, plan.criterion, plan.base_branch),
                payloads,
                inherited,
                stop,
            )
            for reason in self.missing_runners(plan.lane):
                logger.info("waiting: {}", reason)
            self._start(
                RunWorkflow.run, replace(request, lane_queue=self._temporal.lane_queue(plan.lane)), stop
            )
        except GitError as error:
            return AttemptReport(
                Infra(Cause.PROJECT, f"The job could not be sent to the hosts: {error}"),
                job.initial_progress,
                None,
            )
        except Interrupted:  # should it have started after all, its host finds the job withdrawn
            return AttemptReport(
                Canceled("The run was stopped before a host had it."), job.initial_progress, None
            )
        return self._follow(workspace, job.initial_progress, sink, stop)

    def _follow(
        self, workspace: Workspace, progress: RunProgress, sink: LedgerSink, stop: ShouldStop
    ) -> AttemptReport:
        """Raises `Interrupted`, with the run still live, if a stop gets no answer. It is picked up later."""
        receiver = ProgressReceiver(workspace, progress, sink)
        stop_reasons: list[str] = []

        def must_stop() -> bool:
            if not stop_reasons and (reason := "it was called off" if stop() else receiver.overspent):
                stop_reasons.append(reason)
            return bool(stop_reasons)

        seconds = _HANDING_IN_SECONDS + MISSED_HEARTBEATS * self._temporal.settings.heartbeat_seconds
        give_up = with_grace_period(must_stop, seconds)
        try:
            result = self._await(
                workspace.run_id, must_stop, give_up, lambda beat: receiver.on_heartbeat(beat, give_up)
            )
        except NotFound:
            result = ActivityResult(cause=Cause.WORKER, trouble="Temporal has no record of this run.")
        report = retrying(give_up, GitError)(receiver.finish, result, give_up)
        if report and not isinstance(report.outcome, Canceled):
            return report
        ending: Canceled | Infra = Infra(
            Cause(result.cause or Cause.UNEXPLAINED), result.trouble or "Its workflow was ended by hand."
        )
        if stop_reasons:
            ending = Canceled(f"The run was stopped: {stop_reasons[0]}.")
        # A cancellation's summary is replaced by its reason, and where a tree is must not go with it.
        base_was_rewritten = stop_reasons and result.cause
        return AttemptReport(
            ending,
            receiver.progress.with_warnings(result.trouble) if base_was_rewritten else receiver.progress,
            None,
        )

    def verify(self, candidate: Candidate, workspace: Workspace, stop: ShouldStop) -> Receipt:
        aside = replace(workspace, run_id=f"{workspace.run_id}-check-{secrets.token_hex(3)}")
        give_up = with_grace_period(stop, RPC_TIMEOUT.total_seconds())
        try:
            request = self._activity_input(
                aside,
                VerifyRequest(candidate.base, candidate.criterion, candidate.base_branch),
                {},
                [candidate.commit],
                stop,
            )
            self._start(VerificationWorkflow.run, replace(request, commit=candidate.commit), stop)
            result = self._await(aside.run_id, stop, give_up, lambda _: None)
            if stop():
                raise Interrupted
            return receipt_in(
                GitTransport(workspace.mirror, aside.run_id, workspace.state_dir.logs(workspace.run_id)),
                result,
                stop,
            )
        finally:
            with contextlib.suppress(GitError, Interrupted):
                delete_refs(
                    workspace.mirror, sent_names(workspace.mirror, give_up).get(aside.run_id, ()), give_up
                )
                workspace.mirror.forget(aside.run_id, give_up)

    def describe(self) -> str:
        return "on a fleet"

    def follower(self, plan: RunPlan) -> Follow | None:
        return self._follow if plan.is_remote else None

    def check_lane(self, name: str, *, escalate: bool) -> None:
        """Check nothing: each runner checks its own programs and keys as it starts."""

    def check_copies(self, mirror: Mirror, base: str) -> None:
        """Check nothing: each runner checks its own `copy` files as it starts."""

    def clean_up(self, plan: RunPlan, mirror: Mirror, stop: ShouldStop) -> None:
        """Remove the parcels of every delivered run. A runner that was frozen may have sent one late."""
        if not plan.is_remote:
            return
        with contextlib.suppress(GitError, Interrupted):
            sent = sent_names(mirror, stop)
            records = {name: self._ledger.runs.find(name.partition("-check-")[0]) for name in sent}
            over = (
                name for name, record in records.items() if record and record.ending and record.is_settled
            )
            delete_refs(mirror, [ref for name in over for ref in sent[name]], stop)

    def runners(self) -> list[Runner] | None:
        if not isinstance(pollers := self._pollers(), list):
            return None
        by_name: dict[str, list[Poller]] = {}
        for poller in sorted(pollers, key=lambda poller: (poller.host, poller.lane or "")):
            by_name.setdefault(poller.host, []).append(poller)
        return [
            Runner(
                name,
                lanes=[poller.lane for poller in own if poller.lane],
                verifies=any(poller.lane is None for poller in own),
                busy=sum(poller.busy for poller in own),
            )
            for name, own in by_name.items()
        ]

    def missing_runners(self, *lanes: str) -> list[str]:
        """Why a run on these lanes would only wait."""
        if not isinstance(pollers := self._pollers(), list):
            return [str(pollers)] if pollers else []
        gaps: dict[str | None, str] = {
            lane: f"lane {lane} has no host. Start one with `dispatcher host --lane {lane}`" for lane in lanes
        }
        gaps[None] = "no host verifies. Start one with `dispatcher host --verify`"
        return [gap for lane, gap in gaps.items() if all(poller.lane != lane for poller in pollers)]

    def outage(self) -> Unreachable | None:
        return pollers if isinstance(pollers := self._pollers(), Unreachable) else None

    def _pollers(self) -> list[Poller] | Unreachable | None:
        if time.monotonic() - self._cached_pollers[0] >= _LOOK_SECONDS:
            try:
                pollers: list[Poller] | Unreachable | None = self._temporal.pollers()
            except Unreachable as error:
                pollers = error
            self._cached_pollers = time.monotonic(), pollers
        return self._cached_pollers[1]

    def close(self) -> None:
        if self._serving:
            worker, deadline = self._serving[0], time.monotonic() + 2
            with contextlib.suppress(DispatcherError, Interrupted):
                self._temporal.call(lambda _: worker.shutdown(), lambda: time.monotonic() > deadline)
        self._temporal.close()

    def _activity_input(
        self,
        workspace: Workspace,
        verify_request: VerifyRequest,
        payloads: dict[str, str],
        carry: Iterable[str | None],
        stop: ShouldStop,
    ) -> ActivityInput:
        mirror, temporal = workspace.mirror, self._temporal
        parcel = GitTransport(mirror, workspace.run_id, workspace.state_dir.logs(workspace.run_id)).send(
            "order",
            {**payloads, VERIFY_REQUEST.file: VERIFY_REQUEST.write(verify_request)},
            [verify_request.base, *carry],
            stop,
        )
        return ActivityInput(
            workspace.run_id,
            mirror.name,
            mirror.project.repo,
            parcel,
            temporal.settings.heartbeat_seconds,
            temporal.verify_queue,
        )

    def _start(
        self,
        workflow: Callable[[Any, ActivityInput], Coroutine[Any, Any, ActivityResult]],
        request: ActivityInput,
        stop: ShouldStop,
    ) -> None:
        async def start(client: Client) -> None:
            with contextlib.suppress(WorkflowAlreadyStartedError):  # an earlier try arrived
                await client.start_workflow(
                    workflow,
                    request,
                    id=request.name,
                    task_queue=self._queue,
                    id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                    rpc_timeout=RPC_TIMEOUT,
                )

        self._temporal.call_with_retry(start, stop)

    def _await(
        self, name: str, stop: ShouldStop, give_up: ShouldStop, on_heartbeat: Callable[[Heartbeat], None]
    ) -> ActivityResult:
        """Through outages of the server. A stop is passed on, and then the host's answer is waited for."""
        temporal, is_told = self._temporal, False

        async def result(client: Client) -> ActivityResult:
            try:
                ended: ActivityResult = await client.get_workflow_handle(
                    name, result_type=ActivityResult
                ).result()
            except WorkflowFailureError:
                return ActivityResult()
            return ended

        async def heartbeat(client: Client) -> Heartbeat | None:
            described = await client.get_workflow_handle(name).describe(rpc_timeout=RPC_TIMEOUT)
            beats = (a.heartbeat_details.payloads for a in described.raw_description.pending_activities)
            details = await client.data_converter.decode(next(filter(None, beats), []))
            return HEARTBEAT.read(details[0]) if details else None

        def wait_for_result() -> ActivityResult:
            nonlocal is_told
            self._serve(give_up)
            ending, looked_at = temporal.start(result), time.monotonic()
            try:
                while not wait([ending], _TICK_SECONDS).done:
                    if give_up():
                        raise Interrupted
                    if stop() and not is_told:
                        with contextlib.suppress(NotFound):  # it has just ended
                            temporal.call(
                                lambda c: c.get_workflow_handle(name).cancel(rpc_timeout=RPC_TIMEOUT), give_up
                            )
                        is_told = True
                    if time.monotonic() - looked_at >= _LOOK_SECONDS:
                        if beat := temporal.call(heartbeat, give_up):
                            on_heartbeat(beat)
                        looked_at = time.monotonic()
                return ending.result()
            finally:
                ending.cancel()

        return retrying(give_up, Unreachable)(wait_for_result)

    def _serve(self, stop: ShouldStop) -> None:
        """Workflows are run here alone, so that a frozen host can hold none up."""

        async def create(client: Client) -> Worker:
            # With no cache, a task never waits for the coordinator that had the one before.
            workflows = [RunWorkflow, VerificationWorkflow]
            return Worker(client, task_queue=self._queue, workflows=workflows, max_cached_workflows=0)

        with self._lock:
            if not self._serving or self._serving[1].done():
                worker = self._temporal.call(create, stop)
                self._serving = worker, self._temporal.run(worker.run())
