"""A job of CI, whatever runs it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Script:
    """One step of a job."""

    text: str
    name: str = ""
    folder: str = ""  # from the repository's top
    env: tuple[tuple[str, str], ...] = ()
    why_left_out: str | None = None  # if it cannot run outside CI. `text` then only names it


@dataclass(frozen=True)
class Job:
    """One job on Linux. A job with a matrix gives one of these for each cell."""

    file: str
    name: str
    scripts: tuple[Script, ...] = ()
    why_left_out: str | None = None

    def __str__(self) -> str:
        return f"{self.file.rpartition('/')[2]}, job {self.name}"
