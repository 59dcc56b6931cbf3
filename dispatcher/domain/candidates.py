"""Candidates: several attempts at one item in one run, and the choice among them."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum, auto
from typing import Self

from dispatcher.domain.budget import Balance, Cap, Scope
from dispatcher.domain.evidence import Evidence
from dispatcher.domain.outcome import Cause, Disposition, Escalation
from dispatcher.domain.plan import RunPlan
from dispatcher.domain.progress import Choice
from dispatcher.domain.record import RunRecord
from dispatcher.domain.text import counted, join_names
from engines.contract import Usage

_MOST_FINALISTS = 4  # each runs the tests of each other, so four take up to twelve runs of the gate

FailedTests = Mapping[str, Sequence[str]]  # for each finalist, the others whose tests fail on its work


def candidate_plans(plan: RunPlan) -> Iterator[RunPlan]:
    """Yield each candidate's own plan. It is named after its lane, and a second on `fast` is `fast#2`."""
    seen = Counter[str]()
    for number, lane in enumerate(plan.candidates, start=1):
        seen[lane] += 1
        yield replace(
            plan,
            run_id=f"{plan.run_id}-c{number}",
            part_of=plan.run_id,
            lane=lane,
            candidate_name=lane if seen[lane] == 1 else f"{lane}#{seen[lane]}",
            candidates=(),
            ladder=Escalation(),
            shares=(),
        )


def part_for_one(scope: Scope, left: Cap, waiting: int, unpaid: Usage) -> Cap:
    """Return the next candidate's equal part of what is left of a cap.

    A cap that runs share queues the item again when it stops one. So a part of that has room for the
    request that went `unpaid` last time, or all candidates could be stopped at it for ever.
    """
    if scope.is_shared:
        return Balance(scope, left, unpaid=unpaid).share(waiting).cap
    return left.divided_by(waiting)


class Usefulness(IntEnum):
    """How a candidate ended, the most useful first."""

    DONE = auto()
    GREEN = auto()
    GREEN_BUT_INTERRUPTED = auto()
    AWAITS_BASE = auto()
    INTERRUPTED_WITH_WORK = auto()  # these two leave the run unfinished, so the item is queued again
    INTERRUPTED = auto()
    ANSWER = auto()
    QUESTION = auto()
    WAS_GREEN = auto()
    FAILED_WITH_WORK = auto()
    FAILED = auto()
    OUTAGE_WITH_WORK = auto()  # after any failure, or one dead lane would queue the item all night
    OUTAGE = auto()
    LANE_DOWN = auto()  # last, since it puts only its own lane on hold, and any other outage stops the item

    @classmethod
    def of(cls, record: RunRecord) -> "Usefulness":
        ending, progress = record.ending, record.progress
        assert ending
        has_work = progress.checkpoint not in (None, record.plan.start)  # of its own, and not only inherited
        if record.is_done:
            return cls.DONE
        if has_work and record.gates_green_at_exit:
            return cls.GREEN if record.spent_attempt else cls.GREEN_BUT_INTERRUPTED
        if record.awaits_base:
            return cls.AWAITS_BASE
        if ending.disposition is Disposition.CANCELED or ending.cause in (Cause.WORKER, Cause.DISK):
            return cls.INTERRUPTED_WITH_WORK if has_work else cls.INTERRUPTED
        if ending.cause in (Cause.LANE, Cause.ACCOUNT) and not has_work:
            return cls.LANE_DOWN
        if ending.disposition is Disposition.INFRA:
            return cls.OUTAGE_WITH_WORK if has_work else cls.OUTAGE
        if ending.disposition is Disposition.BLOCKED:
            return cls.ANSWER if progress.is_answer else cls.QUESTION
        if progress.last_green:
            return cls.WAS_GREEN
        return cls.FAILED_WITH_WORK if has_work else cls.FAILED

    @property
    def words(self) -> str:
        return {
            "DONE": "is verified",
            "GREEN": "left green work with no verified claim",
            "GREEN_BUT_INTERRUPTED": "was interrupted on green work",
            "AWAITS_BASE": "fails only the tests that the base fails",
            "INTERRUPTED_WITH_WORK": "was interrupted in its work",
            "INTERRUPTED": "was interrupted with no work",
            "ANSWER": "says that nothing needs changing",
            "QUESTION": "has a question",
            "WAS_GREEN": "failed after its work had been green",
            "FAILED_WITH_WORK": "failed with work",
            "FAILED": "failed with no work",
            "OUTAGE_WITH_WORK": "had an outage in its work",
            "OUTAGE": "had an outage with no work",
            "LANE_DOWN": "could not use its lane",
        }[self.name]


@dataclass(frozen=True)
class Contender:
    """All that the choice knows of a candidate that has ended."""

    name: str
    usefulness: Usefulness
    passes_held_back: bool | None = None  # None if there are none, or they were not run
    evidence: Evidence | None = None
    warnings: int = 0
    lines: int = 0  # added and removed
    fails_tests_of: Sequence[str] | None = None  # other finalists. None if their tests were not run on it

    @classmethod
    def of(cls, record: RunRecord, lines: int) -> Self:
        held_back = record.progress.held_back
        return cls(
            record.name,
            Usefulness.of(record),
            held_back.passed if held_back else None,
            record.evidence,
            len(record.concerns),
            lines,
        )

    @property
    def merits(self) -> list[tuple[int, str]]:
        """Its rank by each criterion in turn, of which the lower wins, with the words for that."""
        size = self.lines, f"changes {counted(self.lines, 'line')}"
        return [*self.own_merits, self._agreement, size]

    @property
    def own_merits(self) -> list[tuple[int, str]]:
        """The merits that its own run has shown."""
        held_back = {True: "passes", None: "was not run with", False: "fails"}
        evidence = [*Evidence, None]
        return [
            (self.usefulness, self.usefulness.words),
            (
                list(held_back).index(self.passes_held_back),
                f"{held_back[self.passes_held_back]} the held-back tests",
            ),
            (evidence.index(self.evidence), f"is {self.evidence}" if self.evidence else "has no evidence"),
            (self.warnings, f"has {counted(self.warnings, 'warning') if self.warnings else 'no warning'}"),
        ]

    @property
    def _agreement(self) -> tuple[int, str]:
        """Authors are counted and not tests, so that writing many gains nothing."""
        authors = self.fails_tests_of
        if authors is None:
            return _MOST_FINALISTS, "was not run with the tests of the others"
        if not authors:
            return 0, "fails no test that a rival wrote"
        return len(authors), f"fails tests that {join_names(authors)} wrote"


def finalists(contenders: Sequence[Contender]) -> list[str]:
    """Return the verified candidates among which only the size of the diff would choose, if any."""
    best, *others = _ranked(contenders)
    equals = [each.name for each in others if each.own_merits == best.own_merits]
    return [best.name, *equals][:_MOST_FINALISTS] if equals and best.usefulness is Usefulness.DONE else []


def choose(contenders: Sequence[Contender]) -> Choice:
    """Return the best of two or more, with the first criterion on which it beats the next best.

    Of equals, the first wins.
    """
    best, second, *others = _ranked(contenders)
    rival = f"the next best, {second.name}," if others else second.name
    for (rank, words), (other_rank, other_words) in zip(best.merits, second.merits, strict=True):
        if rank != other_rank:
            return Choice(best.name, f"It {words}, and {rival} {other_words}.")
    return Choice(best.name, f"It is listed first, and {rival} did no better and no worse.")


def _ranked(contenders: Sequence[Contender]) -> list[Contender]:
    return sorted(contenders, key=lambda each: [rank for rank, _ in each.merits])
