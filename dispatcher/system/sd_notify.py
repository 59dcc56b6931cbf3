"""Telling systemd how the service is doing. Without `NOTIFY_SOCKET` nothing is sent."""

import contextlib
import math
import os
import re
import socket
import time

from dispatcher.domain.text import one_line


class SystemdNotifier:
    def __init__(self) -> None:
        # Taken out of the environment, or git and its helpers would inherit it.
        self._address = re.sub("^@", "\0", os.environ.pop("NOTIFY_SOCKET", ""))
        microseconds = os.environ.pop("WATCHDOG_USEC", "")
        self._interval = int(microseconds) / 4e6 if microseconds.isdigit() else math.inf
        self._fed_at = -math.inf
        self._status = ""

    def ready(self) -> None:
        self._send("READY=1")

    def reloading(self) -> None:
        self._send(f"RELOADING=1\nMONOTONIC_USEC={time.monotonic_ns() // 1000}")

    def stopping(self) -> None:
        self._send("STOPPING=1")

    def status(self, text: str) -> None:
        if text != self._status:
            self._status = text
            self._send(f"STATUS={one_line(text)}")

    def feed_watchdog(self) -> None:
        if self._interval < math.inf and time.monotonic() - self._fed_at >= self._interval:
            self._fed_at = time.monotonic()
            self._send("WATCHDOG=1")

    def _send(self, message: str) -> None:
        if self._address:
            with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
                sender.sendto(message.encode(), socket.MSG_DONTWAIT, self._address)
