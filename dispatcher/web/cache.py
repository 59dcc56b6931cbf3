"""Keeping an answer that is slow to get, such as one from a tracker, until something has changed."""

import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class Cached(Generic[T]):
    def __init__(self, work_out: Callable[[], T], version: Callable[[], object] = lambda: None) -> None:
        self._work_out = work_out
        self._version = version
        self._lock = threading.Lock()
        self._known: tuple[object, float, T] | None = None

    def get(self, max_age: float) -> T:
        """Return the answer. It is worked out again if it is older than that, or if the version differs."""
        with self._lock:
            version, now = self._version(), time.monotonic()
            if not (self._known and self._known[0] == version and now - self._known[1] < max_age):
                answer = self._work_out()
                self._known = version, time.monotonic(), answer  # or a slow one would be old at once
            return self._known[2]
