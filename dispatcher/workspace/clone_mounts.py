"""Showing a checkout's files in place of the maintainer's clone, so that what leads there finds the work."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

from dispatcher.workspace.clones import virtual_environment_around

Mounts = Mapping[Path, Sequence[str]]


def with_clone_replaced(
    mounts: Mounts,
    clone: Path,
    tree: Path,
    *,
    listed: Collection[Path],
    used: Collection[Path],
    is_engine: bool,
) -> dict[Path, Sequence[str]]:
    """Return the mounts with the clone emptied, and then filled with links into `tree`.

    Mounts at or beneath a `listed` path in it stay. So does a virtual environment among the installations
    that are `used`. An engine keeps all of those, since its own program may be among them.
    """
    inside = [path for path in used if clone in path.parents]
    shown = {virtual_environment_around(path) or (path if is_engine else None) for path in inside}
    kept = [path for path in listed if clone in path.parents]
    replaced: dict[Path, Sequence[str]] = {path: ["--ro-bind", str(path)] for path in shown if path}
    for path, mount in mounts.items():
        if clone not in path.parents or any(map(path.is_relative_to, kept)):
            replaced[path] = mount
    replaced[clone] = ["--tmpfs"]
    return replaced | {link: ["--symlink", str(target)] for link, target in _links(clone, tree, replaced)}


def _links(folder: Path, source: Path, mounts: Mounts) -> Iterator[tuple[Path, Path]]:
    """Yield a link for each file and folder of `source`. A folder with a mount in it is filled in turn."""
    if source.is_symlink() or not (source.is_dir() and os.access(source, os.R_OK | os.X_OK)):
        return
    for target in source.iterdir():
        link = folder / target.name
        if link in mounts:
            continue
        if any(link in path.parents for path in mounts):
            yield from _links(link, target, mounts)
        else:
            yield link, target
