"""`dispatcher mcp`, through the official client."""

import json
import os
from contextlib import contextmanager

from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters

from tests.support.app import DISPATCHER


@contextmanager
def connected(app, *flags):
    """Yield a function that calls a tool and returns its JSON, or its error if one is expected.

    With `fails=None`, either may come.
    """
    app.save()
    server = StdioServerParameters(
        command=str(DISPATCHER), args=["mcp", *flags], cwd=app.root, env=dict(os.environ)
    )
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(Client(server)) as client:

        def call(name, fails=False, **arguments):
            result = portal.call(client.call_tool, name, arguments)
            call.text = result.content[0].text
            assert fails in (None, result.is_error), call.text
            return (
                call.text
                if result.is_error
                else json.loads(call.text.split("\n")[-2 if "\n" in call.text else 0])
            )

        call.names = {tool.name for tool in portal.call(client.list_tools).tools}
        yield call
