"""The MCP server that an agent starts. A script: nothing imports it.

python server.py SOCKET
"""

import asyncio
import itertools
import json
import sys
from typing import Any

from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

HEARTBEAT_SECONDS = 10  # clients give up on a silent tool after a minute, and a gate can take far longer


async def ask(request: dict[str, Any]) -> Any:
    reader, writer = await asyncio.open_unix_connection(sys.argv[1])
    try:
        writer.write(json.dumps(request).encode() + b"\n")
        return json.loads(await reader.read())
    finally:
        writer.close()


async def list_tools(*_: object) -> types.ListToolsResult:
    tools = (
        types.Tool(name=s["name"], description=s["description"], input_schema=s["schema"])
        for s in await ask({})
    )
    return types.ListToolsResult(tools=list(tools))


async def call_tool(
    context: ServerRequestContext[Any], call: types.CallToolRequestParams
) -> types.CallToolResult:
    answer = asyncio.ensure_future(ask({"name": call.name, "arguments": call.arguments}))
    try:
        for beat in itertools.count(1):
            if (await asyncio.wait([answer], timeout=HEARTBEAT_SECONDS))[0]:
                break
            await context.session.report_progress(beat)
    finally:
        answer.cancel()  # if the agent has cancelled the call, this hangs up, so that it is not made
    result = answer.result()
    return types.CallToolResult(content=[types.TextContent(text=result["text"])], is_error=result["is_error"])


async def main() -> None:
    server: Server[Any] = Server("dispatcher", on_list_tools=list_tools, on_call_tool=call_tool)
    async with stdio_server() as (reading, writing):
        await server.run(reading, writing, server.create_initialization_options())


if __name__ == "__main__":
    asyncio.run(main())
