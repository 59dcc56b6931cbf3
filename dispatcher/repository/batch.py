"""Git commands that stay running and answer one request after another, as `cat-file --batch` does.

Starting git costs a hundred times what such an answer does, and an item needs dozens of them.
"""

import atexit
import contextlib
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from dispatcher.domain.text import clip
from dispatcher.repository.git import Git, GitError, RunningGit


class Batch:
    """One such command in one repository. It starts at the first request, and threads take turns."""

    def __init__(self, git_dir: Path, arguments: tuple[str, ...]) -> None:
        self._git = Git(git_dir)
        self._arguments = arguments
        self._lock = threading.RLock()
        self._process: RunningGit | None = None
        self._packs: tuple[int, int] | None = None

    @contextmanager
    def ask(self, request: str) -> Iterator[IO[bytes]]:
        """Send a request, and yield the stream from which to read all of the answer.

        Raise `EOFError` in the block if there is none. It becomes a `GitError` with git's own words.
        """
        with self._lock:
            process = self._running()
            try:
                process.stdin.write(os.fsencode(request))
                process.stdin.flush()
                yield process.stdout
            except (EOFError, BrokenPipeError):
                raise GitError(f"git {self._arguments[0]} failed: {clip(self.close(), 1000)}") from None
            except BaseException:  # half an answer is left in the stream
                self.close()
                raise
            process.stderr.read()  # warnings would fill the pipe in the end

    def close(self) -> str:
        """End the process, and return what it printed as errors."""
        with self._lock:
            process = self._process
            self._process = None
            if not process:
                return ""
            with process.stderr:
                with contextlib.suppress(BrokenPipeError):
                    process.stdin.close()
                process.stdout.close()
                process.wait()
                return os.fsdecode(process.stderr.read() or b"").strip()

    def _running(self) -> RunningGit:
        """Return the process. It is replaced after a repack, or it would still find pruned objects."""
        packs = None
        with contextlib.suppress(OSError):
            facts = (self._git.git_dir / "objects" / "pack").stat()
            packs = facts.st_ino, facts.st_ctime_ns
        if not self._process or packs != self._packs or self._process.poll() is not None:
            self.close()
            self._process = self._git.start(*self._arguments)
            self._packs = packs
            os.set_blocking(self._process.stderr.fileno(), False)
        return self._process


_BATCHES: dict[tuple[Path, tuple[str, ...]], Batch] = {}


def batch(git_dir: Path, *arguments: str) -> Batch:
    """Return the batch that this whole process shares for a command."""
    return _BATCHES.setdefault((git_dir, arguments), Batch(git_dir, arguments))


@atexit.register
def close_batches() -> None:
    """End all the processes. A later request starts its own again, so this is safe at any time."""
    for each in list(_BATCHES.values()):
        each.close()
