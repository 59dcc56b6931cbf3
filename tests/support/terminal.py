"""A command on a real pseudo-terminal."""

import contextlib
import os
import pty
import re
import select

from tests.support.app import DISPATCHER, eventually

_WAITS = re.compile(r"(\n> |[?)] )\Z")


class Terminal:
    """It is the command's controlling terminal, so Ctrl-C sends a signal. `screen` has all that it showed."""

    def __init__(self, app, *arguments):
        self._app = app
        self._fd, theirs = pty.openpty()
        name = os.ttyname(theirs)
        self._output = b""
        self.process = app.start(
            *arguments,
            program=[DISPATCHER],
            env={**os.environ, **app.env, "COLUMNS": "80"},
            start_new_session=True,
            preexec_fn=lambda: os.close(os.open(name, os.O_RDWR)),
            **dict.fromkeys(("stdin", "stdout", "stderr"), theirs),
        )
        os.close(theirs)
        self.latest = self._until_it_waits()

    @property
    def screen(self):
        return self._output.decode(errors="replace").replace("\r\n", "\n")

    def type(self, *inputs):
        """Type each at a prompt, and return what was shown after the last."""
        for text in inputs:
            os.write(self._fd, text.encode())
            self.latest = self._until_it_waits()
        return self.latest

    def end(self, key, exits=0):
        self.type(key)
        self._app.wait(self.process, exits)
        os.close(self._fd)
        assert "Traceback" not in self.screen

    def _until_it_waits(self):
        start = len(self.screen)

        def is_waiting():
            has_ended = self.process.poll() is not None
            with contextlib.suppress(OSError):  # it has closed the terminal
                while select.select([self._fd], [], [], 0)[0]:
                    self._output += os.read(self._fd, 65536)
            return has_ended or _WAITS.search(self.screen[start:])

        eventually(is_waiting)
        return self.screen[start:]
