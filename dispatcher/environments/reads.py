"""Finding the tracked files that `setup` reads, whether or not `setup_inputs` lists them.

A setup such as `pip install .` copies the sources. Were its result reused for other sources, the gate would
test the base's code.
"""

import contextlib
import os
import posixpath
import re
import threading
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from loguru import logger

_POLL_MILLISECONDS = 20
# These give out the content of files without opening them. `pip install git+file://...` clones.
_GIT_READERS = re.compile(
    r"cmd_name (archive|bundle|cat-file|checkout-index|clone|fast-export|grep|show|upload-pack|worktree) "
)


@dataclass(frozen=True)
class Sources:
    """The paths on which an environment depends, beyond `setup_inputs`."""

    files: frozenset[str] = frozenset()
    # Folders and file endings, such as "src/" and ".ts", of which setup read all. A new one counts too.
    kinds: frozenset[tuple[str, str]] = frozenset()
    listed: frozenset[str] = frozenset()  # the folders that setup looked into, such as "src/"

    def include(self, path: str) -> bool:
        return path in self.files or any(
            path.startswith(top) and path.endswith(end) for top, end in self.kinds
        )


_EVERYTHING = Sources(kinds=frozenset([("", "")]))


@dataclass
class Reads:
    """What has been opened in a checkout. A folder's path ends in a slash, and the top one's is empty."""

    paths: set[str] = field(default_factory=set)
    is_complete: bool = True

    def sources(self, tracked: Collection[str], is_input: Callable[[str], bool]) -> Sources:
        if not self.is_complete:
            return _EVERYTHING
        read = frozenset(path for path in self.paths if path in tracked and not is_input(path))
        unread = (path for path in tracked if path not in self.paths)
        kinds = {(top, end) for top, end in _kinds_of(read) - _kinds_of(unread) if end and top in self.paths}
        outermost = kinds - {(top, end) for top, end in kinds if top and (_parent(top), end) in kinds}
        listed = frozenset(path for path in self.paths if not path or path.endswith("/"))
        return Sources(read, frozenset(outermost), listed)

    def may_have_followed(self, root: Path, link: str) -> bool:
        """Return whether a tracked link leads to something that was read. inotify names only the target."""
        target = Path(os.path.realpath(root / link))
        if not target.is_relative_to(root) or target == root:
            return True
        name = target.relative_to(root).as_posix()
        return name in self.paths or any(path.startswith(f"{name}/") for path in self.paths)


@contextlib.contextmanager
def watch_reads(root: Path, folders: Iterable[str]) -> Iterator[Reads]:
    """Record what is opened in these folders of `root`, by any process, until the block ends."""
    from inotify_simple import INotify, flags  # it loads ctypes, and most workers never get here

    reads = Reads()
    ended = threading.Event()

    def record() -> None:
        while True:
            is_last_round = ended.is_set()
            for event in watcher.read(0 if is_last_round else _POLL_MILLISECONDS):
                if event.mask & flags.Q_OVERFLOW:
                    reads.is_complete = False
                elif event.mask & flags.OPEN:
                    reads.paths.add(prefixes[event.wd] + event.name)
            if is_last_round:
                return

    with contextlib.ExitStack() as stack:
        try:
            watcher = stack.enter_context(INotify())
            prefixes = {
                watcher.add_watch(root / top, flags.OPEN): top for top in ("", *(f"{f}/" for f in folders))
            }
        except OSError as error:
            logger.warning("setup is taken to read every file, since inotify cannot watch it: {}", error)
            reads.is_complete = False
        else:
            stack.callback(stack.enter_context(ThreadPoolExecutor(1, "inotify")).submit(record).result)
            stack.callback(ended.set)
        yield reads


def has_read_through_git(trace: Path) -> bool:
    """Return whether a command in this GIT_TRACE2 file takes files from a repository."""
    return trace.is_file() and bool(_GIT_READERS.search(trace.read_text(errors="replace")))


def _parent(folder: str) -> str:
    return folder[: folder.rfind("/", 0, -1) + 1]


def _kinds_of(paths: Iterable[str]) -> set[tuple[str, str]]:
    """Return each path's ending, paired with each folder around it."""
    kinds = set()
    for folder, ending in {(posixpath.dirname(path), posixpath.splitext(path)[1]) for path in paths}:
        kinds.add(("", ending))
        while folder:
            kinds.add((f"{folder}/", ending))
            folder = posixpath.dirname(folder)
    return kinds
