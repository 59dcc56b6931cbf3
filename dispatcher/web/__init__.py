"""The inbox as a web page. It is rendered on the server, served on loopback, and protected by a token."""

import logging
import secrets
import socket
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from waitress.server import create_server

from dispatcher.context import Context
from dispatcher.errors import UsageError
from dispatcher.system.process import ShouldStop
from dispatcher.web.app import create_app
from dispatcher.web.auth import require_token
from dispatcher.web.changes import MOST_STREAMS
from dispatcher.web.state import AppState

# The app refuses far less, with a page of its own. Past this, the server does not even read the request.
_LARGEST_REQUEST_BYTES = 64_000_000
_PAGE_THREADS = 8


@contextmanager
def serving(
    context: Context, port: int, hosts: Sequence[str], stop: ShouldStop
) -> Iterator[tuple[str, Callable[[], None]]]:
    """Serve the page in a thread. Yield its address with the token, and a function that waits for `stop`."""
    token = _token(context.state_dir.root / "web-token")
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    with closing(AppState(context, stop)) as app_state:
        app = create_app(app_state)
        require_token(app, token, hosts, f"{context.ledger.worker}-token")
        try:
            listener = socket.create_server(("127.0.0.1", port))
        except OSError as error:
            raise UsageError(f"cannot listen on port {port}: {error.strerror}. Give another --port") from None
        threads = MOST_STREAMS + _PAGE_THREADS
        server = create_server(
            app, sockets=[listener], threads=threads, max_request_body_size=_LARGEST_REQUEST_BYTES
        )
        app_state.queue.start()
        threading.Thread(target=server.run, daemon=True).start()

        def wait() -> None:
            while not stop():
                time.sleep(0.1)

        yield f"http://127.0.0.1:{listener.getsockname()[1]}/?token={token}", wait


def _token(file: Path) -> str:
    """Read the token, creating it if there is none.

    It is kept in a file so that a bookmark still works after a restart. No engine can read the state
    directory.
    """
    with suppress(FileExistsError):
        file.touch(0o600, exist_ok=False)
    if not file.read_text().strip():
        file.write_text(secrets.token_urlsafe(24))
    return file.read_text().strip()
