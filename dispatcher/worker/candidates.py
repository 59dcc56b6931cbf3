"""Running the candidates of a run. Each is an attempt like any other, and none ends another by failing."""

import contextlib
import contextvars
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

from loguru import logger

from dispatcher.context import Context
from dispatcher.domain.evidence import Evidence
from dispatcher.domain.outcome import Canceled, Cause, Infra, Outcome
from dispatcher.domain.progress import AttemptReport
from dispatcher.domain.record import RunRecord
from dispatcher.domain.text import one_line
from dispatcher.environments.store import run_store
from dispatcher.messages.transcript import Event, Transcript
from dispatcher.system.disk import Disk
from dispatcher.system.process import ShouldStop
from dispatcher.worker.cancellation import CancellationWatcher, WatchedItem
from dispatcher.worker.choice import finalists_of, finalize_choice
from dispatcher.worker.conclusion import conclude, ending_event
from dispatcher.worker.held_back import with_held_back_tests
from dispatcher.worker.mutual_tests import run_mutual_tests
from dispatcher.worker.prepare import workspace_for
from dispatcher.worker.recorder import RunRecorder
from dispatcher.worker.verification import cross_check_run
from dispatcher.workspace.workspace import Workspace
from engines.contract import Interrupted

# Makes a candidate's attempt, or waits for one that goes on elsewhere.
Attempt = Callable[[RunRecord, RunRecorder, ShouldStop], tuple[Workspace, AttemptReport]]


def run_candidates(
    context: Context,
    recorder: RunRecorder,
    watcher: CancellationWatcher,
    attempt: Attempt,
    at_once: int,
    *,
    have_begun: bool = False,
) -> None:
    """Run each candidate that has not ended, and end the run with the best.

    `have_begun` means that they are on hosts already, so each has to be heard from even after a stop.
    """
    run_id = recorder.plan.run_id
    runner = _Runner(context, recorder, watcher, attempt, have_begun)
    with watcher:
        runner.run(at_once)
        failed = run_mutual_tests(context, finalists_of(context, run_id), runner.should_stop)
    finalize_choice(context, run_id, watcher.item, failed)


@dataclass
class _Runner:
    context: Context
    recorder: RunRecorder  # of the whole run
    watcher: CancellationWatcher
    attempt: Attempt
    have_begun: bool
    _proven: list[str] = field(default_factory=list)  # those that stop the others

    def run(self, at_once: int) -> None:
        """An error in one is raised once all the others have ended. Recovery then ends the run."""
        candidates = self.context.ledger.runs.record(self.recorder.plan.run_id).candidates
        with ThreadPoolExecutor(at_once, thread_name_prefix="candidate") as pool:
            futures = [
                pool.submit(contextvars.copy_context().run, self._run_one, candidate)
                for candidate in candidates
                if not candidate.ending
            ]
        for future in futures:
            future.result()

    def should_stop(self) -> bool:
        return bool(self._proven) or self.watcher.should_cancel()

    def _run_one(self, candidate: RunRecord) -> None:
        context, plan = self.context, candidate.plan
        recorder = self.recorder.for_candidate(plan)
        with (
            logger.contextualize(about=f"item {plan.item_id}, {candidate.name}"),
            contextlib.ExitStack() as slot,
            run_store(workspace_for(context, candidate)),
        ):
            with contextlib.suppress(Interrupted):
                slot.enter_context(context.lanes.slot(plan.lane, self.should_stop))
            if outcome := self._why_not_started(candidate):
                report = self._explained(AttemptReport(outcome, candidate.progress, None))
                end_candidate(context, workspace_for(context, candidate), recorder, report, None)
                return
            self.recorder.event(Event("note", f"Candidate {candidate.name} starts, as run {plan.run_id}."))
            workspace, report = self.attempt(candidate, recorder, self.should_stop)
            report = with_held_back_tests(context, workspace, recorder, report, self.watcher.should_cancel)
            item = self.watcher.item
            context.lanes.update_holds(item.taken, candidate, report.outcome)
            end_candidate(context, workspace, recorder, self._explained(report), item)
            slot.close()
            cross_check_run(context.executor, context.ledger, workspace, self.should_stop)
            ended = context.ledger.runs.record(plan.run_id)
            if plan.stops_at_proven and ended.is_done and ended.evidence is Evidence.PROVEN:
                self._proven.append(ended.name)

    def _why_not_started(self, candidate: RunRecord) -> Outcome | None:
        if self.have_begun:
            return None
        if self.should_stop():
            return Canceled("It was not started.")
        lanes = self.context.lanes
        if self.recorder.is_unattended and (hold := lanes.hold_on_engine(candidate.plan.lane)):
            return Infra(Cause.LANE, f"It was not started, as {hold.subject} is on hold: {hold.reason}")
        return None

    def _explained(self, report: AttemptReport) -> AttemptReport:
        if self._proven and isinstance(report.outcome, Canceled) and not report.is_capped:
            return replace(report, outcome=Canceled(f"It was stopped, since {self._proven[0]} is proven."))
        return self.watcher.explain(report)


def end_candidate(
    context: Context,
    workspace: Workspace,
    recorder: RunRecorder,
    report: AttemptReport,
    item: WatchedItem | None,
) -> None:
    """Store a candidate's ending. Nothing is sent for it until its run ends."""
    ledger, plan = context.ledger, recorder.plan
    Disk(context.state_dir).spend_reserve_if_full()
    *previous_runs, _ = ledger.runs.history(plan.item_id)
    conclusion = conclude(workspace, [*previous_runs, ledger.runs.record(plan.run_id)], report, item)
    event = ending_event(conclusion.report)
    recorder.event(event)
    ledger.candidates.end(recorder.run, conclusion)
    assert plan.part_of
    note = Event("note", f"Candidate {plan.candidate_name} has ended as {one_line(event.text, 300)}")
    Transcript(context.state_dir.logs(plan.part_of)).append(note)
    logger.info("{}", one_line(event.text))
