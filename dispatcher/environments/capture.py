"""Running `setup` in a checkout of the base, and keeping what it makes as an environment."""

import os
import posixpath
import stat
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from dispatcher.environments.reads import has_read_through_git, watch_reads
from dispatcher.environments.recipe import Recipe, program_stamp
from dispatcher.environments.store import Environment, Store
from dispatcher.environments.sync import Facts, list_files
from dispatcher.repository.objects import GITLINK, SYMLINK
from dispatcher.system.process import ShouldStop
from dispatcher.workspace.checkout import Checkout
from dispatcher.workspace.commands import ProjectCommands

# Git opens a file here whenever it looks for an object of the checkout's own repository.
_OBJECT_SETTINGS = "../git/objects/info"


def capture(commands: ProjectCommands, commit: str, recipe: Recipe, store: Store, stop: ShouldStop) -> None:
    """Run `setup` in a fresh checkout of `commit`, and add the result to the store. Raises `SetupError`."""
    checkout, mirror = commands.checkout, recipe.workspace.mirror
    folders = list(mirror.objects.folders(commit))
    before = _contents(checkout)
    # Git reads every file that is as new as its index, and a build may ask it for the project's version.
    os.utime(checkout.home / "git" / "index", (time.time() + 2,) * 2)
    trace = checkout.home / "git" / "trace"
    with watch_reads(checkout.root, [_OBJECT_SETTINGS, *(folder.path for folder in folders)]) as reads:
        commands.setup("environment", stop, {"GIT_TRACE2": str(trace)})
    if f"{_OBJECT_SETTINGS}/alternates" in reads.paths and has_read_through_git(trace):
        reads.is_complete = False
    after = _contents(checkout)

    modes = {entry.path: entry.mode for entry in mirror.entries(commit)}
    links = (path for path, mode in modes.items() if mode == SYMLINK)
    reads.paths.update([link for link in links if reads.may_have_followed(checkout.root, link)])
    sources = reads.sources(modes, recipe.is_input)
    submodules = (folder.path for folder in folders if folder.mode == GITLINK)
    roots = _differences(before, after)
    environment = Environment(
        name=store.new_name(),
        key=recipe.key,
        digest=recipe.digest_for(commit),
        commit=commit,
        sources=replace(sources, files=sources.files.union(submodules)),
        made=tuple(root.removeprefix("tree/") for root in roots if root.startswith("tree/")),
        programs={str(path): program_stamp(path) for path in _linked_programs(checkout.home, after)},
    )
    store.template(environment.name).save(checkout, roots, stop, is_cache=False)
    store.add(environment)


def _contents(checkout: Checkout) -> dict[str, Facts]:
    """List all that `setup` can leave for the gate, but for the download cache and the git repository."""
    checkout.own_tmp.mkdir(exist_ok=True)
    scratch = (f"scratch/{path.name}" for path in checkout.scratch.iterdir() if path != checkout.cache)
    return {"scratch": [stat.S_IFDIR], **list_files(checkout.home, ["tree", "tmp", *scratch])}


def _differences(before: Mapping[str, Facts], after: Mapping[str, Facts]) -> list[str]:
    """Return the paths that were made, changed or removed, without those inside another."""

    def differs(path: str) -> bool:
        old, new = before.get(path), after.get(path)
        return old != new and not (old and new and stat.S_ISDIR(old[0]) and stat.S_ISDIR(new[0]))

    differing = set(filter(differs, {*before, *after}))
    return sorted(path for path in differing if posixpath.dirname(path) not in differing)


def _linked_programs(home: Path, files: Mapping[str, Facts]) -> Iterator[Path]:
    """Yield the files outside the checkout that its links lead to."""
    for link in (home / path for path, facts in files.items() if stat.S_ISLNK(facts[0])):
        target = link.readlink()
        if target.is_absolute() and not target.is_relative_to(home) and os.path.isfile(target):  # noqa: PTH113
            yield target
