"""What has been said and decided about an item, from the ledger and the tracker, in the order of time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from dispatcher.domain.decision import Decision
from dispatcher.domain.feedback import Feedback
from dispatcher.domain.item import Comment
from dispatcher.domain.outcome import Disposition
from dispatcher.domain.record import RunRecord


class TurnKind(StrEnum):
    RUN = "run"
    NOTE = "note"  # a person's comment on the item
    ANSWER = "answer"  # the same, after a run has asked a question
    DECISION = "decision"
    NOTICE = "notice"  # a comment of the worker's that reports no run and no decision


@dataclass(frozen=True)
class Turn:
    kind: TurnKind
    at: float | None  # None for a comment that its tracker gives no time for
    text: str = ""
    author: str | None = None
    run: RunRecord | None = None
    decision: Decision | None = None
    report: str = ""  # the worker's comment on the item about this run or decision

    @property
    def feedback(self) -> tuple[Feedback, ...]:
        return self.decision.feedback if self.decision else ()

    @property
    def is_question(self) -> bool:
        run = self.run
        is_blocked = run and run.ending and run.ending.disposition is Disposition.BLOCKED
        return bool(run and is_blocked and not run.progress.is_answer)


def conversation(
    comments: Sequence[Comment], runs: Sequence[RunRecord], decisions: Sequence[Decision]
) -> list[Turn]:
    """Return a turn for each ended run, each decision and each comment that reports neither.

    A tracker's clock may be coarse or wrong, or it may give no times at all. So a comment is never put
    before one that the tracker lists ahead of it, such as the report of the run that it replies to.
    """
    turns = [
        *(Turn(TurnKind.RUN, run.ending.at, run.ending.summary, run=run) for run in runs if run.ending),
        *(Turn(TurnKind.DECISION, each.at, author=each.by, decision=each) for each in decisions),
    ]
    places = [turn.at or 0 for turn in turns]
    reported = {_key_of_report(turn): index for index, turn in reversed(list(enumerate(turns)))}
    earliest = -math.inf
    for comment in comments:
        if comment.key in reported:
            index = reported[comment.key]
            turns[index] = replace(turns[index], report=comment.text)
            earliest = max(earliest, places[index])
        else:
            kind = TurnKind.NOTICE if comment.key else TurnKind.NOTE
            earliest = max(earliest, comment.at or earliest)
            turns.append(Turn(kind, comment.at, comment.text, comment.author))
            places.append(earliest)
    in_order = sorted(zip(places, turns, strict=True), key=lambda pair: pair[0])
    return _with_answers([turn for _, turn in in_order])


def _key_of_report(turn: Turn) -> str | None:
    if turn.decision:
        return f"{turn.decision.verb}-{turn.decision.run_id}"
    return turn.run.plan.run_id if turn.run else None


def _with_answers(turns: Sequence[Turn]) -> list[Turn]:
    """Return the turns, with each note that follows a question made an answer."""
    marked = []
    is_asked = False
    for turn in turns:
        if turn.run:
            is_asked = turn.is_question
        marked.append(
            replace(turn, kind=TurnKind.ANSWER) if is_asked and turn.kind is TurnKind.NOTE else turn
        )
    return marked
