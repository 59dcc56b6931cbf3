"""The inbox as a page: rendered here, served on loopback, and let in by a token."""

import logging
import secrets
import socket
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from waitress.server import create_server

from dispatcher.errors import UsageError
from dispatcher.review.web.desk import Desk
from dispatcher.review.web.guard import guard
from dispatcher.review.web.pages import create_app
from dispatcher.worker.worker import Worker
from dispatcher.workspace.process import Stop

_LARGEST_REQUEST_BYTES = 256_000


@contextmanager
def serving(
    worker: Worker, port: int, hosts: Sequence[str], stop: Stop
) -> Iterator[tuple[str, Callable[[], None]]]:
    """The address with its token, and a function that waits for `stop`."""
    token = _token(worker.layout.root / "web-token")
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    with closing(Desk(worker, stop)) as desk:
        guard(app := create_app(desk), token, hosts, f"{worker.ledger.worker}-token")
        try:
            listener = socket.create_server(("127.0.0.1", port))
        except OSError as error:
            raise UsageError(f"cannot listen on port {port}: {error.strerror}. Give another --port") from None
        server = create_server(app, sockets=[listener], max_request_body_size=_LARGEST_REQUEST_BYTES)
        threading.Thread(target=server.run, daemon=True).start()

        def wait() -> None:
            while not stop():
                time.sleep(0.1)

        yield f"http://127.0.0.1:{listener.getsockname()[1]}/?token={token}", wait


def _token(file: Path) -> str:
    """It outlasts the process, so that a bookmark does. No engine can read the state directory."""
    with suppress(FileExistsError):
        file.touch(0o600, exist_ok=False)
    if not file.read_text().strip():
        file.write_text(secrets.token_urlsafe(24))
    return file.read_text().strip()
