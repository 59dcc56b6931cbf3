"""A fixture is a folder: task.toml, repo/, holdout/, and perhaps solutions/."""

import os
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from pydantic import StringConstraints

from dispatcher.config.file import reading_toml
from dispatcher.config.settings import FrozenModel
from dispatcher.config.validation import validated
from dispatcher.config.values import Command, NetworkEntry, Seconds, Workdir
from dispatcher.domain.evidence import digest
from dispatcher.domain.item import Task
from dispatcher.domain.patterns import matcher
from dispatcher.errors import UsageError
from dispatcher.system.disk import file_digest

TASK_FILE = "task.toml"
LEFTOVERS = ".git", "__pycache__", ".pytest_cache"  # left by someone who tried the fixture by hand


class TaskFile(FrozenModel):
    title: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
    gate: Command
    grade: Command
    description: str = ""
    criteria: tuple[str, ...] = ()
    pins: tuple[str, ...] = ()
    setup: str | None = None
    network: tuple[NetworkEntry, ...] = ()
    source: str | None = None  # the repository that it was taken from, which has its answer
    timeout_seconds: Seconds = 900
    workdir: Workdir = ""


@dataclass(frozen=True)
class Fixture:
    folder: Path
    settings: TaskFile

    @classmethod
    def load(cls, folder: Path) -> "Fixture":
        """Read and check a fixture's folder. Raises `UsageError` if it is malformed."""
        with reading_toml(folder / TASK_FILE) as table:
            fixture = cls(folder, validated(TaskFile, table, ""))
            matcher(fixture.settings.pins, "pins")
        for part in (fixture.repo, fixture.holdout):
            if not part.is_dir():
                raise UsageError(f"{folder} has no {part.name}/ folder. A fixture needs repo/ and holdout/")
            for path in part.rglob("*"):
                if path.name == ".git" and path.parent != part:
                    raise UsageError(
                        f"{path} is a repository within the fixture. Remove it, and keep its files"
                    )
                if (
                    part == fixture.holdout
                    and path.is_symlink()
                    and not path.resolve().is_relative_to(part.resolve())
                ):
                    raise UsageError(
                        f"{path} is a link out of holdout/, and would lead nowhere. Copy the file"
                    )
        return fixture

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def repo(self) -> Path:
        return self.folder / "repo"

    @property
    def holdout(self) -> Path:
        return self.folder / "holdout"

    @property
    def solutions(self) -> Path:
        return self.folder / "solutions"

    @property
    def patches(self) -> list[Path]:
        """The sample solutions, right and wrong."""
        return sorted(
            path for path in self.solutions.rglob("*") if path.suffix.lower() in (".patch", ".diff")
        )

    @property
    def source(self) -> Path | None:
        if not self.settings.source:
            return None
        return (self.folder / Path(self.settings.source).expanduser()).resolve()

    @property
    def task(self) -> Task:
        settings = self.settings
        return Task(title=settings.title, description=settings.description, criteria=settings.criteria)

    @cached_property
    def digest(self) -> str:
        """A hash of everything in the fixture that can change a trial's result."""
        paths = {
            path.relative_to(self.folder) for top in (self.repo, self.holdout) for path in top.rglob("*")
        }
        files = {
            str(path): (file_digest(self.folder / path), os.access(self.folder / path, os.X_OK))
            for path in paths
            if (self.folder / path).is_file() and set(path.parts).isdisjoint(LEFTOVERS)
        }
        unused = {key for key in ("network", "workdir") if not getattr(self.settings, key)}  # both are newer
        return digest([self.settings.model_dump(exclude=unused), files])


def is_right(patch: Path) -> bool:
    return patch.name.lower().startswith("right")


def load_suite(suite: Path | None) -> list[Fixture]:
    """Load one fixture, or a folder of them. By default, load those that come with the dispatcher."""
    folder = suite.resolve() if suite else shipped_fixtures()
    if not folder.is_dir():
        raise UsageError(f"{suite} is not a folder. Name a fixture, or a folder of fixtures")
    if (folder / TASK_FILE).exists():
        return [Fixture.load(folder)]
    found = [
        inner
        for inner in sorted(folder.iterdir())
        if (inner / TASK_FILE).exists() or (inner / "holdout").exists()  # or its task file is missing
    ]
    if not found:
        raise UsageError(f"{folder} holds no fixture. Each is a folder with {TASK_FILE}, repo/ and holdout/")
    return [Fixture.load(inner) for inner in found]


def shipped_fixtures() -> Path:
    spec = find_spec("dispatcher_fixtures")
    assert spec and spec.submodule_search_locations
    return Path(next(iter(spec.submodule_search_locations)))
