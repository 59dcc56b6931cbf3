"""The one place that talks to git."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import git

from dispatcher.domain.text import clip
from dispatcher.errors import DispatcherError
from dispatcher.workspace import process
from dispatcher.workspace.redact import Redactor

IDENTITY = {"user.name": "dispatcher", "user.email": "dispatcher@localhost"}
_NETWORK_SECONDS = 900
_NOTHING_RUNS = {
    "core.hooksPath": os.devnull,
    "core.fsmonitor": "false",
    "gc.auto": "0",  # worktrees borrow the mirror's objects, and gc cannot see what they need
    "maintenance.auto": "false",
}
# By default a power cut can leave an object or a ref as an empty file, which breaks the repository.
DURABLE = {"core.fsync": "loose-object,reference"}
# An engine shares the worker's HOME, so local commands read nothing from there.
_NO_USER_FILES = {"core.excludesFile": os.devnull, "core.attributesFile": os.devnull}
# Nor may a repository that an engine has configured fetch a missing object, by a command of its choosing.
_LOCAL = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_NO_LAZY_FETCH": "1"}

# Started from a hook or an alias, the worker inherits these, and they point git at that repository.
# GitPython can add to the environment of a command, but cannot take anything out of it.
for _name in ("DIR", "WORK_TREE", "INDEX_FILE", "COMMON_DIR", "OBJECT_DIRECTORY", "QUARANTINE_PATH"):
    os.environ.pop(f"GIT_{_name}", None)


class GitError(DispatcherError):
    pass


class Rejected(GitError):
    """The repository was reached, and said no to a push."""

    def __init__(self, message: str, reason: str) -> None:
        super().__init__(message)
        self.reason = reason


@dataclass(frozen=True)
class Git:
    """Git with every path spelled out, so that it can never search upward and find another repository.

    It keeps no `git.Repo`: those hold processes open and are not safe to share between threads.
    """

    git_dir: Path
    work_tree: Path | None = None
    index: Path | None = None
    settings: Mapping[str, str] = field(default_factory=dict)

    def __call__(self, *arguments: str | Path, stdin: str = "") -> str:
        return self._execute(arguments, stdin, worst=0)[1]

    def blob(self, name: str) -> bytes:
        """To the byte. Other output loses its last newline."""
        return os.fsencode(self("cat-file", "--batch", stdin=f"{name}\n").partition("\n")[2])

    def answer(self, *arguments: str | Path) -> tuple[int, str]:
        """For a command whose exit code 1 is an answer, and no failure."""
        return self._execute(arguments, "", worst=1)

    def _execute(self, arguments: Sequence[str | Path], stdin: str, worst: int) -> tuple[int, str]:
        argv = self._argv({**_NO_USER_FILES, **IDENTITY}, arguments)
        with os.fdopen(os.memfd_create("stdin"), "w+b") as file:
            file.write(os.fsencode(stdin))
            file.seek(0)
            status, output, errors = git.Git(os.sep).execute(
                argv,
                istream=file,
                env={**self._paths, **_LOCAL},
                with_extended_output=True,
                with_exceptions=False,
                stdout_as_string=False,
                start_new_session=True,  # Ctrl-C at the terminal must not cut a snapshot short
            )
        # update-index passes over a name that git forbids, such as .GIT, and still exits 0.
        if not 0 <= status <= worst or (status and errors) or "Ignoring path" in errors:
            raise GitError(f"git {arguments[0]} failed: {clip(errors.strip(), 1000)}")
        return status, os.fsdecode(output)

    def fields(self, *arguments: str | Path) -> list[str]:
        """The output of a command that was given `-z`."""
        return self(*arguments).split("\0")[:-1]

    def succeeds(self, *arguments: str | Path) -> bool:
        try:
            self(*arguments)
        except GitError:
            return False
        return True

    def remote(self, *arguments: str | Path, redact: Redactor, stop: process.Stop = lambda: False) -> str:
        """A command that may use the network. It gets the user's credentials, a deadline and no prompt."""
        printed: list[str] = []
        result = process.run(
            self._argv({}, arguments),
            cwd=Path(os.sep),
            env={**os.environ, **self._paths, "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"},
            redact=redact,
            timeout=_NETWORK_SECONDS,
            stop=stop,
            stdout=printed,
        )
        if result.code is None:
            raise GitError(f"git {arguments[0]} had no answer in {_NETWORK_SECONDS} s")
        if result.code:
            message = f"git {arguments[0]} failed: {clip(result.output.strip(), 1000)}"
            rejection = re.search(r"^ ! \[(?:remote )?rejected\].*?\((.*)\)$", result.output, re.M)
            raise Rejected(message, rejection[1]) if rejection else GitError(message)
        return "".join(printed)

    def _argv(self, settings: Mapping[str, str], arguments: Iterable[str | Path]) -> list[str]:
        argv = ["git", "-C", str(self.work_tree or self.git_dir)]
        for key, value in {**_NOTHING_RUNS, **DURABLE, **settings, **self.settings}.items():
            argv += ["-c", f"{key}={value}"]
        return [*argv, *map(str, arguments)]

    @property
    def _paths(self) -> dict[str, str]:
        paths = {"GIT_DIR": self.git_dir, "GIT_WORK_TREE": self.work_tree, "GIT_INDEX_FILE": self.index}
        return {name: str(path) for name, path in paths.items() if path}
