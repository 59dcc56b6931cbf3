"""What `init` has to know about a package tool."""

import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import ClassVar

from dispatcher.scaffold.project_files import ProjectFiles


class Toolchain(ABC):
    """One tool, as one project uses it. Its commands are candidates, which the trial chooses among."""

    program: ClassVar[str]
    manifests: ClassVar[tuple[str, ...]]  # a folder that has one of these is a project of its own
    suffixes: ClassVar[tuple[str, ...]]  # of its source files. The tool with the most of them is tried first
    # A regular expression for the start of a command in CI that only installs the project's dependencies.
    installs: ClassVar[str]
    # Downloads one small package in an empty folder. No code of the project runs, so the hosts that this
    # reaches for are those of the user's own registry.
    probe: ClassVar[str]
    # Broken code then fails any build, so only an outcome shows that a test has run.
    is_compiled: ClassVar[bool] = False
    locks: ClassVar[tuple[str, ...]] = ()  # files of the project that say where to download from
    settings: ClassVar[tuple[str, ...]] = ()  # files in the home folder that may say so
    variables: ClassVar[tuple[str, ...]] = ()  # and variables
    query: ClassVar[tuple[str, ...]] = ()  # and a command that prints what all its settings say

    def __init__(self, files: ProjectFiles) -> None:
        self.files = files

    @property
    def is_used(self) -> bool:
        return self.files.has(*self.manifests)

    @property
    def is_installed(self) -> bool:
        return shutil.which(self.program) is not None

    @property
    def setup_inputs(self) -> list[str]:
        """The files that decide what is installed, for a tool whose installs can be reused."""
        return []

    @property
    def env(self) -> dict[str, str]:
        """The variables that its commands need."""
        return {}

    def download_texts(self) -> Iterator[str]:
        """Yield what the project has to say about where to download from."""
        return (self.files.text(self.files.nearest(name)) for name in self.locks)

    def env_to_skip(self, tests: Sequence[str]) -> dict[str, str]:
        """Return variables that have the runner leave these tests out, if it has any."""
        return {}

    @abstractmethod
    def setups(self) -> Iterator[str | None]:
        """Yield ways to install what the tests need, the likeliest first. None installs nothing."""

    @abstractmethod
    def tests(self) -> Iterator[str]:
        """Yield ways to run the tests, the likeliest first."""

    def checks(self) -> Iterator[str]:
        """Yield the linters and the like that the project declares to this tool."""
        return iter(())

    def is_started_by(self, commands: str) -> bool:
        return re.search(rf"(?<![\w-]){self.program}[wx]?(?![\w.-])", commands) is not None

    def adapted(self, command: str) -> str:
        """Return a command of CI as it is to be run here, where there is one version of the language."""
        return command

    def setup_from(self, installs: Sequence[str]) -> list[str]:
        """Return commands that do in a checkout what these do on a machine of their own."""
        return list(installs)

    def activation(self, commands: Sequence[str]) -> str | None:
        """Return a command to run first, if these would not find what `setup` has installed."""
        return None
