"""All that Temporal runs for us. Queues, heartbeats and takeover are its own; these say what to wait for.

A history outlives the code that began it, so a change here must still replay the histories of a release.
"""

import asyncio
from dataclasses import dataclass, field, replace
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError
from temporalio.exceptions import TimeoutError as TimedOut

ATTEMPT, VERIFY = "attempt", "verify"
MISSED_HEARTBEATS = 4
_TRIES = 10  # with a limit, since the errand may be what kills its hosts
# Temporal needs a limit. The lane's clock and the gate's timeout are the real ones.
_NEVER = timedelta(days=365)


@dataclass(frozen=True)
class ActivityInput:
    name: str  # of the run, or of the verification
    project: str
    repo: str
    parcel: str
    heartbeat_seconds: float
    verify_queue: str
    lane_queue: str = ""
    commit: str = ""  # to verify


@dataclass(frozen=True)
class ActivityResult:
    """A parcel, or else why there is none."""

    parcel: str | None = None
    cause: str | None = None
    trouble: str = ""
    beat: str | None = None  # the last heartbeat of a host that never answered
    verdicts: dict[str, str] = field(default_factory=dict)  # for each claimed commit, the verifier's parcel


@workflow.defn(name="dispatcher-run", sandboxed=False)
class RunWorkflow:
    @workflow.init
    def __init__(self, request: ActivityInput) -> None:
        self._request = request
        self._verdicts: dict[str, str] = {}

    @workflow.run
    async def run(self, request: ActivityInput) -> ActivityResult:
        return replace(await _send(ATTEMPT, request, request.lane_queue), verdicts=self._verdicts)

    @workflow.update(unfinished_policy=workflow.HandlerUnfinishedPolicy.ABANDON)
    async def judge(self, commit: str) -> ActivityResult:
        """The attempt's host asks, and the coordinator takes the answer from here and not from that host."""
        result = await _send(VERIFY, replace(self._request, commit=commit), self._request.verify_queue)
        if result.parcel:
            self._verdicts[commit] = result.parcel
        return result


@workflow.defn(name="dispatcher-verification", sandboxed=False)
class VerificationWorkflow:
    """For what is no claim: a cross-check, or a mission's whole."""

    @workflow.run
    async def run(self, request: ActivityInput) -> ActivityResult:
        return await _send(VERIFY, request, request.verify_queue)


async def _send(activity: str, request: ActivityInput, queue: str) -> ActivityResult:
    """When the workflow is cancelled, so is this, and its host still gets to hand in the tree."""
    silence = timedelta(seconds=MISSED_HEARTBEATS * max(request.heartbeat_seconds, 1))
    try:
        result: ActivityResult = await workflow.execute_activity(
            activity,
            request,
            task_queue=queue,
            result_type=ActivityResult,
            start_to_close_timeout=_NEVER,
            heartbeat_timeout=silence,
            retry_policy=RetryPolicy(maximum_attempts=_TRIES, maximum_interval=silence),
            cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
        )
    except asyncio.CancelledError:
        return ActivityResult()
    except ActivityError as error:
        beats = error.cause.last_heartbeat_details if isinstance(error.cause, TimedOut) else ()
        raised = error.cause if isinstance(error.cause, ApplicationError) else None
        trouble = f"No host saw it through. The last try: {raised.message if raised else 'no heartbeat'}."
        return ActivityResult(
            cause=raised.type if raised else None, trouble=trouble, beat=next(iter(beats), None)
        )
    return result
