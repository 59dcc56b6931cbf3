"""The executor of a worker that has a fleet. It starts a workflow for each job, and awaits its result."""

import contextlib
import math
import secrets
import threading
import time
from collections.abc import Callable, Coroutine, Iterable
from concurrent.futures import Future, wait
from dataclasses import replace
from typing import Any

from cryptography.fernet import Fernet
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
from dispatcher.domain.finding import Finding, FindingKind
from dispatcher.domain.outcome import Canceled, Cause, Infra
from dispatcher.domain.plan import RunPlan
from dispatcher.domain.progress import AttemptReport, RunProgress
from dispatcher.errors import DispatcherError
from dispatcher.fleet.client import RPC_TIMEOUT, NotFound, TemporalClient, Unreachable, retrying
from dispatcher.fleet.payloads import (
    HEARTBEAT,
    JOB,
    VERIFY_REQUEST,
    Heartbeat,
    JobPayload,
    VerifyRequest,
    constraint_digest,
    fetch_receipt,
    limits_of,
)
from dispatcher.fleet.receiver import ProgressReceiver
from dispatcher.fleet.transport import GitTransport, delete_refs, remote_refs_by_name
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
_POLL_SECONDS = 1  # between reads of a heartbeat, or of the list of runners
_REPORT_GRACE_SECONDS = 30  # for a runner to send its report, once it has heard of a stop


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
        self._workflow_worker: tuple[Worker, Future[None]] | None = None
        self._listing: list[Runner] | Unreachable | None = None
        self._listed_at = -math.inf

    def attempt(self, job: Job, sink: LedgerSink, stop: ShouldStop) -> AttemptReport:
        plan, workspace = job.plan, job.workspace
        has_constraints = job.project.constraints or plan.terms
        digest = constraint_digest(self._config, job.item, plan.lane) if has_constraints else None
        job_payload = JobPayload(
            plan,
            job.item,
            job.initial_progress,
            job.previous_runs,
            job.attachments,
            job.cap,
            job.used,
            limits_of(job.lane),
            digest,
        )
        payloads = {JOB.file: JOB.write(job_payload.redacted(workspace.redact))}
        try:
            inherited = [
                job.initial_progress.checkpoint,
                job.initial_progress.last_green,
                plan.untouched,
                *plan.parents,
            ]
            inherited += (
                side.commit for each in plan.criterion.conflicts for side in (each.ours, each.theirs)
            )
            verify_request = VerifyRequest(plan.base, plan.criterion, plan.base_branch)
            request = self._send_input(workspace, verify_request, payloads, inherited, stop)
            for reason in self.missing_runners(plan.lane):
                logger.info("waiting: {}", reason)
            self._start(
                RunWorkflow.run, replace(request, lane_queue=self._temporal.lane_queue(plan.lane)), stop
            )
        except GitError as error:
            failure = Infra(Cause.PROJECT, f"The job could not be sent to the hosts: {error}")
            return AttemptReport(failure, job.initial_progress, None)
        except Interrupted:  # if the workflow did start, its runner will find that the job has been removed
            cancellation = Canceled("The run was stopped before a host had it.")
            return AttemptReport(cancellation, job.initial_progress, None)
        return self._follow(workspace, job.initial_progress, sink, stop)

    def _follow(
        self, workspace: Workspace, progress: RunProgress, sink: LedgerSink, stop: ShouldStop
    ) -> AttemptReport:
        """Record the run's progress until it ends, and return its report.

        If a stop gets no answer, this raises `Interrupted` and the run stays live, to be picked up later.
        """
        if not workspace.mirror.refs(f"refs/dispatcher/{workspace.run_id}/key"):
            failure = Infra(
                Cause.WORKER, "The mirror lacks this run's key, so its host's reports cannot be read."
            )
            return AttemptReport(failure, progress, None)
        receiver = ProgressReceiver(workspace, progress, sink)
        was_stopped = False

        def must_stop() -> bool:
            nonlocal was_stopped
            was_stopped = was_stopped or stop()
            return was_stopped

        seconds = _REPORT_GRACE_SECONDS + MISSED_HEARTBEATS * self._temporal.settings.heartbeat_seconds
        give_up = with_grace_period(must_stop, seconds)
        try:
            result = self._await_result(
                workspace.run_id, must_stop, give_up, lambda beat: receiver.on_heartbeat(beat, give_up)
            )
        except NotFound:
            result = ActivityResult(cause=Cause.WORKER, trouble="Temporal has no record of this run.")
        report = retrying(give_up, GitError)(receiver.finish, result, give_up)
        if report and (report.is_capped or not isinstance(report.outcome, Canceled)):
            return report
        ending: Canceled | Infra = Infra(
            Cause(result.cause or Cause.UNEXPLAINED), result.trouble or "Its workflow was ended by hand."
        )
        if was_stopped:
            ending = Canceled("The run was stopped: it was cancelled.")
        progress = receiver.progress
        if was_stopped and result.cause:
            # The error may say where an unpushed tree is. Keep it as a warning, because the summary of
            # a cancellation is replaced later.
            progress = progress.with_warnings(Finding(FindingKind.RUN, result.trouble))
        return AttemptReport(ending, progress, None)

    def verify(self, candidate: Candidate, workspace: Workspace, stop: ShouldStop) -> Receipt:
        name = f"{workspace.run_id}-check-{secrets.token_hex(3)}"
        mirror = workspace.mirror
        give_up = with_grace_period(stop, RPC_TIMEOUT.total_seconds())
        try:
            verify_request = VerifyRequest(candidate.base, candidate.criterion, candidate.base_branch)
            check_workspace = replace(workspace, run_id=name)
            request = self._send_input(check_workspace, verify_request, {}, [candidate.commit], stop)
            self._start(VerificationWorkflow.run, replace(request, commit=candidate.commit), stop)
            result = self._await_result(name, stop, give_up, lambda _: None)
            if stop():
                raise Interrupted
            return fetch_receipt(GitTransport(check_workspace), result, workspace.logs, stop)
        finally:
            with contextlib.suppress(GitError, Interrupted):
                delete_refs(mirror, remote_refs_by_name(mirror, give_up).get(name, ()), give_up)
                mirror.delete_run_refs(name, give_up)

    def describe(self) -> str:
        return "on a fleet"

    def follower(self, plan: RunPlan) -> Follow | None:
        return self._follow if plan.is_remote else None

    def adopt_file_rules(self, workspace: Workspace, base: str) -> None:
        """Do nothing: the runner that verifies takes on the rules of its own machine."""

    def check_lane(self, name: str, *, escalate: bool) -> None:
        """Check nothing: each runner checks its own programs and keys as it starts."""

    def check_copies(self, mirror: Mirror, base: str) -> None:
        """Check nothing: each runner checks its own `copy` files as it starts."""

    def clean_up(self, plan: RunPlan, mirror: Mirror, stop: ShouldStop) -> None:
        """Remove the parcels of every delivered run. A runner that was frozen may have sent one late."""
        if not plan.is_remote:
            return
        with contextlib.suppress(GitError, Interrupted):
            refs = remote_refs_by_name(mirror, stop)
            records = {name: self._ledger.runs.find(name.partition("-check-")[0]) for name in refs}
            delivered = (
                name for name, record in records.items() if record and record.ending and record.is_settled
            )
            delete_refs(mirror, [ref for name in delivered for ref in refs[name]], stop)

    def runners(self) -> list[Runner] | None:
        return runners if isinstance(runners := self._list_runners(), list) else None

    def missing_runners(self, *lanes: str) -> list[str]:
        """Return why a run on these lanes would only wait."""
        if not isinstance(runners := self._list_runners(), list):
            return [str(runners)] if runners else []
        gaps = [
            f"lane {lane} has no host. Start one with `dispatcher host --lane {lane}`"
            for lane in dict.fromkeys(member for name in lanes for member in self._config.members(name))
            if not any(lane in runner.lanes for runner in runners)
        ]
        if not any(runner.verifies for runner in runners):
            gaps.append("no host verifies. Start one with `dispatcher host --verify`")
        return gaps

    def outage(self) -> Unreachable | None:
        return error if isinstance(error := self._list_runners(), Unreachable) else None

    def _list_runners(self) -> list[Runner] | Unreachable | None:
        if time.monotonic() - self._listed_at >= _POLL_SECONDS:
            try:
                self._listing = self._temporal.runners()
            except Unreachable as error:
                self._listing = error
            self._listed_at = time.monotonic()
        return self._listing

    def close(self) -> None:
        if self._workflow_worker:
            worker, _running = self._workflow_worker
            deadline = time.monotonic() + 2
            with contextlib.suppress(DispatcherError, Interrupted):
                self._temporal.call(lambda _: worker.shutdown(), lambda: time.monotonic() > deadline)
        self._temporal.close()

    def _send_input(
        self,
        workspace: Workspace,
        verify_request: VerifyRequest,
        payloads: dict[str, str],
        carry: Iterable[str | None],
        stop: ShouldStop,
    ) -> ActivityInput:
        """Push the first parcel of a run or verification, and return the input that points to it."""
        mirror = workspace.mirror
        temporal = self._temporal
        transport = GitTransport(workspace)
        transport.keep_key(key := Fernet.generate_key().decode())
        parcel = transport.send(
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
            key=key,
            is_hidden=mirror is not mirror.public,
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

    def _await_result(
        self, name: str, stop: ShouldStop, give_up: ShouldStop, on_heartbeat: Callable[[Heartbeat], None]
    ) -> ActivityResult:
        """Wait for a workflow's result, through any outage of the server.

        `stop` cancels the workflow, and then the runner's answer is still awaited. `give_up` ends the wait.
        """
        temporal = self._temporal
        is_cancel_sent = False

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
            nonlocal is_cancel_sent
            self._ensure_workflow_worker(give_up)
            future = temporal.start(result)
            polled_at = time.monotonic()
            try:
                while not wait([future], _TICK_SECONDS).done:
                    if give_up():
                        raise Interrupted
                    if stop() and not is_cancel_sent:
                        with contextlib.suppress(NotFound):  # it has just ended
                            temporal.call(
                                lambda c: c.get_workflow_handle(name).cancel(rpc_timeout=RPC_TIMEOUT), give_up
                            )
                        is_cancel_sent = True
                    if time.monotonic() - polled_at >= _POLL_SECONDS:
                        if beat := temporal.call(heartbeat, give_up):
                            on_heartbeat(beat)
                        polled_at = time.monotonic()
                return future.result()
            finally:
                future.cancel()

        return temporal.through_outages(wait_for_result, give_up)

    def _ensure_workflow_worker(self, stop: ShouldStop) -> None:
        """Start the Temporal worker that runs our workflows, unless it is running.

        Workflows run only on the coordinator, so that a frozen runner cannot hold one up.
        """

        async def create(client: Client) -> Worker:
            # With no cache, a task never waits for the coordinator that had the one before.
            workflows = [RunWorkflow, VerificationWorkflow]
            return Worker(client, task_queue=self._queue, workflows=workflows, max_cached_workflows=0)

        with self._lock:
            if not self._workflow_worker or self._workflow_worker[1].done():
                worker = self._temporal.call(create, stop)
                self._workflow_worker = worker, self._temporal.run(worker.run())
