"""Merges in a mirror, with the result that the maintainer's own git would get. They need git 2.38."""

import functools
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from dispatcher.repository.file_rules import attribute_files, settings_for_rules
from dispatcher.repository.git import IDENTITY, Git, config_text
from dispatcher.repository.mirror import Mirror
from dispatcher.repository.scratch import scratch_folder


@dataclass(frozen=True)
class Merge:
    """The result of a merge. `conflicts` holds paths."""

    tree: str
    conflicts: tuple[str, ...]
    is_clean: bool


@dataclass(frozen=True)
class _Drivers:
    """All that decides how files are merged, apart from the files."""

    config: str = ""
    user_attributes: str = ""
    tree_attributes: tuple[tuple[str, str], ...] = ()


def merge(mirror: Mirror, ours: str, theirs: str) -> Merge:
    """Merge as `git merge` would in a checkout of `ours`. No branch or directory is touched."""
    return _merge(mirror.path, ours, theirs, _drivers(mirror, ours))


def rebase_tree(mirror: Mirror, work: str, onto: str, without: Sequence[str]) -> Merge:
    """Apply the changes of `work` to `onto`, leaving out those in the history of `without`."""
    target = _commit_with_parents(mirror.path, onto, (onto, *without))
    return _merge(mirror.path, target, work, _drivers(mirror, onto))


def apply_change(mirror: Mirror, old: str, new: str, onto: str) -> Merge:
    """Make the change from the tree of `old` to that of `new` on `onto`, whatever their histories are.

    No merge driver is used, since one such as `union` would add lines again that are there already.
    """
    root = _commit_with_parents(mirror.path, old, ())
    return _merge(
        mirror.path,
        _commit_with_parents(mirror.path, onto, (root,)),
        _commit_with_parents(mirror.path, new, (root,)),
        _Drivers(),
    )


def merge_commit(mirror: Mirror, tree: str, ours: str, theirs: str, subject: str) -> str:
    """Make a merge commit that is dated by its parents, so that making it again gives the same one."""
    moment = max(map(int, mirror.git("log", "--no-walk", "--format=%ct", ours, theirs).split()))
    return _commit(mirror.path, tree, (ours, theirs), subject, moment)


@functools.lru_cache(maxsize=1024)
def _commit_with_parents(mirror: Path, files: str, parents: tuple[str, ...]) -> str:
    """Return a commit with the tree of `files` and these parents, which then decide a merge's base."""
    tree = Git(mirror)("rev-parse", "--verify", f"{files}^{{tree}}")
    dates = Git(mirror)("log", "--no-walk", "--format=%ct", *parents).split() if parents else ["1"]
    return _commit(mirror, tree, tuple(dict.fromkeys(parents)), "For a merge", max(map(int, dates)))


def _commit(mirror: Path, tree: str, parents: Sequence[str], subject: str, moment: int) -> str:
    who = f"{IDENTITY['user.name']} <{IDENTITY['user.email']}> {moment} +0000"
    lines = [f"tree {tree}", *(f"parent {parent}" for parent in parents), f"author {who}", f"committer {who}"]
    text = "\n".join([*lines, "", subject, ""])
    return Git(mirror)("hash-object", "-t", "commit", "-w", "--stdin", stdin=text)


def _drivers(mirror: Mirror, ours: str) -> _Drivers:
    user = mirror.user
    attributes = user.home_rules("attributes") + user.clone_rules("attributes")
    return _Drivers(config_text(user.merging), attributes, tuple(attribute_files(mirror.path, ours).items()))


@functools.lru_cache(maxsize=1024)
def _merge(mirror: Path, ours: str, theirs: str, drivers: _Drivers) -> Merge:
    """Merge with `merge-tree`. Git reads attributes from a working tree, so it gets one with only those."""
    with scratch_folder(mirror) as name:
        folder = Path(name)
        filters = config_text([("include.path", settings_for_rules(mirror)["include.path"])])
        files = {"config": filters + drivers.config, "attributes": drivers.user_attributes}
        files |= {
            f"tree/{path}": text for path, text in drivers.tree_attributes if ".." not in Path(path).parts
        }
        (folder / "tree").mkdir()
        for path, text in files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(os.fsencode(text))
        settings = {"include.path": str(folder / "config"), "core.attributesFile": str(folder / "attributes")}
        git = Git(mirror, folder / "tree", folder / "index", settings)
        options = "--write-tree", "--name-only", "--no-messages", "--allow-unrelated-histories", "-z"
        status, output = git.answer("merge-tree", *options, ours, theirs)
    tree, *conflicts = output.split("\0")[:-1]
    return Merge(tree, tuple(conflicts), is_clean=status == 0)
