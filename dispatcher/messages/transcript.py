"""Each run's transcript: one JSON object per line, in the run's log folder."""

import contextlib
import json
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal, get_args

GateStatus = Literal["running", "verifying", "green", "red"]
EventKind = Literal[
    "brief",
    "say",  # the agent's words
    "call",  # a tool call, or an invocation
    "result",
    "output",  # what an engine's process printed
    "iteration",
    "checkpoint",
    "gate",
    "claim",
    "nudge",
    "reminder",
    "refusal",
    "review",  # all that a reviewing lane says and does
    "note",
    "warning",
    "end",
]


@dataclass(frozen=True)
class Event:
    """One line of a transcript. `text` is for people, so code reads only the other fields."""

    kind: EventKind
    text: str
    gate: GateStatus | None = None  # for a "gate" event
    by_engine: bool = False  # the engine asked for that gate, with `run_checks`
    time: float = field(default_factory=time.time)


class Transcript:
    def __init__(self, logs: Path) -> None:
        self.path = logs / "transcript.jsonl"
        self._offset = 0

    def append(self, event: Event) -> None:
        """Add an event. A full disk raises nothing, so that the run still reaches the code that saves it."""
        fields = asdict(event)
        if event.kind != "gate":
            del fields["gate"], fields["by_engine"]
        with contextlib.suppress(OSError), self.path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(fields) + "\n")

    def read_new(self) -> Iterator[Event]:
        """Yield the events that have been added since the last call."""
        if not self.path.exists():
            return
        with self.path.open("rb") as file:
            file.seek(self._offset)
            for line in file:
                if not line.endswith(b"\n"):  # still being written
                    return
                self._offset += len(line)
                try:
                    yield Event(**_upgraded(json.loads(line)))
                except ValueError:  # cut short by a crash
                    continue


def _upgraded(fields: dict[str, Any]) -> dict[str, Any]:
    """Add the typed fields to a gate event of the first release, which had only its text."""
    if fields["kind"] != "gate" or "gate" in fields:
        return fields
    words = fields["text"].split()
    status = words[0] if words[0] in get_args(GateStatus) else None
    return {**fields, "gate": status, "by_engine": words[-1] == "run_checks"}
