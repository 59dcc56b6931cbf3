"""Where things are in the state directory."""

from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from filelock import FileLock

from dispatcher.errors import UsageError


@dataclass(frozen=True)
class Layout:
    root: Path

    def create(self) -> None:
        try:
            if not self.root.exists():
                self.root.mkdir(mode=0o700, parents=True, exist_ok=True)  # it holds `copy` files
                (self.root / ".gitignore").write_text("*\n")  # it may lie inside a checkout
            for folder in ("locks", "mirrors", "runs", "trees"):
                (self.root / folder).mkdir(exist_ok=True)
        except OSError as error:
            raise UsageError(f"state_dir: cannot create {self.root}: {error.strerror}. Set another") from None

    @property
    def ledger(self) -> Path:
        return self.root / "ledger.sqlite3"

    def mirror(self, project: str) -> Path:
        return self.root / "mirrors" / f"{project}.git"

    def logs(self, run_id: str) -> Path:
        return self.root / "runs" / run_id

    def worktree(self, run_id: str) -> Path:
        return self.root / "trees" / run_id

    def clean_checkout(self, run_id: str) -> Path:
        """Not beneath the worktree's folder, since test runners read config from parent folders."""
        return self.root / "trees" / f"{run_id}-verify"

    def lock(self, kind: str, name: str) -> FileLock:
        """Excludes threads and processes alike, and the kernel frees it when its holder dies."""
        return FileLock(self.root / "locks" / f"{kind}-{quote(name, safe='')}")
