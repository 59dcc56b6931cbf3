"""A lane's MCP servers, each in the run's sandbox.

The worker is their client, and offers their tools to the engine as its own. So every engine gets the same
limits and the same redaction, and none can repeat a call unasked.
"""

import os
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from typing import Any

from anyio.from_thread import BlockingPortal, start_blocking_portal
from mcp import MCPError, types

from dispatcher.attempt.lane_sandbox import LaneSandbox
from dispatcher.attempt.mcp_client import Connection
from dispatcher.attempt.mcp_formats import tool_spec
from dispatcher.config.settings import McpServer
from dispatcher.domain.text import clip, one_line, strip_controls
from dispatcher.system.process import Child
from dispatcher.system.redact import Redactor
from engines.contract import Stream, ToolResult, ToolSpec, Unavailable, named_paths

_LONGEST_RESULT = 30_000
_MOST_TOOLS = 100
_POLL_SECONDS = 0.05
_LOG_STREAM: tuple[Stream] = ("stderr",)


class UnknownOutcome(Exception):
    """A call was sent, and no answer came. It may or may not have taken effect."""


@dataclass(frozen=True)
class _Tool:
    spec: ToolSpec
    own_name: str
    connection: Connection
    timeout: float


@dataclass(frozen=True)
class McpTools:
    _tools: Mapping[str, _Tool]
    _portal: BlockingPortal
    _redact: Redactor
    _on_wait: Callable[[], None]

    @property
    def specs(self) -> list[ToolSpec]:
        return [tool.spec for tool in self._tools.values()]

    def call(self, name: str, arguments: Mapping[str, Any]) -> ToolResult:
        """Raises `UnknownOutcome`."""
        tool = self._tools[name]
        if not tool.connection.is_open:
            return ToolResult(f"Error: the server of {name} has ended, so nothing was sent.", is_error=True)
        answer = self._portal.start_task_soon(tool.connection.call, tool.own_name, dict(arguments))
        try:
            if not _wait_for_any([answer], tool.timeout, self._on_wait):
                raise UnknownOutcome(f"{name} gave no answer in {tool.timeout:g} s")
            result = answer.result()
        except MCPError as error:
            if error.code == types.CONNECTION_CLOSED:
                raise UnknownOutcome(f"the server of {name} ended without an answer") from None
            result = ToolResult(f"Error: {error}", is_error=True)
        except (RuntimeError, ValueError) as error:  # the client's own checks of a result
            raise UnknownOutcome(f"the answer of {name} cannot be read ({clip(str(error), 300)})") from None
        finally:
            answer.cancel()
        return ToolResult(clip(self._redact(strip_controls(result.text)), _LONGEST_RESULT), result.is_error)


@contextmanager
def started(
    servers: Mapping[str, McpServer], sandbox: LaneSandbox, redact: Redactor, on_wait: Callable[[], None]
) -> Iterator[McpTools]:
    """Start the servers, and yield their tools. Raises `Unavailable` if one cannot start."""
    tools: dict[str, _Tool] = {}
    with ExitStack() as children, start_blocking_portal() as portal, ExitStack() as connections:
        for name, server in servers.items():
            passed = {
                variable: os.environ[variable] for variable in server.pass_env if variable in os.environ
            }
            environment = {**sandbox.environment, **passed, **server.env}
            within = sandbox.arguments(environment, named_paths(server.command, environment))
            folder = sandbox.commands.workdir
            child = Child(server.command, folder, environment, redact, kept=_LOG_STREAM, within=within)
            connection = children.enter_context(closing(Connection(child)))
            staying = portal.start_task_soon(connection.keep_open)
            connections.callback(staying.cancel)
            _wait_for_any([connection.tools, staying], server.timeout_seconds, on_wait)
            if not connection.tools.done():
                why = f"did not answer in {server.timeout_seconds:g} s"
                if staying.done() and (error := staying.exception()):
                    why = f"failed ({_cause(error, redact)})"
                break
            for tool in connection.tools.result():
                spec = tool_spec(name, tool, tools, redact)
                tools[spec.name] = _Tool(spec, tool.name, connection, server.timeout_seconds)
            if len(tools) > _MOST_TOOLS:
                raise Unavailable(
                    f"With the MCP server {name}, the lane has {len(tools)} tools. "
                    f"It may have {_MOST_TOOLS}, so remove a server or have one offer fewer."
                )
        else:
            yield McpTools(tools, portal, redact, on_wait)
            return
    raise Unavailable(f"The MCP server {name} {why} as it started.\n{child.output[-1500:]}".strip())


def _cause(error: BaseException, redact: Redactor) -> str:
    """Return the message of the error that the library's task groups have wrapped."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return one_line(redact(str(error)), 300)


def _wait_for_any(futures: list[Future[Any]], seconds: float, on_wait: Callable[[], None]) -> bool:
    deadline = time.monotonic() + seconds
    while not wait(futures, _POLL_SECONDS, FIRST_COMPLETED).done:
        on_wait()
        if time.monotonic() >= deadline:
            return False
    return True
