"""What an engine is, and what the worker offers it.

An engine is given a brief and a host. It reports each iteration and obeys the answer. Caps, spin
detection, checkpoints and verification belong to the host, so no engine repeats them.
"""

import hashlib
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Generic, Literal, Protocol, TypeVar

from pydantic import BaseModel, ConfigDict

# "answered" says that nothing needs changing, and its summary is the answer.
ClaimKind = Literal["done", "answered", "blocked", "failed"]
Failure = Literal[
    "FinishDiscipline", "StoppedWithoutFinish", "MaxIterations", "BudgetExhausted", "Loop", "ModelRefusal"
]
Stream = Literal["stdout", "stderr"]
Log = Callable[[str], object]


@dataclass(frozen=True)
class Brief:
    """`text` is the whole task in words for a model. The rest is for harnesses that want it in parts."""

    text: str
    item_id: str
    attempt: int
    title: str
    criteria: tuple[str, ...]
    files: tuple[str, ...]
    gate: str
    gate_timeout_seconds: float
    pinned: tuple[str, ...]
    iterations_left: int
    # For a harness that reports its spend only at the end.
    usd_left: float | None = None
    tokens_left: int | None = None
    read_only: bool = False  # it is asked for a review, and whatever it changes is thrown away
    task: str = ""  # the item's own words alone, for an engine that keeps them where no truncation reaches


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


# What differs between two runs of one command that say the same thing: times, durations and addresses.
_INCIDENTAL = re.compile(
    r"\b(?:\d{4}-\d\d-\d\d[T ])?\d\d?:\d\d:\d\d(?:[.,]\d+)?"
    r"|(?<![\w.])(?:\d+[hm] ?){0,2}\d+(?:[.,]\d+)? ?(?:[nuµm]?s|secs?|(?:milli)?seconds?|mins?|minutes?)\b"
    r"|\bduration_ms:? \d+(?:\.\d+)?"
    r"|\b0x[0-9a-fA-F]{6,}\b"
)


@dataclass(frozen=True)
class ActionResult:
    """What an action gave. The same action is a repeat only if its result is the same too."""

    digest: str
    failed: bool

    @classmethod
    def of(cls, output: str, *, failed: bool) -> "ActionResult":
        """Digest the whole output, leaving out times, durations and memory addresses."""
        lasting = _INCIDENTAL.sub("#", output)
        return cls(hashlib.sha256(lasting.encode(errors="replace")).hexdigest()[:16], failed)


@dataclass(frozen=True)
class Iteration:
    """One model reply and its tool calls, or the smallest step that the engine shows."""

    actions: tuple[str, ...] = ()  # equal strings are the same action
    text: str = ""  # what the agent said; after a nudge, its answer
    ended_turn: bool = False  # the agent will do nothing more unless it is told something
    count: int = 1  # model replies, when the engine could not stop between them
    watched: bool = True  # False if it is no sign of spinning: begun before the last message, or just waiting
    failure: Failure | None = None  # a harness's own verdict on itself, with `text` as the reason
    results: tuple[ActionResult, ...] = ()  # one for each action, or none if the engine cannot see them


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


@dataclass(frozen=True)
class Paths:
    """What an engine needs in a sandbox. A writable path that is missing is made as a folder."""

    writable: Sequence[Path] = ()
    readable: Sequence[Path] = ()  # matters only for what lies in a hidden place, such as /tmp


class Interrupted(Exception):
    """The run was cancelled, or is out of time or money. Raised by the host; an engine lets it through."""


class Unavailable(Exception):
    """The lane cannot work now, as when its endpoint is down. Pauses the lane."""

    def __init__(self, reason: str, retry_after: float | None = None, *, guessed: bool = False) -> None:
        super().__init__(reason)
        self.retry_after = retry_after
        self.guessed = guessed  # the engine cannot rule out that this one item is the cause


class Limited(Unavailable):
    """A usage limit, rate limit, billing or login failure. Pauses every lane on the account."""


class Crashed(Exception):
    """The engine failed for no reason that it can name. Only this item backs off."""


class Silent(Crashed):
    """Raised by the host when a program that has been talking stays quiet past the lane's deadline."""


class Program(Protocol):
    """The engine's own process, under the lane's deadlines for first output and for silence."""

    @property
    def running(self) -> bool: ...

    def write(self, text: str, *, last: bool = False) -> None:
        """To its stdin, without blocking. `last` closes it."""

    def read(self, *, tool_running: bool = False) -> list[tuple[Stream, str]]:
        """Whole lines, several at a time, or nothing after a moment. A running tool excuses silence."""

    def wind_down(self) -> None:
        """It has given its result. End it if it is still there after the lane's grace."""

    def exit(self) -> Exit:
        """Once it is no longer running."""


class Reservation(Protocol):
    """Budget that is held for one request. It stays charged unless it is settled or refunded."""

    @property
    def output_tokens(self) -> int | None:
        """The longest reply that the budget allows, if it sets a limit."""

    def settle(self, usage: Usage, cached_tokens: int = 0) -> None: ...

    def refund(self) -> None: ...


class Host(Protocol):
    """The worker, as one run's engine sees it."""

    worktree: Path
    scratch: Path  # private to the run and outside the worktree
    environment: Mapping[str, str]  # what a child process gets
    silence_seconds: float  # how long to wait for a model, for an engine that calls one itself

    def report(self, iteration: Iteration) -> Answer:
        """Call this after each iteration, with the tree at rest."""

    def finish(self, disposition: ClaimKind, summary: str) -> None:
        """Claim. It is judged at the next `report`, on the tree as it is then."""

    def charge(self, usage: Usage) -> None:
        """Add to the run's spend as soon as it is known, since the iteration may never be completed."""

    def reserve(self, input_tokens: int, output_tokens: int) -> Reservation:
        """In place of `charge`, for an engine that makes its own requests. It may raise `Interrupted`."""

    def count_command(self, *, refused: bool) -> None:
        """For an engine with a guard: the agent has proposed a command."""

    def run_checks(self) -> Exit:
        """Run the gate in the worktree. Quick feedback, never evidence."""

    def spawn(
        self, argv: Sequence[str], *, stdin: str = "", timeout: float | None = None, log: Log | None = None
    ) -> Exit:
        """Run a tool in the worktree, then end whatever it left behind. `log` gets a far longer excerpt."""

    def launch(
        self, argv: Sequence[str], *, timeout: float, log: Log
    ) -> AbstractContextManager[Future[Exit]]:
        """The same in the background, until the block ends at the latest."""

    def start(
        self, argv: Sequence[str], *, env: Mapping[str, str] | None = None, echo: bool = False
    ) -> AbstractContextManager[Program]:
        """Start the engine's own program in the worktree. It and its descendants end with the block.

        `env` is laid over `environment`. Its stderr goes to the transcript, and with `echo` its stdout too.
        """

    def log(self, kind: Literal["say", "call", "result", "note"], text: str) -> None:
        """Add to the transcript. A `call` also shows in live progress."""

    def warn(self, text: str) -> None:
        """Tell the maintainer of trouble with the lane or the project. It casts no doubt on the work."""

    def changed_files(self) -> Sequence[str]:
        """The files that differed from the base at the last report, each as in "M src/a.py"."""

    def redact(self, text: str) -> str:
        """For text that goes to a model. What goes to the host is redacted there."""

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
    reports: ClassVar[Literal["nothing", "tokens", "cost"]] = "nothing"  # of its spend, without fail
    streams: ClassVar[bool] = False  # it is never quiet for long, so the deadlines for silence have defaults

    def __init__(self, settings: S) -> None:
        self.settings = settings

    @property
    def provider(self) -> str | None:
        """The host that serves the model. Lanes with the same one and the same key are one account."""
        return None

    @property
    def version_command(self) -> Sequence[str] | None:
        """For the record of an `eval`: what makes an outside program print its version, and do no more."""
        return None

    def preflight(self, environment: Mapping[str, str]) -> None:
        """Raise `Unavailable` if a run could not start, such as for a missing program or key."""

    def probe(self, environment: Mapping[str, str]) -> str | None:
        """For `doctor`: reach the model without spending. Say what was found, or raise `Unavailable`."""
        return None

    def try_model(self, environment: Mapping[str, str], on_wait: Callable[[], None]) -> str | None:
        """For `doctor` without `--quick`: make one tiny real request. Say so, or raise `Unavailable`.

        Call `on_wait` often while waiting. It raises `Interrupted` if the user has pressed Ctrl-C.
        """
        return None

    def models(self, environment: Mapping[str, str]) -> Sequence[str]:
        """For `init`: the models that the endpoint offers, best guess first. It may raise `Unavailable`."""
        return ()

    def paths(self, environment: Mapping[str, str]) -> Paths:
        return Paths()

    @abstractmethod
    def run(self, brief: Brief, host: Host) -> None:
        """Work until the host answers Stop."""
