"""Merges in a mirror, with the result that the maintainer's own git would get. They need git 2.38."""

import functools
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from dispatcher.domain.changelog import is_changelog
from dispatcher.repository import bulk, changelogs
from dispatcher.repository.bulk import Pair
from dispatcher.repository.file_rules import ATTRIBUTE_FILES, attribute_files, settings_for_rules
from dispatcher.repository.git import WORKER, Git, GitError, config_text, null_terminated
from dispatcher.repository.line_edits import REGULAR_FILES
from dispatcher.repository.mirror import Mirror
from dispatcher.repository.objects import Entry, Objects, commit_text, object_format
from dispatcher.repository.scratch import scratch_folder

BuiltInDriver = Literal["text", "union", "binary"]
_FOR_A_MERGE = "For a merge"
_COMMIT_DATE = re.compile(rb"^committer .*> +(\d+)", re.MULTILINE)
_OPTIONS = "--write-tree", "--name-only", "--no-messages", "--allow-unrelated-histories", "-z"
# In the output of `merge-tree --stdin`: 1 if it is clean, the tree, the paths that conflict, an empty field.
_ONE_OF_MANY = re.compile(r"([01])\0(\w+)\0((?:[^\0]+\0)*)\0")
# Without --name-only and --no-messages: a version of a file that conflicts, and a conflict of another kind.
_STAGE = re.compile(r"(?<=\0)(\d{6}) (\w+) ([123])\t([^\0]+)")
_NOT_OF_CONTENTS = re.compile(r"\0CONFLICT ?\((?!contents?\)|add/add\))")


@dataclass(frozen=True)
class Merge:
    """The result of a merge. `conflicts` holds paths."""

    tree: str
    conflicts: tuple[str, ...]
    is_clean: bool
    joined: tuple[str, ...] = ()  # changelogs in which git alone finds a conflict


@dataclass(frozen=True)
class _Drivers:
    """All that decides how files are merged, apart from the files."""

    config: str = ""
    user_attributes: str = ""
    tree_attributes: tuple[tuple[str, str], ...] = ()


def merge(mirror: Mirror, ours: str, theirs: str) -> Merge:
    """Merge as `git merge` would in a checkout of `ours`, and keep both sides' new entries in a changelog.

    No branch or directory is touched.
    """
    return _merge_with_changelogs(mirror, ours, theirs, _drivers(mirror, ours))


def merge_all(mirror: Mirror, pairs: Collection[Pair]) -> dict[Pair, Merge]:
    """Return what `merge` does for each pair, with one process for all that have the same attributes."""
    merged: dict[Pair, Merge] = {}
    for drivers, commits in _by_drivers(mirror, (ours for ours, _ in pairs)):
        batch = [pair for pair in pairs if pair[0] in commits]
        # Git 2.38 has no --stdin, and a merge driver may read some of the input. What is left is done singly.
        with suppress(GitError), _git_with(mirror.path, drivers) as git:
            output = git("merge-tree", *_OPTIONS, "--stdin", stdin="".join(f"{a} {b}\n" for a, b in batch))
            if len(rows := _ONE_OF_MANY.findall(output)) == len(batch):
                for pair, (status, tree, paths) in zip(batch, rows, strict=True):
                    merged[pair] = Merge(tree, tuple(paths.split("\0")[:-1]), is_clean=status == "1")
        for pair in batch:
            if pair not in merged or any(map(is_changelog, merged[pair].conflicts)):
                merged[pair] = _merge_with_changelogs(mirror, *pair, drivers)
    return merged


def built_in_drivers(
    mirror: Mirror, paths: Mapping[str, Collection[str]]
) -> dict[str, dict[str, BuiltInDriver]]:
    """Given paths by commit, return which of git's own drivers merges each in a checkout of that commit.

    A path is left out if a program of the user's may decide its merge: a driver, or a filter.
    """
    user = mirror.user
    if user.is_on("merge.renormalize"):
        return {}
    defined = {key.removeprefix("merge.").rpartition(".")[0] for key, _ in user.merging}
    by_value: dict[str, BuiltInDriver] = {d: d for d in get_args(BuiltInDriver) if d not in defined}
    default = user.get("merge.default")
    if unspecified := "text" if default is None else by_value.get(default):
        by_value["unspecified"] = unspecified
    by_value |= {"set": "text", "unset": "binary"}

    found: dict[str, dict[str, BuiltInDriver]] = {}
    for drivers, commits in _by_drivers(mirror, paths):
        wanted = {path for commit in commits for path in paths[commit]}
        with _git_with(mirror.path, drivers) as git:
            fields = git("check-attr", "-z", "--stdin", "merge", stdin=null_terminated(wanted)).split("\0")
        values = zip(fields[:-1:3], fields[2::3], strict=True)
        by_path = {path: by_value[value] for path, value in values if value in by_value}
        found |= dict.fromkeys(commits, by_path)
    return found


def rebase_tree(mirror: Mirror, work: str, onto: str, without: Sequence[str]) -> Merge:
    """Apply the changes of `work` to `onto`, leaving out those in the history of `without`."""
    target = _commit_with_parents(mirror.path, onto, (onto, *without))
    return _merge_with_changelogs(mirror, target, work, _drivers(mirror, onto))


def rebase_targets(mirror: Mirror, pairs: Collection[Pair]) -> dict[Pair, str]:
    """For each `onto` and one commit to leave out, return the commit that `rebase_tree` merges work with."""
    return {pair: _commit(mirror.objects, pair[0], pair, _FOR_A_MERGE) for pair in pairs}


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
    return _commit(mirror.objects, tree, (ours, theirs), subject)


@functools.lru_cache(maxsize=1024)
def _commit_with_parents(mirror: Path, files: str, parents: tuple[str, ...]) -> str:
    """Return a commit with the tree of `files` and these parents, which then decide a merge's base."""
    return _commit(Objects(mirror), files, parents, _FOR_A_MERGE)


def _commit(objects: Objects, files: str, parents: Sequence[str], subject: str) -> str:
    """Store a commit with the tree of `files`, and the date of its newest parent."""
    tree = objects.tree(files)
    parents_by_id = dict(map(objects.read, parents))
    dates = map(_COMMIT_DATE.search, parents_by_id.values())
    signature = f"{WORKER} {max((int(date[1]) for date in dates if date), default=1)} +0000"
    text = commit_text(tree, parents_by_id, signature, signature, f"{subject}\n")
    return objects.write("commit", os.fsencode(text), object_format(tree))


def _drivers(mirror: Mirror, ours: str) -> _Drivers:
    user = mirror.user
    attributes = user.home_rules("attributes") + user.clone_rules("attributes")
    return _Drivers(config_text(user.merging), attributes, tuple(attribute_files(mirror.path, ours).items()))


def _by_drivers(mirror: Mirror, commits: Iterable[str]) -> Iterator[tuple[_Drivers, set[str]]]:
    """Group the commits by their attribute files, which are then read once for each group."""
    if not (unique := list(dict.fromkeys(commits))):
        return
    first, *others = unique
    groups = defaultdict[tuple[object, ...], set[str]](set, {(): {first}})
    differences = bulk.changes(mirror.path, [(first, other) for other in others], "--", ATTRIBUTE_FILES)
    for (_, commit), changes in differences.items():
        groups[tuple(changes)].add(commit)
    for group in groups.values():
        yield _drivers(mirror, min(group)), group


def _merge_with_changelogs(mirror: Mirror, ours: str, theirs: str, drivers: _Drivers) -> Merge:
    """A changelog that the user has given a merge driver is left to that."""
    merge = _merge(mirror.path, ours, theirs, drivers)
    if not any(map(is_changelog, merge.conflicts)):
        return merge
    with _git_with(mirror.path, drivers) as git:
        output = git.answer("merge-tree", "--write-tree", "--allow-unrelated-histories", "-z", ours, theirs)[
            1
        ]
    stages = defaultdict[str, dict[str, Entry]](dict)
    for mode, blob, stage, path in _STAGE.findall(output):
        stages[path][stage] = Entry(mode, blob, path)
    files = {path: file for path in stages if (file := _merged_changelog(mirror, path, stages[path]))}
    by_path = built_in_drivers(mirror, {ours: files}).get(ours, {}) if files else {}
    files = {path: file for path, file in files.items() if by_path.get(path) == "text"}
    conflicts = tuple(path for path in merge.conflicts if path not in files)
    is_clean = not (conflicts or _NOT_OF_CONTENTS.search(output))
    return Merge(mirror.objects.with_entries(merge.tree, files), conflicts, is_clean, tuple(files))


def _merged_changelog(mirror: Mirror, path: str, stages: Mapping[str, Entry]) -> Entry | None:
    """Stage 1 is the common version, if there is one, 2 is ours and 3 is theirs."""
    mode, *other_modes = {entry.mode for entry in stages.values()}
    if not (is_changelog(path) and mode in REGULAR_FILES and {"2", "3"} <= stages.keys()) or other_modes:
        return None
    blobs = [stages[stage].oid if stage in stages else "0" for stage in "123"]
    if not changelogs.can_merge(mirror.path, *blobs):
        return None
    return Entry(mode, changelogs.merged_blob(mirror.path, *blobs), path)


@functools.lru_cache(maxsize=1024)
def _merge(mirror: Path, ours: str, theirs: str, drivers: _Drivers) -> Merge:
    with _git_with(mirror, drivers) as git:
        status, output = git.answer("merge-tree", *_OPTIONS, ours, theirs)
    tree, *conflicts = output.split("\0")[:-1]
    return Merge(tree, tuple(conflicts), is_clean=status == 0)


@contextmanager
def _git_with(mirror: Path, drivers: _Drivers) -> Iterator[Git]:
    """Yield git with these drivers. It reads attributes from a working tree, so it gets one of just those."""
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
        yield Git(mirror, folder / "tree", folder / "index", settings)
