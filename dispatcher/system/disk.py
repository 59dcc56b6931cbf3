"""Free space on the disk, and reading and removing files on it."""

import contextlib
import hashlib
import os
import shutil
import stat
from pathlib import Path

from dispatcher.system.state_dir import StateDir

_MB = 2**20
_INODES_TO_START = 10_000
_INODES_TO_GO_ON = 100
_RESERVE_BYTES = 2 * _MB


class Disk:
    """The file system that holds the state directory."""

    def __init__(self, state_dir: StateDir) -> None:
        self._root = state_dir.root
        self._reserve = state_dir.root / "reserve"

    @property
    def free_mb(self) -> int:
        usage = os.statvfs(self._root)
        return usage.f_bavail * usage.f_frsize // _MB

    def shortage(self, wanted_mb: int, wanted_inodes: int = _INODES_TO_START) -> str | None:
        """Return a sentence if there is less free space or fewer free inodes than wanted, or else None."""
        if (free := self.free_mb) < wanted_mb:
            return f"{self._root} has only {free:,} MB free (min_free_mb is {wanted_mb:,})"
        usage = os.statvfs(self._root)
        if usage.f_files and usage.f_favail < wanted_inodes:  # some file systems do not count them
            return f"{self._root} has only {usage.f_favail:,} inodes free"
        return None

    @property
    def is_full(self) -> bool:
        return self.shortage(1, _INODES_TO_GO_ON) is not None

    def set_aside_reserve(self) -> None:
        """Allocate a reserve file, so that when the disk fills there is room to record where the work is."""
        with contextlib.suppress(OSError), self._reserve.open("ab") as file:
            os.posix_fallocate(file.fileno(), 0, _RESERVE_BYTES)

    def spend_reserve_if_full(self) -> None:
        if self.is_full:
            self._reserve.unlink(missing_ok=True)


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def remove_tree(path: Path) -> None:
    """Remove a folder, even if a build has left read-only folders in it, as Go's module cache does."""
    shutil.rmtree(path, ignore_errors=True)
    if path.exists() and not path.is_symlink():
        path.chmod(stat.S_IRWXU)
        for folder, names, _ in os.walk(path):
            for inner in (Path(folder, name) for name in names):
                if not inner.is_symlink():
                    inner.chmod(stat.S_IRWXU)
        shutil.rmtree(path)
