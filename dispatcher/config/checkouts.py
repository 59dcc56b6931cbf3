"""Finding the git checkout around a folder. It reads git's own files, which is faster than running git."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class CheckoutPaths:
    root: Path  # for a bare repository, the repository itself
    git_dir: Path
    common_dir: Path  # the repository that a linked worktree shares with its main checkout

    @property
    def main_root(self) -> Path | None:
        """The main checkout of a linked worktree. None for any other checkout."""
        if self.git_dir == self.common_dir:
            return None
        return self.common_dir.parent if self.common_dir.name == ".git" else self.common_dir


def folders_upwards(start: Path) -> Iterator[Path]:
    """Yield `start` and its parents, until another file system or one of $GIT_CEILING_DIRECTORIES."""
    entries = os.environ.get("GIT_CEILING_DIRECTORIES", "").split(os.pathsep)
    ceilings = {Path(os.path.realpath(entry)) for entry in entries if entry.startswith("/")}
    crosses_file_systems = os.environ.get("GIT_DISCOVERY_ACROSS_FILESYSTEM", "").lower() in (
        "1",
        "true",
        "yes",
        "on",
    )
    yield start
    for parent in start.parents:
        if parent in ceilings or (not crosses_file_systems and parent.stat().st_dev != start.stat().st_dev):
            return
        yield parent


def checkout_around(folder: Path) -> CheckoutPaths | None:
    """Return the nearest checkout or bare repository that contains `folder`, or None."""
    return next(filter(None, map(checkout_at, folders_upwards(folder.resolve()))), None)


def checkout_at(root: Path) -> CheckoutPaths | None:
    """Return the checkout or bare repository whose top is `root`, or None if there is no readable one."""
    try:
        git_dir = root / ".git"
        if git_dir.is_file():
            git_dir = root / _first_line(git_dir).removeprefix("gitdir: ")
        elif root.name != ".git" and not git_dir.exists() and (root / "objects").is_dir():
            git_dir = root
        if not (git_dir / "HEAD").is_file():
            return None
        pointer = git_dir / "commondir"
        common_dir = git_dir / _first_line(pointer) if pointer.is_file() else git_dir
        return CheckoutPaths(root.resolve(), git_dir.resolve(), common_dir.resolve())
    except (OSError, ValueError):
        return None


def _first_line(file: Path) -> str:
    with file.open("rb") as stream:
        return os.fsdecode(stream.readline(4096).rstrip(b"\r\n"))
