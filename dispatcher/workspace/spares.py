"""Checkouts between runs. Writing every file anew costs more than all else that the worker does.

A spare changes hands by being renamed, so it needs no lock, and no crash leaves half of one.
"""

import contextlib
import os
import shutil
import stat
from collections.abc import Iterable
from pathlib import Path


class Spares:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def take(self, home: Path) -> bool:
        for spare in self._folder.glob("*"):
            with contextlib.suppress(FileNotFoundError):  # another run was quicker
                spare.rename(home)
                return True
        return False

    def keep(self, home: Path, files: Iterable[str]) -> None:
        """With these files and no others, so that build output does not pile up."""
        _sweep(home, set(files))
        self._folder.mkdir(parents=True, exist_ok=True)
        home.rename(self._folder / home.name)


def _sweep(root: Path, files: set[str]) -> None:
    """`git clean` would leave sockets, pipes and anything named .git."""
    folders: set[str] = set()
    parents = files
    while parents := {path.rpartition("/")[0] for path in parents} - folders:
        folders |= parents
    pending = [""]
    while pending:
        prefix = pending.pop()
        with os.scandir(root / prefix) as entries:
            for entry in entries:
                path = prefix + entry.name
                if not entry.is_dir(follow_symlinks=False):
                    if path not in files:
                        Path(entry).unlink()
                elif path in folders:
                    pending.append(f"{path}/")
                else:
                    remove_tree(Path(entry))


def remove_tree(path: Path) -> None:
    """Also where a build has left read-only folders, as Go's module cache does."""
    shutil.rmtree(path, ignore_errors=True)
    if path.exists():
        for folder, names, _ in os.walk(path):
            for inner in (Path(folder, name) for name in names):
                if not inner.is_symlink():
                    inner.chmod(stat.S_IRWXU)
        shutil.rmtree(path)
