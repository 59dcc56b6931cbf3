"""Where things are in the state directory."""

import fcntl
import glob
import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import platformdirs
from filelock import FileLock, Timeout

from dispatcher.domain.evidence import digest
from dispatcher.errors import UsageError
from engines.contract import Interrupted

_FOREGROUND = "foreground"  # a lock that all share who should not have to wait for `work`'s idle job


@dataclass(frozen=True)
class StateDir:
    root: Path

    def create(self) -> None:
        try:
            if not self.root.exists():
                self.root.mkdir(mode=0o700, parents=True, exist_ok=True)  # it holds `copy` files
                (self.root / ".gitignore").write_text("*\n")  # it may lie inside a checkout
            self.checkouts.mkdir(mode=0o700, parents=True, exist_ok=True)
            in_root = [self.root / name for name in ("locks", "mirrors", "runs")]
            for folder in (*in_root, self.checkout_pool, self.trees):
                folder.mkdir(exist_ok=True)
        except OSError as error:
            raise UsageError(f"state_dir: cannot create {self.root}: {error.strerror}. Set another") from None

    @property
    def ledger(self) -> Path:
        return self.root / "ledger.sqlite3"

    @property
    def tracker(self) -> Path:
        return self.root / "tracker.sqlite3"

    @property
    def tracker_marker(self) -> Path:
        """A file that exists once the built-in tracker has been used here."""
        return self.root / "tracker-used"

    @property
    def lost_runs(self) -> Path:
        """A file that lists the runs which the maintainer has agreed the ledger may lack."""
        return self.root / "lost-runs"

    def doctor_logs(self, project: str) -> Path:
        return self.root / "doctor" / project

    def mirror(self, project: str) -> Path:
        return self.root / "mirrors" / f"{project}.git"

    def hidden_store(self, project: str) -> Path:
        return self.root / "mirrors" / "proposals" / f"{project}.git"

    def logs(self, run_id: str) -> Path:
        return self.root / "runs" / run_id

    @property
    def checkouts(self) -> Path:
        """The folder that holds `trees` and the pool. It is the root, unless that has a colon in its path.

        Virtual environments and npm put folders of a checkout on PATH, which cannot hold a colon.
        """
        if os.pathsep not in str(self.root):
            return self.root
        name = f"checkouts-{digest(str(self.root))[:12]}"
        return (platformdirs.user_state_path("dispatcher") / name).resolve()

    @property
    def trees(self) -> Path:
        return self.checkouts / "trees"

    def worktree(self, run_id: str) -> Path:
        return self.trees / run_id

    def clean_checkout(self, run_id: str) -> Path:
        """Return the folder of the verifier's checkout.

        It is not beneath the worktree's folder, since test runners read config from parent folders.
        """
        return self.trees / f"{run_id}-verify"

    def trusted_checkout(self, run_id: str) -> Path:
        """Return a folder for a checkout that may fill the download cache, or make an environment.

        No other checkout ever has its path. Tools such as uv cache what they build from a project under the
        project's path, and would otherwise hand the base's code to a later commit.
        """
        return self.trees / f"{run_id}-base-{secrets.token_hex(3)}"

    def checkouts_beside(self, run_id: str) -> list[Path]:
        """Return the folders of a run's other checkouts, and of its environments. Some may not exist."""
        trusted = self.trees.glob(f"{glob.escape(run_id)}-base-*")
        own = self.clean_checkout(run_id), self.reviewer_checkout(run_id), self.run_environments(run_id)
        return [*own, *trusted]

    def reviewer_checkout(self, run_id: str) -> Path:
        return self.trees / f"{run_id}-review"

    def run_environments(self, run_id: str) -> Path:
        return self.trees / f"{run_id}-environments"

    @property
    def checkout_pool(self) -> Path:
        return self.checkouts / "spares"

    @property
    def environments(self) -> Path:
        """The folder with each project's download cache and prepared environments."""
        return self.checkouts / "environments"

    def lock(self, kind: str, name: str) -> FileLock:
        """Return a lock that excludes both threads and processes. The kernel frees it if its holder dies."""
        return FileLock(self.root / "locks" / f"{kind}-{quote(name, safe='')}")

    def in_foreground(self) -> AbstractContextManager[None]:
        """Have idle work in any process give way, for as long as the block lasts."""
        return _flocked(self.root / "locks" / _FOREGROUND, fcntl.LOCK_SH)

    def has_foreground_work(self) -> bool:
        try:
            with _flocked(self.root / "locks" / _FOREGROUND, fcntl.LOCK_EX | fcntl.LOCK_NB):
                return False
        except BlockingIOError:
            return True


@contextmanager
def acquire_cancellable(lock: FileLock, stop: Callable[[], bool]) -> Iterator[None]:
    """Hold a lock, which another run may have for minutes. Raises `Interrupted` on a stop while waiting.

    Waiting counts as foreground work, so idle work keeps no lock from anyone.
    """
    try:
        with _flocked(Path(lock.lock_file).with_name(_FOREGROUND), fcntl.LOCK_SH):
            acquired = lock.acquire(cancel_check=stop)
    except Timeout:
        raise Interrupted from None
    with acquired:
        yield


@contextmanager
def _flocked(path: Path, operation: int) -> Iterator[None]:
    with path.open("ab") as file:
        fcntl.flock(file, operation)
        yield
