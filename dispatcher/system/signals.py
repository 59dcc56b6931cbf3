"""Signal handling. Ctrl-C, a closed terminal and systemd all ask to end the engines and save their work."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager


class Signals:
    """Records SIGINT, SIGTERM and SIGHUP as a request to stop. With `reloads`, SIGHUP asks for a reload."""

    def __init__(self, *, reloads: bool = False) -> None:
        self.received: int | None = None
        self.reload_wanted = False
        signal.signal(signal.SIGINT, self._note_stop)
        signal.signal(signal.SIGTERM, self._note_stop)
        if reloads:
            signal.signal(signal.SIGHUP, self._note_reload)
        elif signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup
            signal.signal(signal.SIGHUP, self._note_stop)

    def stop(self) -> bool:
        return self.received is not None

    def _note_stop(self, number: int, _: object) -> None:
        self.received = number

    def _note_reload(self, *_: object) -> None:
        self.reload_wanted = True


@contextmanager
def interruptible() -> Iterator[None]:
    """Let Ctrl-C raise within the block. A question at the terminal would otherwise go on waiting."""
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
