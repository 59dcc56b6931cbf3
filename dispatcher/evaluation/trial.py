"""A trial: one fixture on one lane, once. All its state is in its folder, so it can be resumed."""

import json
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from dispatcher.domain.item import Status
from dispatcher.domain.outcome import Cause, Disposition
from dispatcher.domain.record import RunEnding, RunRecord, Spend
from dispatcher.evaluation.fixture import Fixture
from dispatcher.evaluation.trial_env import EvalSettings, Grade
from dispatcher.ledger import Ledger
from dispatcher.system.process import ShouldStop
from dispatcher.system.state_dir import StateDir
from dispatcher.worker.dispatch import RunOptions, dispatch
from dispatcher.worker.recorder import StatusCallback

_ITEM = "1"


@dataclass(frozen=True)
class Trial:
    fixture: Fixture
    lane: str
    number: int
    folder: Path
    runs: tuple[RunRecord, ...] = ()  # more than one if it was interrupted
    grade: Grade | None = None  # it is scored once it has one

    def reloaded(self) -> "Trial":
        """Return the trial with the runs and the grade that are stored in its folder."""
        ledger_file = StateDir(self.folder / "state").ledger
        grade_file = self.folder / "grade.json"
        if not ledger_file.exists():
            return self
        with closing(Ledger(ledger_file)) as ledger:
            runs = tuple(ledger.runs.history(_ITEM))
        grade = Grade(**json.loads(grade_file.read_bytes())) if grade_file.exists() else None
        return replace(self, runs=runs, grade=grade)

    def run(
        self, eval_settings: EvalSettings, stop_run: ShouldStop, stop: ShouldStop, on_status: StatusCallback
    ) -> None:
        """Run the fixture's task, unless an attempt has already ended, and grade the result.

        `stop_run` stops the run, and `stop` stops the grading. Grading costs nothing, so a spent cap stops
        only the run.
        """
        with eval_settings.trial_env(self.fixture, self.folder) as trial_env:
            tracker = trial_env.context.tracker
            if not tracker.items(*Status):
                tracker.add(self.fixture.task, ())
            record = self.runs[-1] if self.runs else None
            if not (record and record.spent_attempt):
                # Start afresh after a crash, or an agent that keeps crashing would get further with each
                # try, and none of them would count.
                fresh = bool(self.ending and self.ending.cause is Cause.UNEXPLAINED)
                options = RunOptions(lane=self.lane, fresh=fresh)
                record = dispatch(trial_env.context, tracker.get(_ITEM), options, stop_run, on_status)
            if record.ending and record.spent_attempt:
                grade = trial_env.grade(record.ending.commit or record.plan.base, stop)
                draft = self.folder / "grade.new"
                draft.write_text(json.dumps(asdict(grade)))
                draft.replace(self.folder / "grade.json")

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
        return bool(self.ending and self.ending.commit and self.runs[-1].gates_green_at_exit)

    @property
    def verdict(self) -> str:
        disposition = self.ending and self.ending.disposition
        if not self.grade:
            return "infra" if disposition is Disposition.INFRA else "pending"
        if disposition is Disposition.DONE:
            return "passed" if self.grade.correct else "false_done"
        return "unclaimed_correct" if self.grade.correct else "failed"
