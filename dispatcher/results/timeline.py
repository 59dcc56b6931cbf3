"""A run's transcript, summarized as one step for each iteration."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from dispatcher.domain.text import one_line
from dispatcher.messages.transcript import Event

Mark = Literal["green", "red", "claim", "refusal", "nudge", "reminder"]


@dataclass
class TimelineStep:
    """What one iteration did, and what the verifier and the worker said about it."""

    number: int
    first_event: int
    actions: list[str] = field(default_factory=list)
    said: str = ""
    changed: bool = False  # it left a tree that the run had not had before
    repeated: bool = False  # it did only what had been done since the last change
    marks: list[tuple[Mark, str]] = field(default_factory=list)

    @property
    def kind(self) -> Literal["changed", "repeated", "looked"]:
        return "changed" if self.changed else "repeated" if self.repeated else "looked"

    @property
    def summary(self) -> str:
        return one_line("; ".join(self.actions) or self.said or "ended its turn", 140)


def timeline(events: Iterable[Event]) -> list[TimelineStep]:
    """Group a transcript's events into steps. An unfinished last step is included if it did anything."""
    steps: list[TimelineStep] = []
    step: TimelineStep | None = None  # until the brief, the events are the worker's own
    past_actions = set[str]()
    for index, event in enumerate(events):
        # The verifier's verdicts and the worker's messages come after the iteration that they are about.
        last = steps[-1] if steps else step
        if event.kind == "brief":
            step = TimelineStep(1, index + 1)
        elif step is None or last is None:
            continue
        elif event.kind == "iteration":
            step.number = int(event.text)
            step.repeated = not step.changed and past_actions.issuperset(step.actions)
            past_actions = set() if step.changed else past_actions.union(step.actions)
            steps.append(step)
            step = TimelineStep(step.number + 1, index + 1)
        elif event.kind == "call":
            step.actions.append(event.text)
        elif event.kind == "say":
            step.said = event.text
        elif event.kind == "checkpoint":
            step.changed = True
        elif event.kind == "claim":
            step.marks.append(("claim", one_line(f"claimed {event.text}")))
        elif event.gate in ("green", "red"):
            marked = step if event.by_engine else last
            marked.marks.append((event.gate, one_line(event.text)))
        elif event.kind in ("nudge", "reminder", "refusal"):
            last.marks.append((event.kind, one_line(event.text)))
    return [*steps, step] if step and (step.actions or step.changed) else steps


def folded(steps: Iterable[TimelineStep]) -> list[list[TimelineStep]]:
    """Group consecutive steps that differ only in their number, so that a loop shows as one step."""
    return [list(alike) for _, alike in itertools.groupby(steps, lambda s: (s.kind, s.summary, s.marks))]
