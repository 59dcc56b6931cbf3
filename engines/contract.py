"""What an engine is, and what the worker offers it.

An engine is given a brief and a host. It reports each iteration and obeys the answer. Caps, spin
detection, checkpoints and verification belong to the host, so no engine repeats them.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Generic, Literal, Protocol, TypeVar

from pydantic import BaseModel, ConfigDict

ClaimKind = Literal["done", "blocked", "failed"]
Stream = Literal["stdout", "stderr"]


@dataclass(frozen=True)
class Brief:
    """The task, in words for a model. The engine adds how its agent calls `finish`."""

    text: str


@dataclass(frozen=True)
class Usage:
    """Spend as the provider reported it. A cost that nobody reported is None, never 0."""

    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = None

    def __add__(self, other: "Usage") -> "Usage":
        costs = [cost for cost in (self.cost_usd, other.cost_usd) if cost is not None]
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            sum(costs) if costs else None,
        )


@dataclass(frozen=True)
class Iteration:
    """One model reply and its tool calls, or the smallest step that the engine shows."""

    actions: tuple[str, ...] = ()  # equal strings are the same action
    text: str = ""  # what the agent said; after a nudge, its answer
    ended_turn: bool = False  # the agent will do nothing more unless it is told something


@dataclass(frozen=True)
class GoOn:
    """Start the next iteration. Never the answer to an iteration that ended its turn."""


@dataclass(frozen=True)
class Deliver:
    """Give the agent this as a new user message, then go on."""

    message: str


@dataclass(frozen=True)
class Stop:
    """The run is decided. Return from `Engine.run`."""


Answer = GoOn | Deliver | Stop


@dataclass(frozen=True)
class Exit:
    """How a child process ended."""

    code: int | None  # None when it ran past its timeout
    output: str  # head and tail of both streams, with secrets redacted


class Interrupted(Exception):
    """The run was cancelled or is out of time. Raised by the host; an engine lets it through."""


class Unavailable(Exception):
    """The lane cannot work now: a limit, a dead login, an endpoint that is down. Pauses the lane."""

    def __init__(self, reason: str, retry_after: float | None = None) -> None:
        super().__init__(reason)
        self.retry_after = retry_after


class Crashed(Exception):
    """The engine failed for no reason that it can name. Only this item backs off."""


class Host(Protocol):
    """The worker, as one run's engine sees it."""

    worktree: Path
    scratch: Path  # private to the run and outside the worktree
    environment: Mapping[str, str]  # what `spawn` gives a child

    def report(self, iteration: Iteration) -> Answer:
        """Call this after each iteration, with the tree at rest."""

    def finish(self, disposition: ClaimKind, summary: str) -> None:
        """Claim. It is judged at the next `report`, on the tree as it is then."""

    def charge(self, usage: Usage) -> None:
        """Add to the run's spend as soon as it is known, since the iteration may never be completed."""

    def run_checks(self) -> Exit:
        """Run the gate in the worktree. Quick feedback, never evidence."""

    def spawn(
        self,
        argv: Sequence[str],
        *,
        stdin: str = "",
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
        on_output: Callable[[Stream, str], None] | None = None,
        echo: bool = False,
    ) -> Exit:
        """Run a program in the worktree, then end whatever it left behind.

        `env` is laid over `environment`. `on_output` gets whole lines, several at a time. `echo`
        copies the output to the transcript as it arrives.
        """

    def log(self, kind: Literal["say", "call", "result", "note"], text: str) -> None:
        """Add to the transcript. A `call` also shows in live progress."""

    def seconds_left(self) -> float: ...

    def sleep(self, seconds: float) -> None:
        """Wait, or raise `Interrupted`. An engine that blocks on anything else calls `sleep(0)` often."""


class EngineSettings(BaseModel):
    """A lane's own keys for its engine. A key ending in `_env` names a variable that holds a secret."""

    model_config = ConfigDict(extra="forbid", frozen=True)


S = TypeVar("S", bound=EngineSettings)


class Engine(ABC, Generic[S]):
    """Subclass this and name the class in the `dispatcher.engines` entry point group."""

    Settings: ClassVar[type[EngineSettings]] = EngineSettings
    takes_messages: ClassVar[bool] = True  # if not, the host answers Stop where it would Deliver

    def __init__(self, settings: S) -> None:
        self.settings = settings

    def preflight(self, environment: Mapping[str, str]) -> None:
        """Raise `Unavailable` if a run could not start, such as for a missing program or key."""

    @abstractmethod
    def run(self, brief: Brief, host: Host) -> None:
        """Work until the host answers Stop."""
