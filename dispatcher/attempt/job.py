"""An attempt's input. An attempt needs neither ledger nor tracker, so it can run on any machine."""

from dataclasses import dataclass, replace
from functools import cached_property

from dispatcher.attempt.place import Place
from dispatcher.config import Lane, Project
from dispatcher.domain.budget import Cap, Spend
from dispatcher.domain.evidence import Receipt, digest
from dispatcher.domain.feedback import FeedbackKind
from dispatcher.domain.finding import ABOUT_THE_DIFF, Finding, without
from dispatcher.domain.item import Attachment, Item, Status, Task
from dispatcher.domain.plan import RunPlan, Wording
from dispatcher.domain.progress import RunProgress
from dispatcher.domain.record import RunRecord
from dispatcher.domain.run_history import carried_spend
from dispatcher.repository.mirror import Mirror
from dispatcher.system.redact import Redactor
from dispatcher.workspace.sandbox import Sandbox
from dispatcher.workspace.workspace import Workspace
from engines.contract import Usage


def task_digest(task: Task) -> str:
    return digest([task.title, task.description, task.criteria, task.files, task.scope_out])


@dataclass(frozen=True)
class Job:
    plan: RunPlan
    item: Item
    mirror: Mirror
    lane: Lane
    critic_lane: Lane | None  # the critic's lane
    start: str  # the tree to begin with: the base's, or one that an earlier run preserved
    previous_runs: tuple[RunRecord, ...]  # the runs that this one follows on from, oldest first
    attachments: tuple[Attachment, ...]
    sandbox: Sandbox | None
    cap: Cap  # on the item's spend
    used: Usage  # how much of `cap` earlier runs have used
    resumed_progress: RunProgress | None = None  # if another runner began this run, how far it got
    warnings: tuple[Finding, ...] = ()  # found before the run began
    notes: tuple[Finding, ...] = ()
    place: Place | None = None  # set if another run may have it while this one's work is verified
    earlier_base_check: Receipt | None = None  # set if the brief can go by it, until the base has been judged
    has_parallel_gates: bool = False

    @property
    def project(self) -> Project:
        return self.mirror.project

    @property
    def spent(self) -> Spend:
        """What this attempt had spent before now, in interrupted runs and on other runners."""
        return carried_spend(self.previous_runs) + (self.resumed_progress or RunProgress()).spend

    @property
    def waiting_claim(self) -> str | None:
        """The summary of an earlier claim that only needs verifying again, unless a person has spoken since.

        It has waited for a green base, or its pull request has a conflict that the worker has resolved.
        """
        last, item = self.previous_runs[-1] if self.previous_runs else None, self.item
        has_new_note = any(not comment.key for comment in item.comments[-1:])
        if not last or has_new_note:
            return None
        if last.awaits_base and item.status is Status.WAITING:
            return last.progress.open_claim if last.progress.claimed_task == task_digest(item) else None
        plan, ending = self.plan, last.ending
        only_conflicted = {each.kind for each in plan.feedback} == {FeedbackKind.CONFLICT}
        if plan.is_follow_up and only_conflicted and plan.revision and not plan.criterion.conflicts:
            return ending.summary if ending and last.is_done and ending.commit == plan.revision.tip else None
        return None

    @cached_property
    def initial_progress(self) -> RunProgress:
        """The progress that the run inherits. It is stored with the new run, so a crash cannot lose it."""
        if self.resumed_progress:
            return replace(self.resumed_progress, spend=Spend())
        if not self.previous_runs:
            return RunProgress(warnings=self.warnings, notes=self.notes, checkpoint=self.plan.start)
        plan = self.plan
        mirror = self.mirror
        last = self.previous_runs[-1]
        has_work = self.start != mirror.tree(plan.untouched)
        # A tree on another base may hold what a person has removed since, so nothing of it is inherited.
        is_same_tree = (
            has_work
            and last.plan.base == plan.base
            and last.progress.checkpoint is not None
            and mirror.tree(last.progress.checkpoint) == self.start
        )
        was_interrupted = not last.spent_attempt
        inherited = without(last.progress.warnings, *ABOUT_THE_DIFF) if self.waiting_claim else []
        return RunProgress(
            warnings=tuple(dict.fromkeys((*self.warnings, *inherited))),
            notes=self.notes,
            review=last.progress.review if was_interrupted else None,
            checkpoint=plan.start,
            last_green=last.progress.last_green if is_same_tree else None,
            open_claim=last.progress.open_claim if is_same_tree and was_interrupted else None,
            wording=last.progress.wording if has_work and was_interrupted else Wording(),
        )

    @cached_property
    def workspace(self) -> Workspace:
        return Workspace(
            self.mirror.state_dir,
            self.mirror,
            self.plan.run_id,
            Redactor.of(self.project, self.lane, self.critic_lane),
            self.sandbox,
            has_parallel_gates=self.has_parallel_gates,
        )
