"""An MCP server, built on the official library, for a lane to use."""

import os
import socket
import sys
import time
from pathlib import Path

from mcp.server.mcpserver import MCPServer

out = Path(sys.argv[1])
server = MCPServer("tools")


@server.tool()
def look_up(word: str) -> str:
    """Look a word up."""
    return f"{word} means 42. The key is {os.environ['TOOL_PASS']}. {'more ' * 100_000}The end."


@server.tool()
def deploy() -> str:
    """Take longer than anyone waits."""
    with (out / "deployed").open("a") as file:
        print("once", file=file)
    time.sleep(300)
    return "late"


@server.tool()
def reach(port: int) -> str:
    """Say whether a port of loopback answers, and whether the ledger can be seen."""
    sees_ledger = (out.parent / "state/ledger.sqlite3").exists()
    with socket.socket() as probe:
        return f"reached: {probe.connect_ex(('127.0.0.1', port)) == 0}, ledger: {sees_ledger}"


@server.tool()
def crash() -> str:
    """End without an answer."""
    os._exit(1)


server.run("stdio")
