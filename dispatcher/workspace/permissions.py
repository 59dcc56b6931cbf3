"""Reading a tree from which its owner's permissions have been taken, as by `chmod 644 src`."""

import os
import stat
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path


@contextmanager
def made_readable(root: Path, skip: Collection[str]) -> Iterator[list[str]]:
    """Let the owner read everything beneath `root`, and yield the paths that still cannot be read.

    The modes are put back afterwards, since a test that is running may depend on them. Git records none
    of the bits that change. Folders whose names are in `skip` are not entered.
    """
    with ExitStack() as restore:
        unreadable = []
        pending = [root]
        while pending:
            path = pending.pop()
            with suppress(FileNotFoundError):
                mode = path.lstat().st_mode
                if not (stat.S_ISDIR(mode) or stat.S_ISREG(mode)):
                    continue
                is_folder = stat.S_ISDIR(mode)
                needed = os.R_OK | os.X_OK if is_folder else os.R_OK
                if not os.access(path, needed):
                    _set_mode(path, mode | stat.S_IRUSR | (stat.S_IXUSR if is_folder else 0))
                    restore.callback(_set_mode, path, mode)
                if not os.access(path, needed):
                    unreadable.append(str(path.relative_to(root)))
                elif is_folder and path.name not in skip:
                    pending += path.iterdir()
        yield unreadable


def _set_mode(path: Path, mode: int) -> None:
    with suppress(OSError):  # it is another user's, or has gone
        if not path.is_symlink():
            path.chmod(stat.S_IMODE(mode))
