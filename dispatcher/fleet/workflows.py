"""The Temporal workflows. They only say what to wait for: Temporal provides queues, heartbeats and takeover.

A history outlives the code that began it, so a change here must still replay the histories of a release.
"""

import asyncio
from dataclasses import dataclass, field, replace
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError
from temporalio.exceptions import TimeoutError as TimedOut

ATTEMPT = "attempt"
VERIFY = "verify"
MISSED_HEARTBEATS = 4  # after this many, a runner is taken to be dead
_TRIES = 10  # limited, since the activity may be what kills its runners
# Temporal needs a limit. The lane's clock and the gate's timeout are the real ones.
_NEVER = timedelta(days=365)


@dataclass(frozen=True)
class ActivityInput:
    name: str  # of the run, or of the verification
    project: str
    repo: str
    parcel: str  # the coordinator's, which holds the job or the request to verify
    heartbeat_seconds: float
    verify_queue: str
    lane_queue: str = ""
    commit: str = ""  # to verify
    key: str = field(default="", repr=False)  # with which the parcels are encrypted
    is_hidden: bool = False  # its commits may have held-back tests, so they go in the hidden store


@dataclass(frozen=True)
class ActivityResult:
    """A parcel, or else why there is none."""

    parcel: str | None = None
    cause: str | None = None  # a `Cause`, if the failure has a known one
    trouble: str = ""  # the error message
    beat: str | None = None  # the last heartbeat of a runner that never answered
    verdicts: dict[str, str] = field(default_factory=dict)  # for each claimed commit, the verifier's parcel


@workflow.defn(name="dispatcher-run", sandboxed=False)
class RunWorkflow:
    """One run: an attempt on a runner of its lane, and a verification of each claim that it makes."""

    @workflow.init
    def __init__(self, request: ActivityInput) -> None:
        self._request = request
        self._verdicts: dict[str, str] = {}

    @workflow.run
    async def run(self, request: ActivityInput) -> ActivityResult:
        return replace(await _execute_activity(ATTEMPT, request, request.lane_queue), verdicts=self._verdicts)

    @workflow.update(unfinished_policy=workflow.HandlerUnfinishedPolicy.ABANDON)
    async def judge(self, commit: str) -> ActivityResult:
        """Verify a claimed commit, at the request of the attempt's runner.

        The verifier's parcel is recorded here, so that the coordinator need not trust that runner's copy.
        """
        result = await _execute_activity(
            VERIFY, replace(self._request, commit=commit), self._request.verify_queue
        )
        if result.parcel:
            self._verdicts[commit] = result.parcel
        return result


@workflow.defn(name="dispatcher-verification", sandboxed=False)
class VerificationWorkflow:
    """Verifies a commit that is not a claim, such as a cross-check or a mission's merged result."""

    @workflow.run
    async def run(self, request: ActivityInput) -> ActivityResult:
        return await _execute_activity(VERIFY, request, request.verify_queue)


async def _execute_activity(activity: str, request: ActivityInput, queue: str) -> ActivityResult:
    """Run an activity on a runner, and return its result or why there is none.

    When the workflow is cancelled, so is the activity, and its runner still gets to send its tree.
    """
    heartbeat_timeout = timedelta(seconds=MISSED_HEARTBEATS * max(request.heartbeat_seconds, 1))
    try:
        result: ActivityResult = await workflow.execute_activity(
            activity,
            request,
            task_queue=queue,
            result_type=ActivityResult,
            start_to_close_timeout=_NEVER,
            heartbeat_timeout=heartbeat_timeout,
            retry_policy=RetryPolicy(maximum_attempts=_TRIES, maximum_interval=heartbeat_timeout),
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
