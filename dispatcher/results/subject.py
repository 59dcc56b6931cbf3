"""What a decision is about, as the ledger has it: an item with its runs, or a completed mission."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from dispatcher.config.validation import suggestion
from dispatcher.domain.item import Item
from dispatcher.domain.mission import Mission
from dispatcher.domain.plan import Dependency
from dispatcher.domain.record import RunEnding, RunRecord
from dispatcher.errors import UsageError
from engines.contract import Usage


@dataclass(frozen=True)
class MergedMission:
    """A completed mission, which stands in place of its parts."""

    mission: Mission
    record: RunRecord  # presents it as one run
    parts: tuple[Dependency, ...]  # the results that it has merged
    undecided: tuple["Subject", ...]  # those of them that still wait for a decision
    branches: frozenset[str]  # its own, and those of its repairs


@dataclass(frozen=True)
class Subject:
    item: Item
    runs: tuple[RunRecord, ...]  # those that have ended, oldest first. A mission has its parts' and repairs'
    merged: MergedMission | None = None

    @property
    def record(self) -> RunRecord:
        return self.merged.record if self.merged else self.runs[-1]

    @property
    def ending(self) -> RunEnding:
        assert self.record.ending
        return self.record.ending

    def preferring(self, candidate: str | None) -> "Subject":
        """Return the subject as if this candidate of its latest run had been chosen. None changes nothing."""
        if candidate is None:
            return self
        return Subject(self.item, (*self.runs[:-1], with_candidate(self.record, candidate)))

    @property
    def attempts(self) -> tuple[RunRecord, ...]:
        """The runs of the same kind as the latest."""
        return tuple(run for run in self.runs if run.plan.kind is self.record.plan.kind)

    @property
    def delivered_runs(self) -> list[RunRecord]:
        """The runs whose work it has: an item's latest, or that of each part of a mission."""
        ids = {part.run_id for part in self.merged.parts} if self.merged else {self.record.plan.run_id}
        return [run for run in self.runs if run.plan.run_id in ids]

    @property
    def has_unseen_tests(self) -> bool:
        return any(run.observations.has_unseen_tests for run in self.delivered_runs)

    @property
    def usage(self) -> Usage:
        return sum((run.progress.spend.usage for run in self.runs), Usage())

    @property
    def as_mission(self) -> Mission | None:
        return self.merged.mission if self.merged else None

    @property
    def parts_to_decide(self) -> Sequence["Subject"]:
        """The single items that a decision on it closes."""
        return self.merged.undecided if self.merged else (self,)

    @property
    def members(self) -> list["Subject"]:
        """A mission's undecided items, without its repair."""
        return [part for part in self.parts_to_decide if part.item.id != self.item.id]

    @property
    def repeat_command(self) -> str:
        return f"dispatcher verify {self.item.id}" if self.merged else repeat_command(self.record)


def with_candidate(record: RunRecord, name: str) -> RunRecord:
    """Return the run as if this candidate had been chosen. Raises `UsageError` if it has none of the name."""
    item_id, names = record.plan.item_id, [each.name for each in record.candidates]
    if not record.chosen:
        raise UsageError(f"the result of item {item_id} had no candidates. Leave out --candidate")
    spellings = {each.lower(): each for each in names} | {each: each for each in names}
    if known := spellings.get(name) or spellings.get(name.lower()):
        return record.preferring(known)
    raise UsageError(f"item {item_id} has no candidate {name!r}. {suggestion(name, names)}")


def repeat_command(record: RunRecord) -> str:
    """Return the command that runs the gate of a run's receipt again."""
    run = record.candidate_named(record.preferred) if record.preferred else record
    return shlex.join(["dispatcher", "verify", record.plan.item_id, "--run", run.plan.run_id])
