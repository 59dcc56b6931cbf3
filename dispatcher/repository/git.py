"""The one place that talks to git."""

import os
import re
from collections.abc import Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from subprocess import PIPE
from typing import IO, Protocol

from dispatcher.domain.plan import Person
from dispatcher.domain.text import clip
from dispatcher.system import process
from dispatcher.system.git_program import GitError as GitError
from dispatcher.system.git_program import execute_git, run_git
from dispatcher.system.redact import Redactor

WORKER = Person("dispatcher", "dispatcher@localhost")
IDENTITY = {"user.name": WORKER.name, "user.email": WORKER.email}
NETWORK_SECONDS = 900
_PIECE_BYTES = 65_536
_REJECTION = re.compile(r"^ ! \[(?:remote )?rejected\] +(?:\S+ -> )?\S+ \((.*)\)$", re.MULTILINE)
_NO_HOOKS_OR_GC = {
    "core.hooksPath": os.devnull,
    "core.fsmonitor": "false",
    "gc.auto": "0",  # worktrees borrow the mirror's objects, and gc cannot see what they need
    "maintenance.auto": "false",
}
# By default a power cut can leave an object or a ref as an empty file, which breaks the repository.
DURABLE = {"core.fsync": "loose-object,reference"}
# Git holds a smaller file in memory, several times over, to store, compare or send it. A larger is streamed.
STREAMING = {"core.bigFileThreshold": "32m"}
# With these, a fetch brings what it is asked for and nothing else.
PLAIN_FETCH = "--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules"
# An engine shares the worker's HOME, so local commands read nothing from there.
_NO_USER_FILES = {"core.excludesFile": os.devnull, "core.attributesFile": os.devnull}
# Nor may a repository that an engine has configured fetch a missing object, by a command of its choosing.
_LOCAL = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_NO_LAZY_FETCH": "1"}

# What a filter or a merge driver of the user's must not inherit from the command that starts it.
OWN_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_CONFIG_PARAMETERS", *_LOCAL)


class AccessDenied(GitError):
    """Git could not read a file or a folder of the working tree."""


class Rejected(GitError):
    """The repository was reached, and said no to a push."""

    def __init__(self, message: str, reason: str) -> None:
        super().__init__(message)
        self.reason = reason


class RunningGit(Protocol):
    stdin: IO[bytes]
    stdout: IO[bytes]
    stderr: IO[bytes]

    def poll(self) -> int | None: ...
    def wait(self) -> int: ...


@dataclass(frozen=True)
class Git:
    """Git with every path spelled out, so that it can never search upward and find another repository.

    It keeps no `git.Repo`: those hold processes open and are not safe to share between threads.
    """

    git_dir: Path
    work_tree: Path | None = None
    index: Path | None = None
    settings: Mapping[str, str] = field(default_factory=dict)
    # Git only warns of a folder that it cannot read, and goes on as if nothing in it had changed.
    raises_access_denied: bool = False

    def __call__(self, *arguments: str | Path, stdin: str = "") -> str:
        """Run a local command without the user's settings, and return its output. Raises `GitError`."""
        return self._execute(arguments, stdin, highest_ok_status=0)[1]

    def start(self, *arguments: str) -> RunningGit:
        """Start a local command with a pipe for each stream. It ends when its input does."""
        argv = self._argv({**_NO_USER_FILES, **IDENTITY}, arguments)
        handle = execute_git(
            argv, {**self._paths, **_LOCAL}, istream=PIPE, as_process=True, start_new_session=True
        )
        running: RunningGit = handle.proc
        handle.proc = None  # or GitPython would kill it along with the handle
        return running

    def stream(self, *arguments: str) -> Generator[bytes, None, None]:
        """Run a local command, and yield its output in pieces. Closing the generator ends the command."""
        running = self.start(*arguments)
        try:
            with running.stdin, running.stdout, running.stderr:
                while piece := running.stdout.read(_PIECE_BYTES):
                    yield piece
                errors = os.fsdecode(running.stderr.read())
        finally:
            status = running.wait()
        if status:
            raise GitError(f"git {arguments[0]} failed: {clip(errors.strip(), 1000)}")

    def answer(self, *arguments: str | Path) -> tuple[int, str]:
        """Run a command whose exit code 1 is an answer and no failure. Return the code and the output."""
        return self._execute(arguments, "", highest_ok_status=1)

    def _execute(
        self, arguments: Sequence[str | Path], stdin: str, highest_ok_status: int
    ) -> tuple[int, str]:
        argv = self._argv({**_NO_USER_FILES, **IDENTITY}, arguments)
        status, output, errors = run_git(argv, {**self._paths, **_LOCAL}, stdin)
        if self.raises_access_denied and "Permission denied" in errors:
            raise AccessDenied(f"git {arguments[0]} failed: {clip(errors.strip(), 1000)}")
        # update-index passes over a name that git forbids, such as .GIT, and still exits 0.
        is_failure = not 0 <= status <= highest_ok_status or (status and errors and not output)
        if is_failure or "Ignoring path" in errors:
            raise GitError(f"git {arguments[0]} failed: {clip(errors.strip(), 1000)}")
        return status, output

    def as_user(
        self,
        *arguments: str | Path,
        stdin: str = "",
        env: Mapping[str, str] | None = None,
        at_terminal: bool = False,
    ) -> str:
        """Run a local command with the user's own settings and identity, but none of their hooks.

        It runs to its end even if this process is killed. With `at_terminal` it can ask for a passphrase.
        """
        environment = {**self._paths, "GIT_TERMINAL_PROMPT": "0", **(env or {})}
        status, output, errors = run_git(
            self._argv({}, arguments), environment, stdin, at_terminal=at_terminal
        )
        if status:
            raise GitError(f"git {arguments[0]} failed: {clip(errors.strip(), 1000)}")
        return output

    def fields(self, *arguments: str | Path) -> list[str]:
        """Run a command that is given `-z`, and return the fields of its output."""
        return self(*arguments).split("\0")[:-1]

    def succeeds(self, *arguments: str | Path) -> bool:
        try:
            self(*arguments)
        except GitError:
            return False
        return True

    def remote(
        self,
        *arguments: str | Path,
        redact: Redactor,
        stop: process.ShouldStop = lambda: False,
        timeout: float = NETWORK_SECONDS,
    ) -> str:
        """Run a command that may use the network, with the user's credentials, a deadline and no prompt."""
        printed: list[str] = []
        result = process.run(
            self._argv({}, arguments),
            cwd=Path(os.sep),
            env={**os.environ, **self._paths, "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"},
            redact=redact,
            timeout=timeout,
            stop=stop,
            stdout=printed,
        )
        if result.code is None:
            raise GitError(f"git {arguments[0]} had no answer in {timeout:g} s")
        if result.code:
            message = f"git {arguments[0]} failed: {clip(result.output.strip(), 1000)}"
            rejection = _REJECTION.search(result.output)
            raise Rejected(message, rejection[1]) if rejection else GitError(message)
        return "".join(printed)

    def _argv(self, settings: Mapping[str, str], arguments: Iterable[str | Path]) -> list[str]:
        argv = ["git", "-C", str(self.work_tree or self.git_dir)]
        for key, value in {**_NO_HOOKS_OR_GC, **DURABLE, **STREAMING, **settings, **self.settings}.items():
            argv += ["-c", f"{key}={value}"]
        return [*argv, *map(str, arguments)]

    @property
    def _paths(self) -> dict[str, str]:
        paths = {"GIT_DIR": self.git_dir, "GIT_WORK_TREE": self.work_tree, "GIT_INDEX_FILE": self.index}
        return {name: str(path) for name, path in paths.items() if path}


def config_text(settings: Iterable[tuple[str, object]]) -> str:
    """Return the settings in the format of a git config file."""
    entries = []
    for name, value in settings:
        section, _, key = name.rpartition(".")
        section, dot, subsection = section.partition(".")
        header = f"{section} {_quoted(subsection)}" if dot else section
        entries.append(f"[{header}]\n\t{key} = {_quoted(str(value))}\n")
    return "".join(entries)


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


def null_terminated(words: Iterable[str]) -> str:
    """Return the input for a command that is given `-z --stdin`."""
    return "".join(f"{word}\0" for word in words)
