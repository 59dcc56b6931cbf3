"""An engine's own process, watched against the lane's deadlines."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

from dispatcher.config import Lane
from dispatcher.system.process import Child
from dispatcher.system.wakeup import Wakeup
from engines.contract import Crashed, Exit, Silent, Stream

_TICK_SECONDS = 0.05
# Generous, because ending a slow model costs more than waiting for a dead one.
_FIRST_OUTPUT_SECONDS = 120
_SILENCE_SECONDS = 900


@dataclass(frozen=True)
class Deadlines:
    """How many seconds a process may take to print at all, to print again, and to exit when asked."""

    first_output: float
    silence: float
    exit_grace: float

    @classmethod
    def of(cls, lane: Lane, *, streams: bool) -> "Deadlines":
        """Return the lane's deadlines. An engine that does not stream has no default limit on silence."""
        silence = lane.silence_seconds or (_SILENCE_SECONDS if streams else math.inf)
        first_output = lane.first_output_seconds or (_FIRST_OUTPUT_SECONDS if streams else silence)
        return cls(first_output, silence, lane.exit_grace_seconds)


class EngineProcess:
    """Implements `engines.contract.Program`."""

    def __init__(
        self,
        child: Child,
        deadlines: Deadlines,
        on_tick: Callable[[], None],
        wakeup: Wakeup | None,
        *,
        echo: bool,
    ) -> None:
        self._child = child
        self._deadlines = deadlines
        self._on_tick = on_tick
        self._wakeup = wakeup  # it asks for a tick at once
        self._echo = echo
        self._has_printed = False
        self._quiet_seconds = 0.0  # counted only inside `read`, so the verifier's time is not silence
        self._end_at = math.inf

    @property
    def running(self) -> bool:
        return self._child.is_open

    def write(self, text: str, *, last: bool = False) -> None:
        self._child.write(text, last=last)

    def read(self, *, tool_running: bool = False) -> list[tuple[Stream, str]]:
        self._on_tick()
        started = time.monotonic()
        if started >= self._end_at:
            self._child.end()
        arrived = self._child.read(_TICK_SECONDS, self._wakeup)
        # Without `echo` only stdout counts: a program that speaks a protocol can log to stderr while stuck.
        if tool_running or any(self._echo or stream == "stdout" for stream, _ in arrived):
            self._has_printed = True
            self._quiet_seconds = 0
        elif self._end_at == math.inf:
            self._quiet_seconds += time.monotonic() - started
            if self._has_printed and self._quiet_seconds >= self._deadlines.silence:
                raise Silent(f"The engine was silent for {self._deadlines.silence:g} s (silence_seconds).")
            if not self._has_printed and self._quiet_seconds >= self._deadlines.first_output:
                raise Crashed(
                    f"Nothing was printed in {self._deadlines.first_output:g} s (first_output_seconds)."
                )
        return arrived

    def wind_down(self) -> None:
        self._end_at = time.monotonic() + self._deadlines.exit_grace

    def exit(self) -> Exit:
        self._child.close()
        return Exit(self._child.code, self._child.output)
