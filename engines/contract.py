"""What an engine is, and what the worker offers it.

An engine drives a coding agent. `Engine.run` is given a `Brief` (the task) and a `Host` (the worker). It
passes each iteration to `Host.report` and obeys the answer: `GoOn`, `Deliver` or `Stop`. When the agent says
that it has finished, the engine calls `Host.finish`.

The host enforces caps, detects an agent that is going in circles, makes checkpoints and verifies claims, so
no engine has to.
"""

import hashlib
import os
import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Generic, Literal, Protocol, TypeVar

from pydantic import BaseModel, ConfigDict

# "answered" says that nothing needs changing, and its summary is the answer.
ClaimKind = Literal["done", "answered", "blocked", "failed"]
# The ways in which a harness that runs its own loop can say that it gave up.
Failure = Literal[
    "FinishDiscipline", "StoppedWithoutFinish", "MaxIterations", "BudgetExhausted", "Loop", "ModelRefusal"
]
Stream = Literal["stdout", "stderr"]
Log = Callable[[str], object]


@dataclass(frozen=True)
class Brief:
    """The task. `text` is all of it, written for a model. Other fields serve harnesses that want parts."""

    text: str
    item_id: str
    attempt: int
    title: str
    criteria: tuple[str, ...]
    files: tuple[str, ...]
    gate: str
    gate_timeout_seconds: float
    pinned: tuple[str, ...]  # from `Host.worktree`
    iterations_left: int
    # For a harness that reports its spend only at the end.
    usd_left: float | None = None
    tokens_left: int | None = None
    read_only: bool = False  # it is asked for a review, and whatever it changes is thrown away
    task: str = ""  # the item's own words alone, for an engine that keeps them where no truncation reaches
    proposal_file: str | None = None  # from `Host.workdir`, if it is to write a proposal and not the work
    finds_setup: bool = False  # that proposal is the project's `setup` and gate, and has no tests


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
class CacheWrites:
    """The input tokens that a provider has added to its cache. They cost more than other input."""

    tokens: int = 0
    for_an_hour: int = 0  # those of them that are kept so long, which cost more still


# What differs between two runs of one command that say the same thing: times, durations and addresses.
_INCIDENTAL = re.compile(
    r"\b(?:\d{4}-\d\d-\d\d[T ])?\d\d?:\d\d:\d\d(?:[.,]\d+)?"
    r"|(?<![\w.])(?:\d+[hm] ?){0,2}\d+(?:[.,]\d+)? ?(?:[nuµm]?s|secs?|(?:milli)?seconds?|mins?|minutes?)\b"
    r"|\bduration_ms:? \d+(?:\.\d+)?"
    r"|\b0x[0-9a-fA-F]{6,}\b"
)


@dataclass(frozen=True)
class ActionResult:
    """The result of one action. A repeated action counts as a repeat only if its result is the same too."""

    digest: str
    failed: bool

    @classmethod
    def of(cls, output: str, *, failed: bool) -> "ActionResult":
        """Return a result that digests the output, leaving out times, durations and memory addresses."""
        stable = _INCIDENTAL.sub("#", output)
        return cls(hashlib.sha256(stable.encode(errors="replace")).hexdigest()[:16], failed)


@dataclass(frozen=True)
class Iteration:
    """One model reply and its tool calls, or the smallest step that the engine shows."""

    actions: tuple[str, ...] = ()  # equal strings are the same action
    text: str = ""  # what the agent said; after a nudge, its answer
    ended_turn: bool = False  # the agent will do nothing more unless it is told something
    count: int = 1  # model replies, when the engine could not stop between them
    # False if it must not count as going in circles: it began before the last message, or it only waited.
    watched: bool = True
    failure: Failure | None = None  # a harness's own verdict on itself, with `text` as the reason
    results: tuple[ActionResult, ...] = ()  # one for each action, or none if the engine cannot see them


@dataclass(frozen=True)
class GoOn:
    """An answer to a report: start the next iteration. It is never given after one that ended its turn."""


@dataclass(frozen=True)
class Deliver:
    """An answer to a report: give the agent this as a new user message, and then go on."""

    message: str


@dataclass(frozen=True)
class Stop:
    """An answer to a report: the run's outcome is decided, so return from `Engine.run`."""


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
    readable: Sequence[
        Path
    ] = ()  # matters only for what lies in a hidden place, such as /tmp or a private home
    # The program's own folders. A sandbox shows `Host.per_run_folder` in place of each.
    per_run: Sequence[Path] = ()
    # JSON files that the engine itself rewrites, outside the sandbox. A system unit lets it write their
    # folders, and the tokens in them are masked like any other secret.
    logins: Sequence[Path] = ()
    settings: Sequence[Path] = ()  # the user's, in JSON or TOML, that a run sees. Their secrets are masked


def named_paths(command: Sequence[str], environment: Mapping[str, str]) -> list[Path]:
    """Return what a command needs in the folders that a sandbox empties, going by the paths that it names."""
    words = shutil.which(command[0], path=environment["PATH"]) or "", *command[1:]
    named = [Path(word) for word in words if word.startswith("/") and os.access(word, os.F_OK)]
    places = (*named, *(path.resolve() for path in named))
    # From the top, since a program is often a link to a file that needs its neighbours.
    tops = {Path(*path.parts[:3]) for path in places if Path("/tmp") in path.parents}
    return sorted(tops | {path for path in named if path.is_file()})


@dataclass(frozen=True)
class ToolSpec:
    name: str
    description: str
    schema: dict[str, Any]


@dataclass(frozen=True)
class ToolResult:
    text: str
    is_error: bool

    def digested(self) -> ActionResult:
        return ActionResult.of(self.text, failed=self.is_error)


@dataclass(frozen=True)
class Upstream:
    """A model's API, which an engine's program is to reach through the worker's gateway."""

    root: str  # the address under which the API's paths lie, such as "https://api.openai.com/v1"
    keys: Sequence[str] = field(repr=False)  # no variable with one of these values reaches a command
    login: Mapping[str, str] = field(repr=False)  # the headers that carry them


@dataclass(frozen=True)
class GatewayAccess:
    """What a program is given in place of its provider's address and key."""

    url: str  # the API's paths lie under its /v1
    token: str  # good for this run alone


class Interrupted(Exception):
    """The run was cancelled, or is out of time or money. The host raises it; an engine lets it through."""


class Unavailable(Exception):
    """The lane cannot work now, as when its endpoint is down. Raising this pauses the lane.

    `retry_after` is the number of seconds to wait, if the provider has said.
    """

    def __init__(self, reason: str, retry_after: float | None = None, *, guessed: bool = False) -> None:
        super().__init__(reason)
        self.retry_after = retry_after
        self.guessed = guessed  # the engine cannot rule out that this one item is the cause


class Limited(Unavailable):
    """A usage limit, rate limit, billing or login failure. Raising this pauses all lanes on the account."""


class Crashed(Exception):
    """The engine failed for no reason that it can name. Only this item is delayed; the lane goes on."""


class Silent(Crashed):
    """Raised by the host when a program that has printed before stays silent past the lane's deadline."""


class Program(Protocol):
    """The engine's own process, under the lane's deadlines for first output and for silence."""

    @property
    def running(self) -> bool:
        """Whether the program is still running, or has output left to read."""

    def write(self, text: str, *, last: bool = False) -> None:
        """Write to the program's stdin, without blocking. `last` closes stdin afterwards."""

    def read(self, *, tool_running: bool = False) -> list[tuple[Stream, str]]:
        """Wait a moment for output, and return the complete lines that have arrived, if any.

        Each text may hold several lines. Pass `tool_running` while the agent waits for a tool, so that the
        wait does not count as silence.
        """

    def wind_down(self) -> None:
        """Say that the program has given its result. It is ended if it outlasts the lane's grace period."""

    def exit(self) -> Exit:
        """Return how the program ended. Call this once it is no longer running."""


class Reservation(Protocol):
    """Budget that is held for one request. It stays charged unless it is settled or refunded."""

    @property
    def output_tokens(self) -> int | None:
        """The longest reply that the budget allows, if it sets a limit."""

    def settle(self, usage: Usage, cached_tokens: int = 0, cache_writes: CacheWrites = CacheWrites()) -> None:
        """Replace the reserved amount with the real usage. The cache's tokens are part of its input."""

    def refund(self) -> None:
        """Give the reservation back, for a request that the provider did not serve."""


class Host(Protocol):
    """The worker, as one run's engine sees it."""

    worktree: Path  # the top of the checkout
    workdir: Path  # where commands start: `worktree`, or the project's folder in it
    scratch: Path  # private to the run and outside the worktree
    environment: Mapping[str, str]  # what a child process gets
    silence_seconds: float  # how long to wait for a model, for an engine that calls one itself
    is_sandboxed: bool
    tools: Sequence[ToolSpec]  # those of the lane's MCP servers, for an engine that `takes_tools`
    gateway: GatewayAccess | None  # set if `Engine.upstream` gave one. It counts each request's tokens
    provider_tools: Sequence[str]  # the provider's own tools that the lane allows, such as "web_search"
    may_capture: bool  # if not, `capture` refuses everything, so do not offer it

    def report(self, iteration: Iteration) -> Answer:
        """Report an iteration, and return what to do next.

        Call this after each iteration, while nothing is writing to the worktree.
        """

    def finish(self, disposition: ClaimKind, summary: str, subject: str = "") -> None:
        """Record the agent's claim. It is judged at the next `report`, on the files as they are then.

        `subject` is the first line of the commit of a claim of done. By default that is the item's title.
        """

    def capture(self, text: str) -> ToolResult:
        """Keep something that the agent has noticed and leaves alone. Its first line is a title.

        It becomes an inbox item when the run ends. Give the result to the agent, as it may be a refusal.
        """

    def charge(
        self,
        usage: Usage,
        cached_tokens: int = 0,
        cache_writes: CacheWrites = CacheWrites(),
        model: str | None = None,
    ) -> None:
        """Add to the run's spend. Call this as soon as usage is known: the iteration may never complete.

        If `usage` has no cost, the other arguments price it. `model` defaults to `Engine.model`.
        """

    def reserve(
        self, input_tokens: int, output_tokens: int, *, caches_for_an_hour: bool = False
    ) -> Reservation:
        """Reserve budget for one request. Raises `Interrupted` if the budget does not allow it.

        An engine that makes its own requests uses this in place of `charge`. It may wait for other runs.
        Pass `caches_for_an_hour` if the request asks for that kind of cache, which costs more to write.
        """

    def count_command(self, *, refused: bool) -> None:
        """Count a command that the agent has proposed. It is for an engine whose guard may refuse some."""

    def run_checks(self) -> Exit:
        """Have the verifier run the gate on the present files. The output is for the agent to read."""

    def call_tool(self, name: str, arguments: Mapping[str, Any]) -> ToolResult:
        """Call one of `tools`, once. The result is bounded, and has no secrets."""

    def spawn(
        self, argv: Sequence[str], *, stdin: str = "", timeout: float | None = None, log: Log | None = None
    ) -> Exit:
        """Run a command in `workdir` and wait for it. Then end any processes that it left behind.

        `log` gets a far longer excerpt of the output than the result holds.
        """

    def launch(
        self, argv: Sequence[str], *, timeout: float, log: Log
    ) -> AbstractContextManager[Future[Exit]]:
        """Run a command as `spawn` does, but in the background. It is ended when the `with` block ends."""

    def start(
        self, argv: Sequence[str], *, env: Mapping[str, str] | None = None, echo: bool = False
    ) -> AbstractContextManager[Program]:
        """Start the engine's own program in `workdir`. It and its descendants end with the block.

        `env` adds to and overrides `environment`. The program's stderr goes to the transcript, and with
        `echo` so does its stdout.
        """

    def per_run_folder(self, path: Path) -> Path:
        """Return the folder that a sandbox shows in place of one of `Paths.per_run`. It starts empty."""

    def log(self, kind: Literal["say", "call", "result", "note"], text: str) -> None:
        """Add to the transcript. A `call` also shows in live progress."""

    def warn(self, text: str) -> None:
        """Tell the maintainer of trouble with the lane or the project. It casts no doubt on the work."""

    def changed_files(self) -> Sequence[str]:
        """Return the files that differed from the base at the last report, each as in "M src/a.py"."""

    def redact(self, text: str) -> str:
        """Mask the secrets in text that goes to a model. The host itself masks the text that it is given."""

    def seconds_left(self) -> float:
        """Return how much of the run's wall-clock time is left."""

    def sleep(self, seconds: float) -> None:
        """Wait, or raise `Interrupted` if the run must end.

        An engine that blocks on anything else should call `sleep(0)` often.
        """


class EngineSettings(BaseModel):
    """A lane's own keys for its engine. A key ending in `_env` names a variable that holds a secret."""

    model_config = ConfigDict(extra="forbid", frozen=True)


S = TypeVar("S", bound=EngineSettings)


class Engine(ABC, Generic[S]):
    """Drives a coding agent. Subclass this and name it in the `dispatcher.engines` entry point group.

    Only `run` is required.
    """

    Settings: ClassVar[type[EngineSettings]] = EngineSettings
    takes_messages: ClassVar[bool] = True  # if not, the host answers Stop where it would Deliver
    takes_tools: ClassVar[bool] = False  # it offers `Host.tools` to its agent
    # What it always reports of its spend. A cap on anything else is refused, unless it has an `upstream`.
    reports: ClassVar[Literal["nothing", "tokens", "cost"]] = "nothing"
    # True if its program is never silent for long. The lane's deadlines for silence then have defaults.
    streams: ClassVar[bool] = False
    # The hosts that its program reaches when it has no `upstream`. A lane's `network` defaults to them.
    login_hosts: ClassVar[tuple[str, ...]] = ()

    def __init__(self, settings: S) -> None:
        self.settings = settings

    @property
    def provider(self) -> str | None:
        """The server of the model, by its host name. Lanes with the same one and key are one account."""
        return None

    @property
    def model(self) -> str | None:
        """The model that the lane names, as its provider knows it. Prices are looked up by this."""
        return None

    @property
    def version_command(self) -> Sequence[str] | None:
        """A command that only prints the version of the engine's program. `eval` records its output."""
        return None

    def preflight(self, environment: Mapping[str, str]) -> None:
        """Raise `Unavailable` if a run could not start, such as for a missing program or key."""

    def probe(self, environment: Mapping[str, str]) -> str | None:
        """Reach the model without spending, for `doctor`. Return what was found, or raise `Unavailable`."""
        return None

    def try_model(self, environment: Mapping[str, str], on_wait: Callable[[], None]) -> str | None:
        """Make one tiny real request, for `doctor` without `--quick`.

        Return what was found, or raise `Unavailable`. Call `on_wait` often while waiting: it raises
        `Interrupted` if the user has pressed Ctrl-C.
        """
        return None

    def models(self, environment: Mapping[str, str]) -> Sequence[str]:
        """Return the endpoint's models, best guess first, for `init`. It may raise `Unavailable`."""
        return ()

    def upstream(self, environment: Mapping[str, str]) -> Upstream | None:
        """Return the API that the engine's program calls, if the worker is to hold its key.

        The engine then points its program at `Host.gateway`.
        """
        return None

    def paths(self, environment: Mapping[str, str]) -> Paths:
        """Return the paths outside the worktree that the engine needs in a sandbox."""
        return Paths()

    @abstractmethod
    def run(self, brief: Brief, host: Host) -> None:
        """Work on the brief, reporting each iteration, until the host answers `Stop`."""
