"""Files in ignored paths. No branch gets them, and yet some are an engine's work."""

import contextlib
import fnmatch
import itertools
import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from dispatcher.repository.git import Git

MOST_FILES = 1000
MOST_BYTES = 20_000_000
# What tools leave behind by themselves, beyond the caches that no snapshot takes.
_TOOL_OUTPUT = """.git *.py[co] *.egg-info *.whl *.o *.o.d *.a *.so *.so.[0-9]* *.dylib *.gcda *.gcno *.class
    *.tsbuildinfo *.swp .cache .eslintcache .coverage.* coverage.xml lcov.info htmlcov lcov-report .nyc_output
    CMakeFiles .next .nuxt .svelte-kit .terraform""".split()  # noqa: SIM905
# A folder with one of these files in it is a cache, a build folder or a coverage report.
_FOLDER_MARKERS = {
    *("CACHEDIR.TAG", "pyvenv.cfg"),
    *("CMakeCache.txt", "build.ninja", "config.status"),
    *("lcov.info", "coverage-final.json"),
}
_ELF_HEADER = b"\x7fELF"


def ignored_files(git: Git, caches: Collection[str], known: Collection[str] = ()) -> list[str]:
    """Return the ignored files that are neither caches, build output nor `known`.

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
    return sorted(path for path in set(found) if _start_of(git.work_tree / path) != _ELF_HEADER)


def is_among(path: str, known: Collection[str]) -> bool:
    """Return whether `known` has the path, or a folder around it."""
    folders = itertools.accumulate(f"{name}/" for name in path.split("/")[:-1])
    return path in known or any(folder in known for folder in folders)


def within_size_limits(root: Path, paths: Iterable[str]) -> list[str]:
    """Return as many of the files as fit in the limits, smallest first."""
    sizes = {path: (root / path).lstat().st_size for path in paths if not path.endswith("/")}
    in_order = sorted(sizes, key=sizes.__getitem__)[:MOST_FILES]
    totals = itertools.accumulate(sizes[path] for path in in_order)
    return [path for path, total in zip(in_order, totals, strict=True) if total <= MOST_BYTES]


def _files_in(root: Path, top: str, patterns: Collection[str]) -> Iterator[str]:
    for folder, folders, files in os.walk(root / top):
        if _FOLDER_MARKERS.intersection(files) or _ignores_itself(Path(folder)):
            folders.clear()
            continue
        folders[:] = [name for name in folders if not _matches(name, patterns)]
        for path in (Path(folder, name) for name in (*files, *folders) if not _matches(name, patterns)):
            if os.path.islink(path) or os.path.isfile(path):  # noqa: PTH113, PTH114 - these never raise
                yield str(path.relative_to(root))


def _ignores_itself(folder: Path) -> bool:
    """Return whether the folder has a `.gitignore` of just "*", which is how tools such as uv mark theirs."""
    return _start_of(folder / ".gitignore").strip() == b"*"


def _start_of(path: Path) -> bytes:
    """Return the first four bytes of a regular file, and nothing for anything else."""
    with contextlib.suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(len(_ELF_HEADER))
    return b""


def _matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)
