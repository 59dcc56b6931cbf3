"""`mcp`: serve the commands to the maintainer's own agent."""

import signal
from typing import Annotated

from dispatcher.cli.options import ConfigFile, flag, session_for


def mcp(
    allow_decisions: Annotated[
        bool,
        flag("--allow-decisions", "Also offer accept, approve and discard, and let it set gates unapproved."),
    ] = False,
    config: ConfigFile = None,
) -> None:
    """Serve the commands as tools for your own agent, over MCP on stdio."""
    from dispatcher.mcp_server import serve

    signal.signal(signal.SIGINT, signal.SIG_DFL)  # the library would wait for another line on stdin
    with session_for(config) as session:
        serve(session, allow_decisions=allow_decisions)
