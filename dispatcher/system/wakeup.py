"""Ending another thread's wait for output, so that it need not poll for what a thread has left for it."""

import contextlib
import select
import socket


class Wakeup:
    """Like `threading.Event`, but `select` can wait for it together with a process's pipes."""

    def __init__(self) -> None:
        self._reader, self._writer = socket.socketpair()

    def fileno(self) -> int:
        return self._reader.fileno()

    def set(self) -> None:
        with contextlib.suppress(OSError):  # it is set already, or closed
            self._writer.send(b"\0", socket.MSG_DONTWAIT)

    def clear(self) -> None:
        with contextlib.suppress(BlockingIOError):
            self._reader.recv(65_536, socket.MSG_DONTWAIT)

    def wait(self, seconds: float) -> None:
        poll = select.poll()
        poll.register(self, select.POLLIN)
        poll.poll(seconds * 1000)

    def close(self) -> None:
        self._reader.close()
        self._writer.close()
