"""The inbox as a web page. It is rendered on the server, served on loopback, and protected by a token."""

import logging
import secrets
import socket
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from waitress.server import create_server

from dispatcher.errors import UsageError
from dispatcher.operations import watching
from dispatcher.operations.decision_queue import DecisionQueue
from dispatcher.operations.session import Session
from dispatcher.web.app import create_app
from dispatcher.web.auth import require_token
from dispatcher.web.changes import MOST_STREAMS
from dispatcher.web.state import AppState

# The app refuses far less, with a page of its own. Past this, the server does not even read the request.
_LARGEST_REQUEST_BYTES = 64_000_000
_PAGE_THREADS = 8


@contextmanager
def serving(session: Session, port: int, hosts: Sequence[str]) -> Iterator[tuple[str, Callable[[], None]]]:
    """Serve the page in a thread. Yield its address with the token, and a function that waits for a stop."""
    session = replace(session, found=None)  # where the server was started says nothing of a request
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    state_folder, worker = watching.installation(session)
    token = _token(state_folder / "web-token")
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise UsageError(f"cannot listen on port {port}: {error.strerror}. Give another --port") from None
    with DecisionQueue(session) as queue, closing(AppState(session, queue)) as app_state:
        app = create_app(app_state)
        require_token(app, token, hosts, f"{worker}-token")
        threads = MOST_STREAMS + _PAGE_THREADS
        server = create_server(
            app, sockets=[listener], threads=threads, max_request_body_size=_LARGEST_REQUEST_BYTES
        )
        threading.Thread(target=server.run, daemon=True).start()

        def wait() -> None:
            while not session.stop():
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
