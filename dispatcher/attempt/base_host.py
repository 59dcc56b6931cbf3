"""The part of `engines.contract.Host` that an engine and a critic share: processes, budget and log."""

import socket
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from dispatcher.attempt.budget import RunBudget
from dispatcher.attempt.engine_process import Deadlines, EngineProcess
from dispatcher.attempt.gateway_accounts import GatewayAccounts
from dispatcher.attempt.lane_sandbox import LaneSandbox, lane_hosts
from dispatcher.attempt.spending import LaneAccount, Reservation
from dispatcher.attempt.state import AttemptState
from dispatcher.domain import noticed
from dispatcher.domain.text import clip, join_names
from dispatcher.messages.commit_messages import pushable
from dispatcher.messages.transcript import EventKind
from dispatcher.system import process
from dispatcher.system.environment import engine_environment
from dispatcher.system.wakeup import Wakeup
from dispatcher.workspace.commands import ProjectCommands
from engines.contract import (
    Brief,
    CacheWrites,
    Crashed,
    Exit,
    GatewayAccess,
    Host,
    Interrupted,
    Log,
    Stream,
    ToolResult,
    ToolSpec,
    Unavailable,
    Upstream,
    Usage,
)

if TYPE_CHECKING:
    from dispatcher.attempt.mcp_servers import McpTools

_EVENT_CHARACTERS = 100_000
_NOTE_CHARACTERS = 1_000
_TICK_SECONDS = 0.05


class BaseHost:
    """Runs an engine's commands in the sandbox, charges its usage and logs what it does.

    `engines.contract.Host` documents the public methods. Subclasses add `report`, `finish` and `run_checks`.
    """

    may_capture = False

    def __init__(
        self,
        account: LaneAccount,
        commands: ProjectCommands,
        state: AttemptState,
        budget: RunBudget,
        cancelled: process.ShouldStop,
    ) -> None:
        engine, lane = account.engine, account.lane
        project = state.workspace.mirror.project
        self._deadlines = Deadlines.of(lane, streams=engine.streams)
        self.worktree = commands.checkout.root
        self.scratch = commands.checkout.engine_files
        self.scratch.mkdir()
        self.environment: Mapping[str, str] = engine_environment(project, lane, commands.variables)
        self.silence_seconds = self._deadlines.silence
        paths = engine.paths(self.environment)
        hosts = lane_hosts(lane, engine, self.environment)
        self._sandbox = LaneSandbox(commands, project, lane, self.environment, paths, hosts)
        self.provider_tools: Sequence[str] = lane.provider_tools
        self.tools: Sequence[ToolSpec] = ()
        self._mcp_tools: McpTools | None = None
        self.is_sandboxed = state.workspace.sandbox is not None
        self.gateway: GatewayAccess | None = None
        self._accounts: GatewayAccounts | None = None
        self._engine = engine
        self._lane = lane
        self._account = account
        self._commands = commands
        self._state = state
        self._budget = budget
        self._cancelled = cancelled
        self._uses_reservations = False
        # A harness that enforces the time limit itself gets a moment to stop and to report its spend.
        self._overtime_seconds = 0 if engine.takes_messages else lane.exit_grace_seconds

    @property
    def workdir(self) -> Path:
        return self._commands.workdir

    @property
    def _wakeup(self) -> Wakeup | None:
        return self._accounts.wakeup if self._accounts and self._accounts.is_open else None

    def run(self, brief: Brief) -> None:
        """Run the engine. If it names an upstream, it gets a gateway, and its commands lose the key."""
        left = self._budget.left_for(self._account)
        iterations = min(count for count in (brief.iterations_left, left.requests) if count is not None)
        brief = replace(brief, iterations_left=iterations, usd_left=left.usd, tokens_left=left.tokens)
        upstream = self._engine.upstream(self.environment)
        with (
            self._gateway_to(upstream) if upstream else nullcontext(),
            self._mcp_servers() if self._lane.mcp_servers else nullcontext(),
        ):
            self._engine.run(brief, cast(Host, self))

    def access_advice(self, output: str, *, since: int) -> str:
        """Return what the lane's table would have to allow, for an engine that has failed."""
        table, hosts = f"lanes.{self._account.name}", self._sandbox.hosts
        return self._state.workspace.access_advice(table, hosts, self._lane.readable, output, since=since)

    def charge(
        self,
        usage: Usage,
        cached_tokens: int = 0,
        cache_writes: CacheWrites = CacheWrites(),
        model: str | None = None,
    ) -> None:
        if self._accounts:
            self._accounts.charge(usage)
        else:
            self._budget.charge(self._account, usage, cached_tokens, cache_writes, model)

    def reserve(
        self, input_tokens: int, output_tokens: int, *, caches_for_an_hour: bool = False
    ) -> Reservation:
        self._uses_reservations = True
        while not (
            reservation := self._budget.reserve(
                self._account, input_tokens, output_tokens, caches_for_an_hour=caches_for_an_hour
            )
        ):
            self.sleep(_TICK_SECONDS)
        return reservation

    def capture(self, text: str) -> ToolResult:
        if not self.may_capture:
            return ToolResult("Not captured: this kind of run captures nothing.", is_error=True)
        state = self._state
        text = pushable(state.workspace.mirror, state.sanitize(text))
        text = clip(text.strip(), noticed.LONGEST_TEXT)
        if refusal := noticed.why_refused(text, state.progress.noticed, state.plan.already_captured):
            return ToolResult(f"Not captured: {refusal}.", is_error=True)
        state.record_noticed(text)
        return ToolResult("Captured for the maintainer. Leave it alone, and go on with your task.", False)

    def count_command(self, *, refused: bool) -> None:
        self._state.count_command(refused=refused)

    def call_tool(self, name: str, arguments: Mapping[str, Any]) -> ToolResult:
        from dispatcher.attempt.mcp_servers import UnknownOutcome

        assert self._mcp_tools
        try:
            return self._mcp_tools.call(name, arguments)
        except UnknownOutcome as error:
            self._state.warn(f"A call to a tool is of unknown outcome, and was not repeated: {error}.")
            advice = "It may have taken effect. Find out whether it has before you call it again."
            return ToolResult(self.redact(f"Error: the outcome is unknown: {error}. {advice}"), is_error=True)

    def spawn(
        self, argv: Sequence[str], *, stdin: str = "", timeout: float | None = None, log: Log | None = None
    ) -> Exit:
        def must_stop() -> bool:
            self._serve_gateway()
            self._on_wait()
            return self._must_stop()

        refused_before = self._state.workspace.refused_hosts.count
        result = self._command_runner(argv, timeout, log)(stdin=stdin, stop=must_stop, wakeup=self._wakeup)
        if (advice := self._commands.access_advice("", since=refused_before)) and log:
            log(advice)
        return Exit(result.code, result.output + advice)

    @contextmanager
    def launch(self, argv: Sequence[str], *, timeout: float, log: Log) -> Iterator[Future[Exit]]:
        block_ended = threading.Event()
        with ThreadPoolExecutor(1, thread_name_prefix="command") as thread:
            try:
                yield thread.submit(self._command_runner(argv, timeout, log), stop=block_ended.is_set)
            finally:
                block_ended.set()

    @contextmanager
    def start(
        self, argv: Sequence[str], *, env: Mapping[str, str] | None = None, echo: bool = False
    ) -> Iterator[EngineProcess]:
        environment = {**self.environment, **(env or {})}
        log = partial(self._state.event, "output")
        kept: tuple[Stream, ...] = ("stdout", "stderr") if echo else ("stderr",)
        within = self._sandbox.arguments(environment)
        with process.Child(argv, self.workdir, environment, self._state.redact, log, kept, within) as child:
            yield EngineProcess(child, self._deadlines, self._tick, self._wakeup, echo=echo)

    def per_run_folder(self, path: Path) -> Path:
        return self._commands.checkout.per_run_folder(path)

    def log(self, kind: EventKind, text: str) -> None:
        self._state.event(kind, clip(self._state.sanitize(text), _EVENT_CHARACTERS))

    def warn(self, text: str) -> None:
        self._state.note(clip(self._state.sanitize(text), _NOTE_CHARACTERS))

    def changed_files(self) -> list[str]:
        changes = self._state.workspace.mirror.changes(self._state.base_tree, self._state.tree)
        return [self._state.sanitize(f"{change.status} {change.path}") for change in changes]

    def redact(self, text: str) -> str:
        return self._state.redact(text)

    def seconds_left(self) -> float:
        return self._budget.seconds_left()

    def sleep(self, seconds: float) -> None:
        wake_at = time.monotonic() + seconds
        while not self._must_stop():
            self._serve_gateway()
            self._on_wait()
            if (remaining := wake_at - time.monotonic()) <= 0:
                return
            (self._wakeup.wait if self._wakeup else time.sleep)(min(remaining, _TICK_SECONDS))
        raise Interrupted

    @contextmanager
    def _gateway_to(self, upstream: Upstream) -> Iterator[None]:
        from dispatcher.gateway.server import Gateway, Rules  # slow to import

        keys = upstream.keys
        self.environment = {
            name: value for name, value in self.environment.items() if value.strip() not in keys
        }
        namespace = self._commands.namespace(self._sandbox.hosts, self.environment)
        listener = namespace.gateway_socket if namespace else socket.create_server(("127.0.0.1", 0))
        self._accounts = GatewayAccounts(self._budget, self._account)
        self._uses_reservations = True
        rules = Rules(self._engine.model, self.provider_tools)
        try:
            with (
                closing(self._accounts),
                closing(Gateway(listener, upstream, self._accounts, rules, self.environment)) as gateway,
            ):
                self.gateway = GatewayAccess(gateway.url, gateway.token)
                yield
        except (Crashed, Interrupted, Unavailable):
            self._accounts.check_priced()
            raise
        finally:
            if rules.withheld:
                self.warn(
                    f"The gateway did not pass on {join_names(sorted(rules.withheld))}. To allow any of "
                    f"these, list it under `provider_tools` in [lanes.{self._account.name}]."
                )

    @contextmanager
    def _mcp_servers(self) -> Iterator[None]:
        from dispatcher.attempt.mcp_servers import started  # slow to import

        sandbox = replace(self._sandbox, environment=self.environment)
        with started(self._lane.mcp_servers, sandbox, self._state.redact, partial(self.sleep, 0)) as tools:
            self._mcp_tools, self.tools = tools, tools.specs
            yield

    def _count(self, iterations: int, replies: int) -> None:
        """Add to the budget. Each reply is one request, unless requests are counted as they are reserved."""
        self._budget.spending.settle()
        if self._accounts:
            self._accounts.check_priced()
        self._account.requests += 0 if self._uses_reservations else replies
        self._budget.spending.count_iterations(iterations)

    def _command_runner(
        self, argv: Sequence[str], timeout: float | None, log: Log | None
    ) -> Callable[..., Exit]:
        within = self._sandbox.arguments(self.environment)
        options: dict[str, Any] = {
            "cwd": self.workdir,
            "env": self.environment,
            "redact": self._state.redact,
        }
        return partial(process.run, argv, timeout=timeout, log=log, within=within, **options)

    def _tick(self) -> None:
        """Raise `Interrupted` if the engine must stop. This is called while its own process runs."""
        self.sleep(0)

    def _serve_gateway(self) -> None:
        if self._accounts:
            self._accounts.serve(may_grant=self._may_spend())

    def _may_spend(self) -> bool:
        return True

    def _on_wait(self) -> None:
        """Do periodic work while the engine waits, which could be for an hour. Not called during the gate."""

    def _must_stop(self) -> bool:
        if self._cancelled():
            return True
        self._budget.spending.persist_elapsed()
        return self.seconds_left() + self._overtime_seconds <= 0
