"""Patches of any size, which are never held in memory whole."""

import mmap
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from dispatcher.repository.git import Git, GitError
from dispatcher.repository.history import DIFFING

PatchBytes = bytes | mmap.mmap

_ARGUMENTS = "diff-tree", "-r", "-M", "--patch", "--full-index"


def stream_patch(mirror: Path, old: str, new: str) -> Iterator[bytes]:
    """Yield a patch that `git apply` takes. It leaves out no file, however large or binary."""
    git = Git(mirror, settings=DIFFING | {"core.bigFileThreshold": "512m"})  # git's own default
    return git.stream(*_ARGUMENTS, "--binary", old, new)


def map_patch(mirror: Path, old: str, new: str) -> PatchBytes:
    """Return the patch of the files in `history.stats`, mapped from a file that goes when the map does."""
    pieces = Git(mirror, settings=DIFFING).stream(*_ARGUMENTS, old, new)
    try:
        with closing(pieces), tempfile.TemporaryFile(dir=mirror) as file:
            file.writelines(pieces)
            file.flush()
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if file.tell() else b""
    except OSError as error:
        raise GitError(f"a patch could not be stored in {mirror}: {error.strerror}") from None
