"""Making files that name one checkout name another.

A virtual environment has its own path in its scripts, and an editable install has the path of the sources.
Checkouts differ only in the name of their folder, so that name is all that has to be replaced.
"""

import mmap
import os
import stat
from pathlib import Path

from dispatcher.environments.sync import Facts

_LARGEST_TEXT_BYTES = 20_000_000


def mentions(path: Path, facts: Facts, name: str, *, links_only: bool) -> bool:
    """Return whether a file or a link has the name in it. Python corrects the path in a .pyc by itself."""
    if stat.S_ISLNK(facts[0]):
        return name in str(path.readlink())
    if links_only or not stat.S_ISREG(facts[0]) or not facts[1] or path.suffix == ".pyc":
        return False
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.find(os.fsencode(name)) >= 0


def relocate(path: Path, old_name: str, new_name: str) -> None:
    """Replace the old name in a file or a link. In a binary file, the new one may not be the longer."""
    if path.is_symlink():
        target = str(path.readlink()).replace(old_name, new_name)
        path.unlink()
        path.symlink_to(target)
        return
    old, new = os.fsencode(old_name), os.fsencode(new_name)
    before = path.stat()
    path.chmod(before.st_mode | stat.S_IWUSR)
    if before.st_size <= _LARGEST_TEXT_BYTES and b"\0" not in (text := path.read_bytes()):
        path.write_bytes(text.replace(old, new))
    else:
        _overwrite(path, old, new.ljust(len(old), b"/"))  # more slashes make the same path, and move no byte
    path.chmod(before.st_mode)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def _overwrite(path: Path, old: bytes, new: bytes) -> None:
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as content:
        start = 0
        while (start := content.find(old, start)) >= 0:
            content[start : start + len(old)] = new
