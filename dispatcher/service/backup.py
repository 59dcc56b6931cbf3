"""`backup`: the state as a tar archive, which is made while the worker goes on."""

import contextlib
import io
import os
import tarfile
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from dispatcher.context import Context
from dispatcher.errors import UsageError
from dispatcher.ledger import Ledger
from dispatcher.lost_state import run_named_in
from dispatcher.repository.refs import list_refs
from dispatcher.system.process import ShouldStop
from dispatcher.system.state_dir import StateDir, acquire_cancellable
from engines.contract import Interrupted

# Each may name objects, so those are read last. The rest of a mirror is caches and locks.
_MIRROR_PARTS = "HEAD", "config", "default-branch", "last-fetch", "logs", "shallow", "objects", "lfs/objects"


def back_up(context: Context, file: Path, stop: ShouldStop) -> None:
    """Write the databases, the logs and the mirrors to `file`, which is replaced only by a whole archive."""
    if file.is_relative_to(context.state_dir.root.resolve()):
        raise UsageError(f"{file} is in the state directory, and would be lost with it. Name another place")
    if file.exists() and not file.is_file():
        raise UsageError(f"{file} is not a regular file. Name one, such as dispatcher.tar.gz")
    if not file.parent.is_dir():
        raise UsageError(f"there is no folder {file.parent}. Create it, or name another place")
    context.check_pages()  # a damaged database must not replace a sound backup
    with TemporaryDirectory(prefix=".dispatcher-backup-", dir=file.parent) as scratch:
        databases = _copy_databases(context, Path(scratch))
        draft = Path(scratch, "archive")
        draft.touch(mode=0o600)
        with draft.open("wb") as stream:
            with (
                tarfile.open(fileobj=stream, mode="w:gz", compresslevel=1) as tar,
                closing(Ledger(databases[0])) as ledger,
            ):
                _Archive(tar, context.state_dir, ledger, stop).add_state(databases)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(file)


def _copy_databases(context: Context, folder: Path) -> list[Path]:
    """Return the copies, the ledger's first. Writes to it wait meanwhile, so both are of one moment."""
    with context.ledger.database.transaction():
        return [database.copy_for_backup(folder) for database in context.databases]


class _Archive:
    """It is filled after the databases were copied, so it has all that they refer to.

    The traces of a run that has started since are left out, since the copy of the ledger lacks that run.
    """

    def __init__(self, tar: tarfile.TarFile, state_dir: StateDir, ledger: Ledger, stop: ShouldStop) -> None:
        self._tar = tar
        self._state_dir = state_dir
        self._ledger = ledger
        self._stop = stop
        self._lost_runs = state_dir.lost_runs.read_text() if state_dir.lost_runs.exists() else ""

    def add_state(self, databases: list[Path]) -> None:
        state_dir = self._state_dir
        for copy in databases:
            self._tar.add(copy, copy.name)
            self._add_text(
                state_dir.root / f"{copy.name}-wal", ""
            )  # SQLite would apply one that is left over
        for path in (state_dir.root / ".gitignore", state_dir.tracker_marker, state_dir.lost_runs):
            self._add(path)
        for logs in state_dir.root.glob("runs/*"):
            if not self._is_too_new(logs.name):
                self._add(logs)
        for mirror in (
            *state_dir.root.glob("mirrors/proposals/*.git"),
            *state_dir.root.glob("mirrors/*.git"),
        ):
            if (mirror / "objects" / "info").exists():  # or else its first fetch has only just begun
                self._add_mirror(mirror)

    def _add_mirror(self, mirror: Path) -> None:
        """Only `git gc` removes objects, so a fetch or a run need not wait, and is not waited for."""
        with acquire_cancellable(self._state_dir.lock("objects", mirror.stem), self._stop):
            refs = (f"{tip} {ref}\n" for ref, tip in list_refs(mirror).items() if not self._is_too_new(ref))
            self._add_text(mirror / "packed-refs", "".join(refs))
            self._tar.add(mirror / "refs", self._name(mirror / "refs"), recursive=False)
            for part in _MIRROR_PARTS:
                self._add(mirror / part)

    def _is_too_new(self, name: str) -> bool:
        run_id = run_named_in(name)
        return run_id is not None and not (self._ledger.has_run(run_id) or run_id in self._lost_runs)

    def _add(self, top: Path) -> None:
        for path in _walk(top):
            if self._stop():
                raise Interrupted
            with contextlib.suppress(FileNotFoundError):  # it was temporary, or has been pruned
                self._tar.add(path, self._name(path), recursive=False)

    def _add_text(self, path: Path, text: str) -> None:
        data = os.fsencode(text)
        member = tarfile.TarInfo(self._name(path))
        member.size = len(data)
        member.mtime = int(time.time())
        member.uid, member.gid = os.getuid(), os.getgid()
        self._tar.addfile(member, io.BytesIO(data))

    def _name(self, path: Path) -> str:
        return str(path.relative_to(self._state_dir.root))


def _walk(top: Path) -> Iterator[Path]:
    """Yield a path and all beneath it. Unlike `rglob`, this raises for a folder that it may not read."""
    yield top
    if top.is_dir() and not top.is_symlink():
        with contextlib.suppress(FileNotFoundError):
            for child in top.iterdir():
                yield from _walk(child)
