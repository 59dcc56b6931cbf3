"""Who is asking, and under which config. Every operation takes a `Session`, and opens it."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from dispatcher.bootstrap import open_context
from dispatcher.config import Config, load_config
from dispatcher.config.search import FoundConfig
from dispatcher.context import Context
from dispatcher.errors import UsageError
from dispatcher.intake.projects import project_here


class BadConfig(UsageError):
    """The config file cannot be used as it is now."""


@dataclass
class _Opened:
    context: Context
    resources: ExitStack
    users: int = 1  # being the current one counts as a use


class _ConfigFile:
    """A config file, which is read again whenever it has changed, and the context that goes with it.

    The context lasts until then, because a tracker's client remembers its rate limit and its cached pages.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.RLock()
        self._loaded: tuple[object, Config] | None = None
        self._current: _Opened | None = None

    def config(self) -> Config:
        with self._lock:
            version = None
            with suppress(OSError):  # loading says what is wrong
                status = self._path.stat()
                version = status.st_ino, status.st_size, status.st_ctime_ns
            if not (self._loaded and self._loaded[0] == version):
                try:
                    self._loaded = version, load_config(self._path)
                except UsageError as error:
                    raise BadConfig(str(error)) from None
                self.close()
            return self._loaded[1]

    @contextmanager
    def context(self) -> Iterator[Context]:
        with self._lock:
            config = self.config()
            if not self._current:
                resources = ExitStack()
                self._current = _Opened(resources.enter_context(open_context(config)), resources)
            opened = self._current
            opened.users += 1
        try:
            with opened.context.checking_state():
                yield opened.context
        finally:
            self._release(opened)

    def close(self) -> None:
        """Close the present context, once the operations that are using it have ended."""
        with self._lock:
            if opened := self._current:
                self._current = None
                self._release(opened)

    def _release(self, opened: _Opened) -> None:
        with self._lock:
            opened.users -= 1
            if not opened.users:
                opened.resources.close()


@dataclass(frozen=True)
class Session:
    _file: _ConfigFile
    stop: Callable[[], bool]
    via: str | None = None  # "mcp" for the maintainer's own agent. Decisions record it
    may_decide: bool = True  # if not, an item may only be tightened
    # How the config was found, if the current folder says which project is meant.
    found: FoundConfig | None = None

    @property
    def config(self) -> Config:
        """The config as it is now. Raises `BadConfig`."""
        return self._file.config()

    @contextmanager
    def open(self) -> Iterator[Context]:
        """Open the config as it is now. Only operations call this."""
        with self._file.context() as context:
            yield replace(context, via=self.via)

    def project_here(self) -> str | None:
        """Return the project whose checkout the current folder is in, if that counts in this session."""
        return project_here(self.config, is_fallback_config=self.found.is_fallback) if self.found else None


@contextmanager
def open_session(found: FoundConfig, stop: Callable[[], bool] = lambda: False) -> Iterator[Session]:
    file = _ConfigFile(found.path)
    try:
        yield Session(file, stop, found=found)
    finally:
        file.close()
