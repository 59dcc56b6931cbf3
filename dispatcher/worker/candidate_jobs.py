"""The job of each candidate of a run: its lane, and its share of the run's one budget."""

import threading
from dataclasses import replace

from dispatcher.attempt.job import Job
from dispatcher.attempt.sink import LedgerSink
from dispatcher.context import Context
from dispatcher.domain.budget import Cap, Scope, Share
from dispatcher.domain.candidates import part_for_one
from dispatcher.domain.plan import RunPlan
from dispatcher.domain.progress import AttemptReport
from dispatcher.domain.record import RunRecord
from dispatcher.repository.mirror import Mirror
from dispatcher.system.process import ShouldStop
from dispatcher.worker.prepare import as_told_to
from dispatcher.workspace.workspace import Workspace
from engines.contract import Usage


class CandidateJobs:
    """Divides the job of a lane with `candidates`.

    A candidate starts with an equal share of what the others have neither spent nor been given. So one that
    loops cannot use up the budget, and what one leaves goes to those that start later.
    """

    def __init__(self, context: Context, job: Job) -> None:
        self._context = context
        self._job = job
        self._budgets = {
            Scope.ATTEMPT: job.lane.budget.remaining(job.spent.committed, job.spent.requests),
            Scope.ITEM: job.cap.remaining(job.used),
            **{share.scope: share.cap for share in job.plan.shares},
        }
        self._unpaid = job.previous_runs[-1].progress.unpaid if job.previous_runs else Usage()
        self._given: dict[str, dict[Scope, Cap]] = {}  # by the candidate's id
        self._lock = threading.Lock()

    def attempt(
        self, candidate: RunRecord, sink: LedgerSink, stop: ShouldStop
    ) -> tuple[Workspace, AttemptReport]:
        job = self._job_of(candidate.plan)
        return job.workspace, self._context.executor.attempt(job, sink, stop)

    def _job_of(self, plan: RunPlan) -> Job:
        """It works in the hidden store, whose objects no checkout borrows, so no other can read its work."""
        job, config = self._job, self._context.config
        lane = config.lane(plan.lane, job.item)
        return replace(
            job,
            plan=replace(plan, shares=self._take_shares(plan.run_id)),
            mirror=Mirror(job.mirror.state_dir, job.mirror.name, job.project).hidden_store,
            lane=lane,
            critic_lane=config.lanes[lane.review_with] if lane.review_with else None,
            previous_runs=as_told_to(plan.candidate_name, job.previous_runs),
        )

    def _take_shares(self, candidate_id: str) -> tuple[Share, ...]:
        with self._lock:
            left = {scope: cap for scope, cap in self._budgets.items() if cap.is_set}
            waiting = 0
            for other in self._context.ledger.runs.record(self._job.plan.run_id).candidates:
                spend = other.progress.spend
                if other.ending:
                    left = {key: cap.remaining(spend.committed, spend.requests) for key, cap in left.items()}
                elif (given := self._given.get(other.plan.run_id)) is not None:
                    left = {key: cap.without(given[key]) for key, cap in left.items()}
                else:
                    waiting += 1
            self._given[candidate_id] = {
                scope: part_for_one(scope, cap, waiting, self._unpaid) for scope, cap in left.items()
            }
            return tuple(Share(scope, cap) for scope, cap in self._given[candidate_id].items())
