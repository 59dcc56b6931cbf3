"""A connection to one MCP server, through the official client, over a process that the worker has started."""

import contextlib
import json
from collections.abc import AsyncIterator
from concurrent.futures import Future
from typing import Any

import anyio
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp import Client, types
from mcp.shared.message import SessionMessage

from dispatcher.system.process import Child
from engines.contract import ToolResult

Incoming = SessionMessage | Exception

_POLL_SECONDS = 0.02
_MOST_PAGES = 20


class Connection:
    """Its coroutines run in one event loop, which alone uses the process while it is connected."""

    def __init__(self, child: Child) -> None:
        self.tools: Future[list[types.Tool]] = Future()
        self._child = child
        self._client = Client(self._transport())

    @property
    def is_open(self) -> bool:
        return self._child.is_open

    async def keep_open(self) -> None:
        """Connect, list the tools, and stay until cancelled."""
        async with self._client:
            tools, cursor = [], None
            for _ in range(_MOST_PAGES):
                page = await self._client.list_tools(cursor=cursor)
                tools += page.tools
                if not (cursor := page.next_cursor):
                    break
            self.tools.set_result(tools)
            await anyio.sleep_forever()

    async def call(self, name: str, arguments: dict[str, Any]) -> ToolResult:
        result = await self._client.call_tool(name, arguments)
        text = "\n".join(map(_text_of, result.content)) or json.dumps(result.structured_content or "")
        return ToolResult(text, result.is_error)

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
                        message = types.jsonrpc_message_adapter.validate_json(line, by_name=False)
                        await arriving.send(SessionMessage(message))
                await anyio.sleep(0 if arrived else _POLL_SECONDS)

    async def _write(self, leaving: MemoryObjectReceiveStream[SessionMessage]) -> None:
        async for each in leaving:
            self._child.write(each.message.model_dump_json(by_alias=True, exclude_unset=True) + "\n")


def _text_of(block: types.ContentBlock) -> str:
    match block:
        case (
            types.TextContent(text=text)
            | types.EmbeddedResource(resource=types.TextResourceContents(text=text))
        ):
            return text
        case types.ResourceLink(uri=uri):
            return str(uri)
    return f"[The result has a part of type {block.type}, which is not passed on.]"
