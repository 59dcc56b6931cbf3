"""The version of the installed git, and whether it is new enough."""

import os
import re
from pathlib import Path

from dispatcher.repository.git import Git, GitError

_MERGING_NEEDS = 2, 38  # for `merge-tree --write-tree`


def checked_git_version() -> str:
    """Return git's version, such as "2.39.5". Raises `GitError` if it is too old to merge."""
    output = Git(Path(os.sep))("--version")
    if not (version := re.search(r"(\d+)\.(\d+)\S*", output)):
        raise GitError(f"`git --version` printed {output!r}, which holds no version. Check the git on PATH")
    if (int(version[1]), int(version[2])) < _MERGING_NEEDS:
        needed = ".".join(map(str, _MERGING_NEEDS))
        raise GitError(
            f"git is version {version[0]}, and merging needs {needed} or later. "
            "Upgrade git, or `accept` and items with several blockers will fail"
        )
    return version[0]
