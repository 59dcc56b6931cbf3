"""One fixture on one lane, once. Its folder is all the memory that it has, so it can be taken up again."""

import json
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from dispatcher.domain.item import Status
from dispatcher.domain.outcome import Cause, Disposition
from dispatcher.domain.record import Ending, Record, Spend
from dispatcher.evaluation.fixture import Fixture
from dispatcher.evaluation.lab import Grade, Premises
from dispatcher.ledger import Ledger
from dispatcher.worker.dispatch import dispatch
from dispatcher.worker.journal import Onlooker
from dispatcher.workspace.layout import Layout
from dispatcher.workspace.process import Stop

_ITEM = "1"


@dataclass(frozen=True)
class Trial:
    fixture: Fixture
    lane: str
    number: int
    folder: Path
    runs: tuple[Record, ...] = ()  # more than one if it was interrupted
    grade: Grade | None = None  # it is scored once it has one

    def recalled(self) -> "Trial":
        path, graded = Layout(self.folder / "state").ledger, self.folder / "grade.json"
        if not path.exists():
            return self
        with closing(Ledger(path)) as ledger:
            runs = tuple(ledger.runs.history(_ITEM))
        grade = Grade(**json.loads(graded.read_bytes())) if graded.exists() else None
        return replace(self, runs=runs, grade=grade)

    def carry_out(self, premises: Premises, stop_run: Stop, stop: Stop, onlooker: Onlooker) -> None:
        """Grading costs nothing, so a spent cap stops only the run."""
        with premises.lab(self.fixture, self.folder) as lab:
            tracker = lab.worker.tracker
            if not tracker.items(*Status):
                tracker.add(self.fixture.task, ())
            record = self.runs[-1] if self.runs else None
            if not (record and record.spent_attempt):
                # Else an agent that keeps crashing would get further with each try, and none would count.
                fresh = bool(self.ending and self.ending.cause is Cause.UNEXPLAINED)
                record = dispatch(
                    lab.worker, tracker.get(_ITEM), stop_run, onlooker, lane=self.lane, fresh=fresh
                )
            if record.ending and record.spent_attempt:
                grade = lab.grade(record.ending.commit or record.plan.base, stop)
                (draft := self.folder / "grade.new").write_text(json.dumps(asdict(grade)))
                draft.replace(self.folder / "grade.json")

    @property
    def ending(self) -> Ending | None:
        return self.runs[-1].ending if self.runs else None

    @property
    def spend(self) -> Spend:
        return sum((run.tally.spend for run in self.runs), Spend())

    @property
    def nudges(self) -> int:
        return sum(run.tally.nudges for run in self.runs)

    @property
    def infra_runs(self) -> list[Record]:
        return [run for run in self.runs if run.ending and run.ending.disposition is Disposition.INFRA]

    @property
    def is_green(self) -> bool:
        """An untouched tree is not, whatever the gate says of the base."""
        return bool(self.ending and self.ending.commit and self.runs[-1].gates_green_at_exit)

    @property
    def verdict(self) -> str:
        disposition = self.ending and self.ending.disposition
        if not self.grade:
            return "infra" if disposition is Disposition.INFRA else "pending"
        if disposition is Disposition.DONE:
            return "passed" if self.grade.correct else "false_done"
        return "unclaimed_correct" if self.grade.correct else "failed"
