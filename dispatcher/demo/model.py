"""A scripted model behind Chat Completions on loopback."""

import json
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]


@dataclass(frozen=True)
class ScriptStep:
    say: str = ""
    tool: str | None = None
    arguments: Json = field(default_factory=dict)
    until_told: bool = False  # repeat this until a user message arrives


def next_step(script: Sequence[ScriptStep], messages: Sequence[Json]) -> ScriptStep:
    """Return the script's next step. The last step repeats.

    The position is found by replaying the conversation, so the server keeps no state.
    """
    position = 0
    awaits_user = False
    for message in messages:
        repeats = script[position].until_told
        if message["role"] == "assistant":
            awaits_user = repeats
        if (message["role"] == "assistant" and not repeats) or (message["role"] == "user" and awaits_user):
            position = min(position + 1, len(script) - 1)
            awaits_user = False
    return script[position]


@contextmanager
def serving(script_for: Callable[[Json], Sequence[ScriptStep]]) -> Iterator[str]:
    """Serve the script that `script_for` chooses for each request, and yield the base URL."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            step = next_step(script_for(request), request["messages"])
            function = {"name": step.tool, "arguments": json.dumps(step.arguments)}
            calls = [{"id": f"call_{len(request['messages'])}", "type": "function", "function": function}]
            message = {"role": "assistant", "content": step.say, "tool_calls": calls if step.tool else None}
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [{"message": message}]}).encode())

        def log_message(self, format: str, *args: Any) -> None:
            """Log no requests, so that only the worker's log is shown."""

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()
