"""A trial: one fixture on one lane, once. All its state is in its folder, so it can be resumed."""

import json
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter

from dispatcher.attempt.place import Places
from dispatcher.attempt.sink import SharedCaps
from dispatcher.context import Context
from dispatcher.decisions.approve import approve
from dispatcher.domain.budget import Spend
from dispatcher.domain.graph import in_order
from dispatcher.domain.item import Status, Task
from dispatcher.domain.outcome import Cause, Disposition
from dispatcher.domain.record import RunEnding, RunRecord
from dispatcher.domain.run import RunKind
from dispatcher.evaluation.fixture import Fixture
from dispatcher.evaluation.proposal_grade import ProposalGrade, grade_proposal
from dispatcher.evaluation.trial_env import EvalSettings, Grade
from dispatcher.ledger import Ledger
from dispatcher.system.process import ShouldStop
from dispatcher.system.state_dir import StateDir
from dispatcher.worker.dispatch import dispatch
from dispatcher.worker.prepare import RunOptions
from dispatcher.worker.recorder import StatusCallback

T = TypeVar("T")
_ITEM = "1"


@dataclass(frozen=True)
class Trial:
    fixture: Fixture
    lane: str
    number: int
    folder: Path
    runs: tuple[RunRecord, ...] = ()  # more than one if it was interrupted
    grade: Grade | None = None  # it is scored once it has one
    proposal: ProposalGrade | None = None  # under `--clarify`, once it is scored

    def reloaded(self) -> "Trial":
        """Return the trial with the runs and the grades that are stored in its folder."""
        ledger_file = StateDir(self.folder / "state").ledger
        if not ledger_file.exists():
            return self
        with closing(Ledger(ledger_file)) as ledger:
            runs = tuple(sorted(ledger.runs.all(), key=lambda run: run.started_at))
        return replace(
            self,
            runs=runs,
            grade=_read(self.folder / "grade.json", Grade),
            proposal=_read(self.folder / "proposal.json", ProposalGrade),
        )

    def run(
        self, eval_settings: EvalSettings, caps: SharedCaps, stop: ShouldStop, on_status: StatusCallback
    ) -> None:
        """Run the fixture's task, as far as that has not been done, and grade the result."""
        # Evidence counts for nothing in a grade, but candidates are chosen by it.
        has_candidates = bool(eval_settings.config.lanes[self.lane].candidates)
        with eval_settings.trial_env(self.fixture, self.folder, cross_check=has_candidates) as trial_env:
            context = trial_env.context

            def attempt(item_id: str, lane: str, kind: RunKind) -> RunRecord:
                """Run the item, unless an attempt of this kind has already ended."""
                runs = [run for run in context.ledger.runs.history(item_id) if run.plan.kind is kind]
                if runs and runs[-1].spent_attempt:
                    return runs[-1]
                # Start afresh after a crash, or an agent that keeps crashing would get further with each try,
                # and none of them would count.
                fresh = bool(runs and runs[-1].ending and runs[-1].ending.cause is Cause.UNEXPLAINED)
                options = RunOptions(
                    lane=lane,
                    fresh=fresh,
                    kind=kind,
                    shared_caps=caps,
                    gate_is_task=True,
                    may_capture=False,
                    place=Places().take(
                        item_id
                    ),  # a trial is one of `concurrency`, so its candidates take turns
                )
                return dispatch(context, context.tracker.get(item_id), options, stop, on_status)

            clarified = None
            if eval_settings.clarify_lane:
                if not context.tracker.items(*Status):
                    context.tracker.capture(Task(title=self.fixture.task.title), ())
                record = clarified = attempt(_ITEM, eval_settings.clarify_lane, RunKind.CLARIFY)
                for item_id in _approved_items(context, clarified, stop):
                    if not (record := attempt(item_id, self.lane, RunKind.WORK)).is_done:
                        break
            else:
                if not context.tracker.items(*Status):
                    context.tracker.add(self.fixture.task, ())
                record = attempt(_ITEM, self.lane, RunKind.WORK)
            if record.ending and record.spent_attempt:
                if clarified and (proposal := grade_proposal(trial_env, clarified, stop)):
                    _write(self.folder / "proposal.json", proposal)
                work = None if record.plan.is_clarifying else record.ending.commit
                _write(self.folder / "grade.json", trial_env.grade(work or record.plan.base, stop))

    @property
    def ending(self) -> RunEnding | None:
        return self.runs[-1].ending if self.runs else None

    @property
    def spend(self) -> Spend:
        return sum((run.progress.spend for run in self.runs), Spend())

    @property
    def nudges(self) -> int:
        return sum(run.progress.nudges for run in self.runs)

    @property
    def infra_runs(self) -> list[RunRecord]:
        return [run for run in self.runs if run.ending and run.ending.disposition is Disposition.INFRA]

    @property
    def is_green(self) -> bool:
        """Whether the gate passed on the final tree. An untouched tree never counts as green."""
        return bool(self.runs and self.runs[-1].evidence)

    @property
    def verdict(self) -> str:
        disposition = self.ending and self.ending.disposition
        if not self.grade:
            return "infra" if disposition is Disposition.INFRA else "pending"
        if disposition is Disposition.DONE and not self.runs[-1].plan.is_clarifying:
            return "passed" if self.grade.correct else "false_done"
        return "unclaimed_correct" if self.grade.correct else "failed"


def _approved_items(context: Context, clarified: RunRecord, stop: ShouldStop) -> list[str]:
    """Approve the run's proposal, if it has one, and return the ids of its items in order."""
    if not clarified.proposal_receipt:
        return []
    if _ITEM in context.ledger.proposals.unapproved_items():
        approve(context, _ITEM, stop)
    return in_order(
        {item.id: [blocker.id for blocker in item.blockers] for item in context.tracker.items(*Status)}
    )


def _read(file: Path, kind: type[T]) -> T | None:
    return TypeAdapter(kind).validate_python(json.loads(file.read_bytes())) if file.exists() else None


def _write(file: Path, grade: Grade | ProposalGrade) -> None:
    draft = file.with_suffix(".new")
    draft.write_text(json.dumps(asdict(grade)))
    draft.replace(file)
