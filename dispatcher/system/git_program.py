"""Starting git. `repository/git.py` decides with which settings."""

import os
from collections.abc import Mapping, Sequence
from tempfile import TemporaryFile
from typing import Any

from dispatcher.errors import DispatcherError

# Without this, importing GitPython runs `git version`, and ends in a traceback where there is no git.
os.environ.setdefault("GIT_PYTHON_REFRESH", "quiet")
import git

# Started from a hook or an alias, the worker inherits these, and they point git at that repository.
# GitPython can add to the environment of a command, but cannot take anything out of it.
for _name in ("DIR", "WORK_TREE", "INDEX_FILE", "COMMON_DIR", "OBJECT_DIRECTORY", "QUARANTINE_PATH"):
    os.environ.pop(f"GIT_{_name}", None)


class GitError(DispatcherError):
    """A git command failed."""


def run_git(
    argv: Sequence[str], env: Mapping[str, str], stdin: str = "", *, at_terminal: bool = False
) -> tuple[int, str, str]:
    """Return the command's exit code, its output and its errors."""
    with TemporaryFile() as file:  # through a pipe, git would act on half its input if this process died
        file.write(os.fsencode(stdin))
        file.seek(0)
        status, output, errors = execute_git(
            argv,
            env,
            istream=file,
            with_extended_output=True,
            with_exceptions=False,
            stdout_as_string=False,
            start_new_session=not at_terminal,  # Ctrl-C at the terminal must not cut a snapshot short
        )
    return status, os.fsdecode(output), errors


def execute_git(argv: Sequence[str], env: Mapping[str, str], **options: Any) -> Any:
    """Call GitPython's `execute`."""
    try:
        return git.Git(os.sep).execute(argv, env=env, **options)
    except git.GitCommandNotFound:
        raise GitError("git is not on PATH. Install git 2.38 or later") from None
