"""Temporary folders for git's work on a mirror. They are beside it, where a leftover can be found."""

import contextlib
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from dispatcher.system.disk import remove_tree


def scratch_folder(mirror: Path) -> "TemporaryDirectory[str]":
    return TemporaryDirectory(prefix="scratch-", dir=mirror.parent)


def remove_abandoned(mirrors: Path, unused_for: float) -> None:
    """Remove the folders that killed processes have left in the folder of mirrors."""
    for folder in (*mirrors.glob("scratch-*"), *mirrors.glob("proposals/scratch-*")):
        with contextlib.suppress(FileNotFoundError):  # its process has just removed it
            if folder.suffix != ".git" and folder.stat().st_mtime < time.time() - unused_for:
                remove_tree(folder)
