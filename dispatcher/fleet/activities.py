"""A runner's two activities. Each unpacks its input, and calls the same code as a single machine does."""

import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from loguru import logger
from temporalio import activity
from temporalio.client import Client, WorkflowUpdateFailedError
from temporalio.exceptions import ApplicationError

from dispatcher.attempt.job import Job
from dispatcher.attempt.local import LocalExecutor
from dispatcher.attempt.run import run_attempt
from dispatcher.config import Config, Project
from dispatcher.domain.evidence import Candidate, Receipt
from dispatcher.domain.outcome import Canceled, Cause
from dispatcher.domain.progress import RunProgress
from dispatcher.domain.text import one_line
from dispatcher.environments.store import run_store
from dispatcher.errors import DispatcherError
from dispatcher.fleet.client import NotFound, TemporalClient, Unreachable, retrying
from dispatcher.fleet.heartbeat import Heartbeater, run_periodically
from dispatcher.fleet.payloads import (
    HEARTBEAT,
    JOB,
    PROGRESS,
    VERIFY_REQUEST,
    VERIFY_RESULT,
    JobPayload,
    OtherVersion,
    ProgressPayload,
    VerifyResult,
    constraint_digest,
    fetch_receipt,
    latest_progress_parcel,
    latest_spend,
)
from dispatcher.fleet.recovery import keep_unsent, recover_worktree, remove_run_files
from dispatcher.fleet.sink import RemoteSink
from dispatcher.fleet.transport import GitTransport
from dispatcher.fleet.workflows import ATTEMPT, VERIFY, ActivityInput, ActivityResult
from dispatcher.messages.transcript import Event, Transcript
from dispatcher.repository.git import GitError
from dispatcher.repository.mirror import Mirror
from dispatcher.system.disk import Disk
from dispatcher.system.process import ShouldStop, with_grace_period
from dispatcher.system.redact import Redactor
from dispatcher.system.state_dir import StateDir, acquire_cancellable
from dispatcher.workspace.checkout import SetupError
from dispatcher.workspace.sandbox import Sandbox
from dispatcher.workspace.workspace import Workspace
from engines.contract import Interrupted

_SHUTDOWN_GRACE_SECONDS = 30  # for the last push of a runner that is being stopped


class _NonRetryable(DispatcherError):
    """An error that any other runner would meet too, so the run ends as `infra`."""

    def __init__(self, cause: Cause, reason: str) -> None:
        super().__init__(reason)
        self.cause = cause


@dataclass(eq=False)
class Activities:
    """The Temporal activities of one runner: making an attempt, and verifying a commit."""

    config: Config
    name: str  # the runner's
    temporal: TemporalClient
    sandbox: Sandbox | None
    hidden: tuple[Path, ...]
    stop: ShouldStop
    active: set[Heartbeater] = field(default_factory=set)  # one for each activity that is running

    def __post_init__(self) -> None:
        self._state_dir = StateDir(self.config.service.state_dir)
        self._local = LocalExecutor(self.config, _BaseReceipts())

    @activity.defn(name=ATTEMPT, no_thread_cancel_exception=True)
    def attempt(self, request: ActivityInput) -> ActivityResult:
        return self._run_activity(request, request.name, self._attempt)

    @activity.defn(name=VERIFY, no_thread_cancel_exception=True)
    def verify(self, request: ActivityInput) -> ActivityResult:
        info = activity.info()
        return self._run_activity(
            request, f"{request.name}-verify-{info.activity_id}-{info.attempt}", self._verify
        )

    def _run_activity(
        self,
        request: ActivityInput,
        local_name: str,
        work: Callable[[ActivityInput, Workspace, Heartbeater], str],
    ) -> ActivityResult:
        """Run `work` in a workspace, with heartbeats, and return the parcel that it sent.

        An error goes into the workflow's history, so it is short and redacted, with no traceback.
        """
        project = self.config.projects.get(request.project, Project(copy_from=self.config.path.parent))
        project = project.model_copy(
            update={"repo": project.repo or request.repo, "hidden": (*project.hidden, *self.hidden)}
        )
        mirror = Mirror(self._state_dir, request.project, project)
        mirror = mirror.hidden_store if request.is_hidden else mirror
        redact = Redactor.of(project)
        workspace = Workspace(self._state_dir, mirror, local_name, redact, self.sandbox)
        heartbeater = Heartbeater(
            self.temporal, request.heartbeat_seconds, lambda: self.stop() or Disk(self._state_dir).is_full
        )
        run_lock = self._state_dir.lock("run", local_name)  # an earlier try here may still be ending
        self.active.add(heartbeater)
        try:
            with (
                logger.contextualize(run=request.name, about=f"run {request.name}"),
                run_periodically(request.heartbeat_seconds, heartbeater.beat),
                acquire_cancellable(run_lock, heartbeater.must_stop),
            ):
                if request.project not in self.config.projects and not self.config.tracker_supplies_projects:
                    raise _NonRetryable(Cause.PROJECT, f"{self.config.path} has no project {request.project}")
                mirror.fetch(heartbeater.must_stop)
                recover_worktree(workspace)
                workspace.logs.mkdir()
                parcel = work(request, workspace, heartbeater)
                remove_run_files(workspace)
                return ActivityResult(parcel)
        except Interrupted:
            raise ApplicationError(f"host {self.name} was stopped") from None
        except Exception as error:
            message = one_line(redact(f"on host {self.name}: {error}"), 500)
            logger.error("{}", message)
            if isinstance(error, GitError | OSError | NotFound):  # another try or runner may succeed
                raise ApplicationError(
                    message, type=Cause.PROJECT if isinstance(error, GitError) else None
                ) from None
            cause = Cause.LANE if isinstance(error, OtherVersion) else None
            return ActivityResult(
                cause=error.cause if isinstance(error, _NonRetryable) else cause, trouble=message
            )
        finally:
            self.active.remove(heartbeater)

    def _attempt(self, request: ActivityInput, workspace: Workspace, heartbeater: Heartbeater) -> str:
        """Make the attempt, or go on from where another runner left it. Return the parcel with the report."""
        stop = heartbeater.must_stop
        transport = GitTransport(workspace)
        transport.keep_key(request.key)
        parcels = transport.fetch(stop)
        job_payload = JOB.load(transport, request.parcel)
        payload = ProgressPayload(job_payload.initial_progress)
        if last_parcel := latest_progress_parcel(parcels):
            payload = PROGRESS.load(transport, last_parcel)
            if payload.ending:
                return last_parcel  # an earlier runner finished the attempt, but its answer was lost
            transport.unpack(last_parcel)
        spend = latest_spend(
            payload.progress.spend, *(HEARTBEAT.read(beat).spend for beat in heartbeater.details)
        )
        progress = replace(
            payload.progress, spend=spend, host=self.name, sandbox="bubblewrap" if self.sandbox else "off"
        )
        job = self._job(job_payload, workspace, progress, heartbeater.seconds)
        for commit in filter(None, (job_payload.plan.untouched, progress.checkpoint)):
            workspace.mirror.large_files.fetch(commit, stop)

        give_up = with_grace_period(self.stop, _SHUTDOWN_GRACE_SECONDS)
        sink = RemoteSink(transport, Transcript(workspace.logs), heartbeater, progress, give_up)
        note = f"{'taken over by' if last_parcel else 'on'} host {self.name}"
        sink.event(Event("note", note))
        logger.info("item {}, {}", job_payload.plan.item_id, note)
        sink.send_now(stop)

        def verify(candidate: Candidate) -> Receipt:
            if candidate.commit != sink.claimed_commit:  # no pass on this host may stand for a claim
                return replace(self._local.verify_for(job, candidate, stop), holds_for_tree=False)
            with sink.idling():
                result = self._request_verification(request, candidate.commit, stop)
                receipt = fetch_receipt(transport, result, workspace.logs, stop)
            sink.idle_seconds -= receipt.duration_seconds  # the gate's own time counts, as on one machine
            return receipt

        with run_periodically(heartbeater.seconds, sink.send_if_due), run_store(job.workspace):
            report = run_attempt(job, sink, verify, stop)
        is_final = heartbeater.is_cancelled or report.is_capped or not isinstance(report.outcome, Canceled)
        try:
            parcel = sink.send_report(report, is_final=is_final)
        except (Interrupted, GitError):
            where = keep_unsent(workspace, report.progress.checkpoint)
            if not sink.push_error or heartbeater.is_replaced or not is_final:
                raise Interrupted from None
            raise _NonRetryable(
                Cause.UNEXPLAINED, f"{where}The repository would not take it: {sink.push_error}"
            ) from None
        if not is_final:
            remove_run_files(workspace)
            raise Interrupted
        logger.info("item {} has ended as {}", job_payload.plan.item_id, report.outcome.disposition)
        return parcel

    def _job(
        self, job_payload: JobPayload, workspace: Workspace, progress: RunProgress, heartbeat_seconds: float
    ) -> Job:
        """Build the job from the coordinator's payload and this runner's own config."""
        config = self.config
        plan = job_payload.plan
        expected_digest = job_payload.constraint_digest
        if expected_digest and expected_digest != constraint_digest(config, job_payload.item, plan.lane):
            raise _NonRetryable(
                Cause.LANE,
                f"the item is under constraints, and lane {plan.lane} or its project has another model, "
                "environment or paths here than on the coordinator. Make them the same",
            )
        lane = config.lanes[plan.lane].model_copy(update=job_payload.limits)
        checkpoint_seconds = min(lane.checkpoint_seconds, heartbeat_seconds)
        return Job(
            plan=plan,
            item=job_payload.item,
            mirror=workspace.mirror,
            lane=lane.model_copy(update={"checkpoint_seconds": checkpoint_seconds}),
            critic_lane=config.lanes[lane.review_with] if lane.review_with else None,
            start=workspace.mirror.tree(progress.checkpoint or plan.untouched),
            previous_runs=job_payload.previous_runs,
            attachments=job_payload.attachments,
            sandbox=workspace.sandbox,
            cap=job_payload.cap,
            used=job_payload.used + progress.spend.committed,
            resumed_progress=progress,
        )

    def _request_verification(self, request: ActivityInput, commit: str, stop: ShouldStop) -> ActivityResult:
        """Ask the run's workflow to have a claimed commit verified, and wait for the result."""
        update_id = f"{commit}-{time.time_ns()}"  # a retry after an outage reuses it, so the gate runs once

        async def ask(client: Client) -> ActivityResult:
            workflow = client.get_workflow_handle(request.name)
            result: ActivityResult = await workflow.execute_update(
                "judge", commit, id=update_id, result_type=ActivityResult
            )
            return result

        try:
            return self.temporal.call_with_retry(ask, stop)
        except (NotFound, WorkflowUpdateFailedError):
            raise Interrupted from None

    def _verify(self, request: ActivityInput, workspace: Workspace, heartbeater: Heartbeater) -> str:
        """Run the gate on the requested commit. Return the parcel with the result."""
        stop = heartbeater.must_stop
        mirror = workspace.mirror
        # The local refs get a name of their own, since this runner may be making the attempt too.
        transport = GitTransport(workspace, request.name)
        transport.keep_key(request.key)
        transport.fetch(stop)
        verify_request = VERIFY_REQUEST.load(transport, request.parcel)
        mirror.large_files.fetch(request.commit, stop)
        try:
            self._local.adopt_file_rules(workspace, verify_request.base)
            candidate = Candidate(
                verify_request.base, request.commit, verify_request.criterion, verify_request.base_branch
            )
            verdict = VerifyResult(self._local.verify(candidate, workspace, stop))
        except SetupError as error:
            verdict = VerifyResult(None, f"{error} (on host {self.name})", error.output)
        with contextlib.suppress(Unreachable):
            heartbeater.beat()
        if stop():  # then a red gate may only mean that the disk is full
            raise Interrupted
        sender = workspace.run_id.removeprefix(f"{request.name}-")
        return retrying(stop, GitError, heartbeater.seconds, tries=3)(
            transport.send, sender, {VERIFY_RESULT.file: VERIFY_RESULT.write(verdict)}, (), stop
        )


class _BaseReceipts:
    """A `ReceiptCache` in memory, since a runner has no ledger. It keeps only receipts for a base."""

    def __init__(self) -> None:
        self._receipts: dict[tuple[str, str], Receipt] = {}

    def add(self, receipt: Receipt) -> None:
        if receipt.commit == receipt.base:
            fresh = {
                key: known for key, known in self._receipts.copy().items() if known.is_fresh(time.time())
            }
            self._receipts = fresh | {(receipt.base, receipt.criterion): receipt}

    def fresh(self, candidate: Candidate) -> Receipt | None:
        known = self._receipts.get((candidate.base, candidate.criterion.digest))
        return known if known and known.is_fresh(time.time()) else None
