"""A connection to one MCP server, through the official client, over a process that the worker has started."""

import contextlib
import json
import logging
import time
from collections.abc import AsyncIterator
from concurrent.futures import Future
from typing import Any

import anyio
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp import Client, MCPError, types
from mcp.shared.message import SessionMessage

from dispatcher.attempt.mcp_formats import result_text
from dispatcher.system.process import Child
from engines.contract import ToolResult

Incoming = SessionMessage | Exception

_POLL_SECONDS = 0.02
_EXIT_SECONDS = 2

# The library would print a traceback, with the server's words unredacted, for each message that it dislikes.
for _logger in ("mcp", "client"):
    logging.getLogger(_logger).addHandler(logging.NullHandler())


class Connection:
    """Its coroutines run in one event loop, which alone uses the process while it is connected."""

    def __init__(self, child: Child) -> None:
        self.tools: Future[list[types.Tool]] = Future()
        self._child = child

    @property
    def is_open(self) -> bool:
        return self._child.is_open

    async def keep_open(self) -> None:
        """Connect, list the tools, and stay until cancelled.

        The handshake is tried first, and `server/discover` only if that is refused. The protocol advises the
        other order, but many older servers exit if their first request is not `initialize`.
        """
        async with contextlib.AsyncExitStack() as stack:
            try:
                self._client = await stack.enter_async_context(Client(self._transport(), mode="legacy"))
            except* MCPError:
                self._client = await stack.enter_async_context(Client(self._transport()))
            self.tools.set_result(await self._list_tools())
            await anyio.sleep_forever()

    async def _list_tools(self) -> list[types.Tool]:
        """Read every page. An empty cursor is a cursor, but one that comes again ends the list."""
        tools: dict[str, types.Tool] = {}
        used: set[str | None] = set()
        cursor = None
        while cursor not in used:
            used.add(cursor)
            page = await self._client.list_tools(cursor=cursor)
            tools |= {tool.name: tool for tool in page.tools}
            cursor = page.next_cursor
        return list(tools.values())

    async def call(self, name: str, arguments: dict[str, Any]) -> ToolResult:
        result = await self._client.call_tool(name, json.loads(_as_utf8(arguments)))
        return ToolResult(result_text(result), result.is_error)

    def close(self) -> None:
        """Close the server's input and let it exit, as the protocol asks. The loop must have ended."""
        self._child.write("", last=True)
        deadline = time.monotonic() + _EXIT_SECONDS
        while self._child.is_open and time.monotonic() < deadline:
            self._child.read()
        self._child.close()

    @contextlib.asynccontextmanager
    async def _transport(
        self,
    ) -> AsyncIterator[tuple[MemoryObjectReceiveStream[Incoming], MemoryObjectSendStream[SessionMessage]]]:
        arriving, incoming = anyio.create_memory_object_stream[Incoming]()
        outgoing, leaving = anyio.create_memory_object_stream[SessionMessage]()
        with arriving, incoming, outgoing, leaving:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._read, arriving)
                tasks.start_soon(self._write, leaving)
                yield incoming, outgoing
                tasks.cancel_scope.cancel()

    async def _read(self, arriving: MemoryObjectSendStream[Incoming]) -> None:
        with arriving, contextlib.suppress(anyio.BrokenResourceError):
            while self._child.is_open:
                arrived = self._child.read(0)
                for line in (
                    line for stream, text in arrived if stream == "stdout" for line in text.split("\n")
                ):
                    with contextlib.suppress(ValueError):  # a banner
                        data = _as_utf8(json.loads(line))
                        message = types.jsonrpc_message_adapter.validate_json(data, by_name=False)
                        await arriving.send(SessionMessage(message))
                await anyio.sleep(0 if arrived else _POLL_SECONDS)

    async def _write(self, leaving: MemoryObjectReceiveStream[SessionMessage]) -> None:
        async for each in leaving:
            self._child.write(each.message.model_dump_json(by_alias=True, exclude_unset=True) + "\n")


def _as_utf8(value: object) -> bytes:
    """Return JSON with "?" for each half of a surrogate pair, which the library cannot read or write.

    A server in JavaScript sends one whenever it cuts a text in the middle of an emoji.
    """
    return json.dumps(value, ensure_ascii=False).encode(errors="replace")
