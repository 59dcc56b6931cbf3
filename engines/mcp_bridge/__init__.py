"""The host's tools, for agents that take their tools over MCP.

The agent starts `server.py`, which speaks MCP and passes each request down a Unix socket. The engine
answers from its own loop, between the agent's events, so the host is only ever used from one thread.
"""

import json
import select
import socket
import sys
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory

from engines.contract import Host, ToolResult
from engines.tools import host_tool_specs, run_host_tool

NAME = "worker"
_REQUEST_SECONDS = 10
_CANCELLED = ToolResult("Error: the turn was cancelled, so this call was not made.", is_error=True)


class Bridge:
    """The engine's end of the socket. `command` starts the MCP server that connects to it."""

    def __init__(self, host: Host) -> None:
        self._host = host
        # Not in the scratch folder, whose path can be longer than the 108 bytes that a socket allows.
        self._folder = TemporaryDirectory(dir=host.environment["TMPDIR"], ignore_cleanup_errors=True)
        address = str(Path(self._folder.name, "tools"))
        self._listener = socket.create_server(address, family=socket.AF_UNIX)
        self._listener.setblocking(False)
        # -E and -P keep the project's modules from shadowing the server's.
        self.command = [sys.executable, "-E", "-P", str(Path(__file__).with_name("server.py")), address]

    def serve(self, *, is_cancelled: bool = False) -> None:
        """Answer one request, if one is waiting.

        No tool is run in a turn that `is_cancelled`, or for a caller that has hung up. The agent takes such a
        call to have failed, and may make it again.
        """
        # A server that has gone away is the agent's to report.
        with suppress(BlockingIOError, ConnectionError, TimeoutError, json.JSONDecodeError):
            connection, _ = self._listener.accept()
            connection.settimeout(_REQUEST_SECONDS)
            with connection, connection.makefile("rb") as stream:
                match json.loads(stream.readline()):
                    case {"name": _} if is_cancelled or _has_hung_up(connection):
                        answer: object = asdict(_CANCELLED)
                    case {"name": name, "arguments": arguments}:
                        answer = asdict(run_host_tool(name, arguments or {}, self._host))
                    case _:
                        answer = [asdict(spec) for spec in host_tool_specs(self._host)]
                connection.sendall(json.dumps(answer, ensure_ascii=False).encode(errors="replace"))

    def close(self) -> None:
        self._listener.close()
        self._folder.cleanup()


def _has_hung_up(connection: socket.socket) -> bool:
    poll = select.poll()
    poll.register(connection, select.POLLHUP)
    return bool(poll.poll(0))
