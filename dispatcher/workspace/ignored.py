"""Files in ignored paths. No branch gets them, and yet some are an engine's work."""

import fnmatch
import itertools
import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from dispatcher.workspace.git import Git

MOST_FILES = 1000
MOST_BYTES = 20_000_000
# What tools leave behind by themselves, beyond the caches that no snapshot takes.
_TOOL_OUTPUT = """.git *.py[co] *.egg-info *.o *.class *.tsbuildinfo *.swp .cache .eslintcache .coverage.*
    htmlcov .nyc_output .next .nuxt .svelte-kit .terraform""".split()  # noqa: SIM905
_CACHE_MARKERS = {"CACHEDIR.TAG", "pyvenv.cfg"}


def ignored_files(git: Git, caches: Collection[str], known: Collection[str] = ()) -> list[str]:
    """Return the ignored files that are neither caches nor `known`.

    A folder with over `MOST_FILES` of them is given by its own name, with a slash at the end.
    """
    assert git.work_tree
    patterns = [*caches, *_TOOL_OUTPUT]
    options = "-z", "--others", "--ignored", "--exclude-standard", "--directory"
    found: list[str] = []
    for entry in git.fields("ls-files", *options, *(f"--exclude={name}" for name in caches)):
        if is_among(entry, known) or any(_matches(name, patterns) for name in entry.split("/")):
            continue
        files = _files_in(git.work_tree, entry, patterns) if entry.endswith("/") else [entry]
        some = list(itertools.islice(files, MOST_FILES + 1))
        found += [entry] if len(some) > MOST_FILES else [path for path in some if path not in known]
    return sorted(set(found))


def is_among(path: str, known: Collection[str]) -> bool:
    """Return whether `known` has the path, or a folder around it."""
    folders = itertools.accumulate(f"{name}/" for name in path.split("/")[:-1])
    return path in known or any(folder in known for folder in folders)


def small_enough(root: Path, paths: Iterable[str]) -> list[str]:
    """Return as many of the files as fit in the limits, smallest first."""
    sizes = {path: (root / path).lstat().st_size for path in paths if not path.endswith("/")}
    in_order = sorted(sizes, key=sizes.__getitem__)[:MOST_FILES]
    totals = itertools.accumulate(sizes[path] for path in in_order)
    return [path for path, total in zip(in_order, totals, strict=True) if total <= MOST_BYTES]


def _files_in(root: Path, top: str, patterns: Collection[str]) -> Iterator[str]:
    for folder, folders, files in os.walk(root / top):
        if _CACHE_MARKERS.intersection(files):
            folders.clear()
            continue
        folders[:] = [name for name in folders if not _matches(name, patterns)]
        for path in (Path(folder, name) for name in (*files, *folders) if not _matches(name, patterns)):
            if os.path.islink(path) or os.path.isfile(path):  # noqa: PTH113, PTH114 - these never raise
                yield str(path.relative_to(root))


def _matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)
