"""Finding out from a file's access time whether any process has read it."""

import os
from contextlib import suppress
from pathlib import Path


def forget_reads(file: Path) -> None:
    """Set the access time to 0. The next read renews so old a time, even under `relatime`."""
    with suppress(OSError):
        os.utime(file, (0, file.lstat().st_mtime), follow_symlinks=False)


def may_have_been_read(file: Path) -> bool:
    """Return False only if the file is known to be unread since `forget_reads`.

    It reads the file to see whether that shows, as under `noatime` it does not.
    """
    try:
        if file.lstat().st_atime:
            return True
        with os.fdopen(os.open(file, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb", 0) as stream:
            stream.read(1)
        return not file.lstat().st_atime
    except OSError:
        return True
