"""The download cache and prepared environments of a project, those of one run, and their removal."""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

from filelock import Timeout
from pydantic import TypeAdapter

from dispatcher.environments.installers.contract import EditableBuild
from dispatcher.environments.template import Template
from dispatcher.repository.objects import Change
from dispatcher.system.disk import remove_tree
from dispatcher.system.state_dir import StateDir
from dispatcher.workspace.workspace import Workspace

# Then a project's store is emptied. Caches only grow, and a dependency that is not pinned moves on.
_LIFETIME_SECONDS = 14 * 24 * 3600
_MOST_ENVIRONMENTS = 3


@dataclass(frozen=True)
class Environment:
    """What the install at the start of `setup` made on one commit."""

    name: str
    key: str  # of its recipe
    commit: str
    made: tuple[str, ...]  # the paths in the tree that it made, changed or removed
    programs: dict[str, list[int] | None]  # the stamps of those that it links to, such as Python
    build: EditableBuild | None = None  # if the project itself is installed
    why_not_reusable: str | None = None  # if set, no files are kept. It saves finding that out again

    def depends_on(self, change: Change) -> bool:
        """Return whether a change makes the environment unfit, though it is to no input."""
        return self.build is not None and self.build.depends_on(change)


class Store:
    """A project's store, or with `run_id` the one in which a run keeps what its own work installs."""

    def __init__(self, state_dir: StateDir, project: str, run_id: str | None = None) -> None:
        self._folder = state_dir.run_environments(run_id) if run_id else state_dir.environments / project
        self.is_lasting = run_id is None
        self._created = self._folder / "created"
        self._lock = state_dir.lock("environments", project)
        self.cache = self.template("cache")

    def template(self, name: str) -> Template:
        return Template(self._folder / name, self._lock)

    @property
    def exists(self) -> bool:
        return self._created.exists()

    def create(self) -> None:
        if not self.exists:
            self._folder.mkdir(parents=True, exist_ok=True)
            self._created.touch()

    def environments(self) -> list[Environment]:
        """Return the prepared environments, newest first."""
        found = []
        for file in sorted(self._folder.glob("*/environment.json"), reverse=True):
            with contextlib.suppress(FileNotFoundError, ValueError):  # it was pruned, or the power was cut
                found.append(TypeAdapter(Environment).validate_json(file.read_bytes()))
        return found

    @staticmethod
    def new_name() -> str:
        return f"{int(time.time())}-{uuid4().hex[:6]}"

    def add(self, environment: Environment) -> None:
        """Record an environment, after saving its template. Remove the oldest, and any half-made one."""
        with self._lock:
            file = self._folder / environment.name / "environment.json"
            file.parent.mkdir(exist_ok=True)
            file.write_bytes(TypeAdapter(Environment).dump_json(environment))
            kept = {environment.name, *(each.name for each in self.environments()[:_MOST_ENVIRONMENTS])}
            for folder in self._folder.glob("*-*"):
                if folder.name not in kept:
                    _discard(folder)

    def empty(self, *, older_than: float) -> None:
        """Remove everything, unless it is being copied. An environment may need what is in the cache."""
        with contextlib.suppress(Timeout), self._lock.acquire(timeout=0):
            if not (self._created.exists() and 0 <= time.time() - self._created.stat().st_mtime < older_than):
                self._created.unlink(missing_ok=True)
                _discard(self._folder)


@contextlib.contextmanager
def run_store(workspace: Workspace) -> Iterator[None]:
    """Let the checkouts of one run share the environments of its work, for as long as the block lasts.

    Nobody has accepted those inputs, so no other run may start from what they install.
    """
    state_dir, mirror = workspace.state_dir, workspace.mirror
    if mirror.project.setup_inputs:
        with contextlib.suppress(OSError):  # then each checkout runs `setup`
            Store(state_dir, mirror.name, workspace.run_id).create()
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            remove_tree(state_dir.run_environments(workspace.run_id))


def empty_stores(state_dir: StateDir, *, expired_only: bool = False) -> None:
    for folder in state_dir.environments.glob("*"):
        Store(state_dir, folder.name).empty(older_than=_LIFETIME_SECONDS if expired_only else 0)


def _discard(folder: Path) -> None:
    """Remove a folder. The listings go first, so that a crash leaves no template that seems whole."""
    for listing in (*folder.glob("listing.json"), *folder.glob("*/listing.json")):
        listing.unlink()
    remove_tree(folder)
