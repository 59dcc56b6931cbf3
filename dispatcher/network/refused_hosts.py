"""The connections that the proxy has refused to one run's commands."""

import threading

_MOST_HOSTS = 20  # a command chooses them, so they have a limit


class RefusedHosts:
    def __init__(self) -> None:
        self.count = 0  # of connections
        self._latest: dict[str, int] = {}  # the number of each host's latest
        self._lock = threading.Lock()

    def add(self, entry: str) -> None:
        with self._lock:
            self.count += 1
            if entry in self._latest or len(self._latest) < _MOST_HOSTS:
                self._latest[entry] = self.count

    def since(self, count: int = 0) -> list[str]:
        """Return the entries that `network` lacked, for the connections after that many."""
        with self._lock:
            return [entry for entry, number in self._latest.items() if number > count]
