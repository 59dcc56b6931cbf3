import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest


@pytest.fixture
def phone(shop):
    """A webhook for apprise. It refuses while `is_down`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.messages += [] if server.is_down else [body]
            self.send_response(503 if server.is_down else 200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.messages, server.is_down = [], False
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        shop.settings["notify"] = {"urls_env": "PHONE"}
        shop.env["PHONE"] = f"json://127.0.0.1:{server.server_port}/private-path"
        yield server
        server.shutdown()
