"""Each run's transcript: one JSON object per line, in the run's log folder."""

import contextlib
import json
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

Kind = Literal[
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
    time: float
    kind: Kind
    text: str


class Transcript:
    def __init__(self, logs: Path) -> None:
        self.path = logs / "transcript.jsonl"
        self._offset = 0

    def append(self, kind: Kind, text: str) -> None:
        """On a full disk it says nothing, so that the way to the code that saves the tree stays open."""
        with contextlib.suppress(OSError), self.path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(asdict(Event(time.time(), kind, text))) + "\n")

    def unread(self) -> Iterator[Event]:
        """The events added since the last call."""
        if not self.path.exists():
            return
        with self.path.open("rb") as file:
            file.seek(self._offset)
            for line in file:
                if not line.endswith(b"\n"):  # still being written
                    return
                self._offset += len(line)
                try:
                    yield Event(**json.loads(line))
                except ValueError:  # cut short by a crash
                    continue
