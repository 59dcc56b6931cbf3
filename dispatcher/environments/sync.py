"""Making one folder a copy of another, by writing only what differs."""

import errno
import os
import shutil
import stat
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from dispatcher.system.disk import remove_tree

# A file's or a link's mode, size and modification time in nanoseconds. A folder has only its mode.
Facts = list[int]


@dataclass(frozen=True)
class LastSync:
    """When a folder was last made a copy, and the inodes of the folders in it.

    The kernel sets a file's status time at every change, and no program can set it back. Only a move of a
    folder around the file leaves that time alone.
    """

    time_ns: int
    folders: Mapping[str, int]

    def vouches_for(self, path: str, now: os.stat_result) -> bool:
        if stat.S_ISDIR(now.st_mode):
            return self.folders.get(path) == now.st_ino
        return now.st_ctime_ns < self.time_ns


def list_files(root: Path, tops: Iterable[str]) -> dict[str, Facts]:
    """Return the facts of everything at and beneath these paths, and of the folders around them.

    A folder comes before what is in it. Sockets and pipes are left out, and no link is followed.
    """
    files: dict[str, Facts] = {}
    for top in (top for top in tops if os.path.lexists(root / top)):
        for folder in reversed(Path(top).parents[:-1]):
            files[str(folder)] = _facts((root / folder).lstat())
        pending = [top]
        while pending:
            path = pending.pop()
            facts = os.lstat(f"{root}/{path}")
            if stat.S_IFMT(facts.st_mode) in (stat.S_IFDIR, stat.S_IFREG, stat.S_IFLNK):
                files[path] = _facts(facts)
            if stat.S_ISDIR(facts.st_mode):
                pending += (f"{path}/{name}" for name in os.listdir(f"{root}/{path}"))  # noqa: PTH208
    return files


def sync(
    source: Path, files: Mapping[str, Facts], target: Path, last: LastSync | None = None
) -> dict[str, int]:
    """Make `target` hold exactly these files of `source`. Raises `FileNotFoundError` if one is damaged there.

    A file in `target` is kept if it has the right facts, and has been neither touched nor moved since `last`.
    Returns the inode of each folder.
    """
    target.mkdir(parents=True, exist_ok=True)
    kept = _remove_differing(target, files, last)
    for path, facts in files.items():
        if path not in kept:
            _copy(f"{source}/{path}", f"{target}/{path}", facts)
    return {
        path: os.lstat(f"{target}/{path}").st_ino for path, facts in files.items() if stat.S_ISDIR(facts[0])
    }


def remove(path: Path) -> None:
    """Remove whatever is at the path."""
    if path.is_dir() and not path.is_symlink():
        remove_tree(path)
    else:
        path.unlink(missing_ok=True)


def _facts(status: os.stat_result) -> Facts:
    if stat.S_ISDIR(status.st_mode):
        return [status.st_mode | stat.S_IRWXU]  # Go makes its folders read-only, and they have to be filled
    return [status.st_mode, status.st_size, status.st_mtime_ns]


def _remove_differing(root: Path, files: Mapping[str, Facts], last: LastSync | None) -> set[str]:
    """Remove what is not as listed, and return the paths that are left."""
    kept = set()
    pending = [""]
    while pending:
        prefix = pending.pop()
        descriptor = os.open(f"{root}/{prefix}", os.O_RDONLY | os.O_DIRECTORY)  # short names are much quicker
        try:
            with os.scandir(descriptor) as entries:
                for entry in entries:
                    path = prefix + entry.name
                    now, wanted = entry.stat(follow_symlinks=False), files.get(path)
                    if not wanted or (last and not last.vouches_for(path, now)):
                        remove(root / path)
                    elif [now.st_mode, now.st_size, now.st_mtime_ns] == wanted:
                        kept.add(path)
                    elif stat.S_ISDIR(wanted[0]) and stat.S_ISDIR(now.st_mode):
                        if now.st_mode != wanted[0]:
                            (root / path).chmod(stat.S_IMODE(wanted[0]))
                        kept.add(path)
                        pending.append(f"{path}/")
                    else:
                        remove(root / path)
        finally:
            os.close(descriptor)
    return kept


def _copy(source: str, target: str, facts: Facts) -> None:
    mode = facts[0]
    if stat.S_ISDIR(mode):
        Path(target).mkdir()
    else:
        _, size, modified = facts
        if os.lstat(source).st_size != size:  # as after a power cut
            raise FileNotFoundError(errno.ENOENT, "The file has been cut short", source)
        shutil.copyfile(source, target, follow_symlinks=False)
        os.utime(target, ns=(modified, modified), follow_symlinks=False)
    if not stat.S_ISLNK(mode):
        Path(target).chmod(stat.S_IMODE(mode))
