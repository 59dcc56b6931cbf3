"""Checkouts that are kept between runs. Writing every file anew costs more than all else the worker does.

A checkout enters and leaves the pool by being renamed, so it needs no lock, and no crash leaves half of one.
"""

import contextlib
import os
import stat
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

from loguru import logger

from dispatcher.errors import DispatcherError
from dispatcher.repository.objects import Objects
from dispatcher.system import process
from dispatcher.system.disk import remove_tree
from dispatcher.system.redact import Redactor

_SWEEP_SECONDS = 3600
_SWEEPER = ThreadPoolExecutor(1, thread_name_prefix="sweep")  # so that delivery need not wait for it


@dataclass(frozen=True)
class CheckoutPool:
    folder: Path
    objects: Objects

    def acquire(self, home: Path) -> str | None:
        """Move a pooled checkout to `home`, and return the tree in its index. None if there is none."""
        if tree := self._try_acquire(home):
            return tree
        _await_sweeps()  # a checkout may be about to enter the pool
        return self._try_acquire(home)

    def release(self, home: Path, tree: str) -> None:
        """Move a checkout, whose index holds `tree`, into the pool.

        All other files are deleted in the background, so that build output does not pile up.
        """
        self.folder.mkdir(parents=True, exist_ok=True)
        unswept = home.rename(self.folder / f"{tree}.{uuid4().hex}.unswept")
        _SWEEPER.submit(self._sweep_and_store, unswept, tree)

    def _try_acquire(self, home: Path) -> str | None:
        for pooled in self.folder.glob("*.*.spare"):
            with contextlib.suppress(FileNotFoundError):  # another run was quicker
                pooled.rename(home)
                return pooled.name.partition(".")[0]
        return None

    def _sweep_and_store(self, home: Path, tree: str) -> None:
        with contextlib.suppress(DispatcherError, OSError):
            _sweep(home, {"index", *(f"tree/{entry.path}" for entry in self.objects.entries(tree))})
            home.rename(home.with_suffix(".spare"))
        try:
            remove_tree(home)
        except OSError as error:
            logger.warning("{} could not be removed: {}", home, error)


def empty_pool(root: Path, *, unused_for: float = 0) -> None:
    """Remove the checkouts that are unused for that many seconds, and those that a crash left unswept.

    Each is renamed first, so that no run takes half of one.
    """
    _await_sweeps()
    for pooled in list(root.glob("*/*/*")):
        with contextlib.suppress(FileNotFoundError):
            max_age = unused_for if pooled.suffix == ".spare" else _SWEEP_SECONDS
            if time.time() - pooled.stat().st_ctime >= max_age:
                remove_tree(pooled.rename(pooled.with_suffix(".dropped")))


def _await_sweeps() -> None:
    _SWEEPER.submit(lambda: None).result()


def _sweep(root: Path, files: set[str]) -> None:
    """Delete all but `files`. `git clean` would leave sockets, pipes, anything named .git, and modes."""
    folder_mode = stat.S_IMODE(root.stat().st_mode)
    folders: set[str] = set()
    parents = files
    while parents := {path.rpartition("/")[0] for path in parents} - folders:
        folders |= parents
    pending = [""]
    while pending:
        prefix = pending.pop()
        with os.scandir(f"{root}/{prefix}") as entries:
            for entry in entries:
                path = prefix + entry.name
                if not entry.is_dir(follow_symlinks=False):
                    if path not in files:
                        Path(entry).unlink()
                elif path in folders:
                    if stat.S_IMODE(entry.stat().st_mode) != folder_mode:
                        Path(entry).chmod(folder_mode)
                    pending.append(f"{path}/")
                else:
                    remove_tree(Path(entry))
    _delete_files_of_other_modes(root, folder_mode & 0o666, folder_mode & 0o777)


def _delete_files_of_other_modes(root: Path, *modes: int) -> None:
    """The next checkout writes them anew. This is `find`, as thousands of `stat`s hold up other threads."""
    others = (word for mode in modes for word in ("!", "-perm", f"{mode:o}"))
    command = "find", str(root), "!", "-type", "d", "!", "-type", "l", *others, "-delete"
    result = process.run(command, cwd=Path(os.sep), env=os.environ, redact=Redactor(), timeout=_SWEEP_SECONDS)
    if result.code != 0:
        raise DispatcherError(result.output)
