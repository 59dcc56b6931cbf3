"""Running the install in a checkout of its own, and keeping what it makes as an environment."""

import os
import posixpath
import stat
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from dispatcher.domain.patterns import matcher
from dispatcher.domain.workdir import is_in, pattern_in, without_folder
from dispatcher.environments.installers import Install
from dispatcher.environments.installers.contract import EditableBuild, NotReusable
from dispatcher.environments.recipe import Recipe, file_stamp
from dispatcher.environments.store import Environment, Store
from dispatcher.environments.sync import Facts, list_files
from dispatcher.repository.objects import SYMLINK
from dispatcher.system.process import ShouldStop
from dispatcher.workspace.checkout import Checkout
from dispatcher.workspace.commands import ProjectCommands


def capture(
    commands: ProjectCommands, commit: str, install: Install, recipe: Recipe, store: Store, stop: ShouldStop
) -> None:
    """Install in a fresh checkout of `commit`. Store the result, or why it cannot be reused.

    Raises `SetupError`.
    """
    checkout = commands.checkout
    before = _contents(checkout)
    commands.setup("environment", install.command, stop)
    if install.installer.precompile and store.is_lasting:  # it pays only over many checkouts
        commands.setup("precompile", install.installer.precompile, stop)
    after = _contents(checkout)
    roots = _differences(before, after)
    made = tuple(root.removeprefix("tree/") for root in roots if root.startswith("tree/"))
    programs = {str(path): file_stamp(path) for path in _linked_programs(checkout.home, after)}
    environment = Environment(store.new_name(), recipe.key, commit, made, programs)
    try:
        environment = replace(environment, build=_inspect(checkout.root, commit, install, recipe, made))
    except NotReusable as error:
        environment = replace(environment, why_not_reusable=recipe.workspace.redact(str(error)))
    else:
        store.template(environment.name).save(checkout, roots, stop, is_cache=False)
    store.add(environment)


def _inspect(
    root: Path, commit: str, install: Install, recipe: Recipe, made: Sequence[str]
) -> EditableBuild | None:
    """Return what the install depends on beyond the recipe's inputs. Raises `NotReusable` if in doubt."""
    modes = {entry.path: entry.mode for entry in recipe.workspace.mirror.entries(commit)}
    workdir = recipe.workdir
    tracked = [without_folder(workdir, path) for path in modes if is_in(workdir, path)]
    try:
        build = install.installer.inspect(root / workdir, install.command.split(), tracked)
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise NotReusable(f"a manifest or lock file could not be read: {error}") from None
    for path, mode in modes.items():
        if mode == SYMLINK and recipe.is_input(path):
            raise NotReusable(f"{path} is a link, so its content can change while it does not")
    is_expected = matcher([pattern_in(workdir, each) for each in install.installer.makes], "setup")
    for path in made:
        if not is_expected(path):
            raise NotReusable(f"the install also wrote {path}")
    return build and build.moved_to(workdir)


def _contents(checkout: Checkout) -> dict[str, Facts]:
    """List all that the install can leave for the gate, but for the download cache and the git repository."""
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
