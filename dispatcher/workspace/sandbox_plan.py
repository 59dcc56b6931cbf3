"""What a command may reach, as data: the thing that it finds at each path."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

ROOT = Path("/")
_NULL = Path("/dev/null")


@dataclass(frozen=True)
class Mount:
    """`read` and `write` show the `source`, and `link` leads to it.

    `hidden` is an empty folder that cannot be written. `scratch` is one that can, for one command.
    """

    kind: Literal["read", "write", "link", "hidden", "scratch", "devices", "processes"]
    source: Path | None = None


class SandboxPlan(dict[Path, Mount]):
    """A mount applies to everything beneath its path, unless a deeper one does."""

    @classmethod
    def whole_machine(cls) -> Self:
        """Return a plan that shows every file, but no device or process of the machine's."""
        return cls(
            {ROOT: Mount("read", ROOT), ROOT / "dev": Mount("devices"), ROOT / "proc": Mount("processes")}
        )

    def at(self, path: Path) -> Mount:
        return self[self._nearest(path)]

    def shows(self, path: Path) -> bool:
        """Return whether a command finds the machine's own file at this path."""
        return self.at(path).source == self._nearest(path)

    def show(self, kind: Literal["read", "write"], paths: Iterable[Path]) -> None:
        self.update({path: Mount(kind, path) for path in paths})

    def hide(self, paths: Iterable[Path]) -> None:
        self.update({path: Mount("hidden") if path.is_dir() else Mount("read", _NULL) for path in paths})

    def _nearest(self, path: Path) -> Path:
        return next(each for each in (path, *path.parents) if each in self)
