"""Reading a directory into the mirror as a git tree.

It goes through the worker's own index and the mirror's config. So it makes no difference what the
engine did to HEAD, to its index or to its git settings: committed, staged, unstaged and untracked
content all count the same.
"""

import contextlib
import hashlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from dispatcher.domain.proposal import PROPOSAL_FILE
from dispatcher.repository.git import Git, GitError
from dispatcher.repository.objects import GITLINK
from dispatcher.system.disk import file_digest
from dispatcher.workspace.conversions import Conversions, attribute_of
from dispatcher.workspace.ignored import ignored_files
from dispatcher.workspace.index import Index

CACHES = frozenset(
    """__pycache__ .pytest_cache .mypy_cache .ruff_cache .hypothesis .tox .nox .venv .coverage .eggs
    node_modules .turbo .parcel-cache .gradle .DS_Store""".split()  # noqa: SIM905
)


@dataclass
class Submodule:
    pinned: str  # the commit that the superproject names
    untouched: str  # the tree of its files when it was checked out
    state: "SnapshotState"


@dataclass
class SnapshotState:
    """All that another process needs, beside the index, to take the next snapshot."""

    caches: list[str]
    never: set[str] = field(default_factory=set)  # `copy` files, which hold secrets
    by_products: dict[str, int] = field(default_factory=dict)  # made by setup or the gate, with mtimes
    rewritten: set[str] = field(default_factory=set)  # by-products that something else has written since
    adjusted: dict[str, str] = field(default_factory=dict)  # tracked files as setup left them
    added: set[str] = field(default_factory=set)  # files that the checkout did not start with
    masked: set[str] = field(default_factory=set)  # files into which a secret was written
    skipped: list[str] = field(default_factory=list)  # files that the last snapshot could not take
    submodules: dict[str, Submodule] = field(default_factory=dict)
    originals: list[str] = field(default_factory=list)  # the tree that was checked out, and then the base's
    ignored: set[str] = field(default_factory=set)  # ignored files that setup or the gate made
    setup_stamps: dict[str, int] = field(default_factory=dict)  # the mtimes of those that setup made
    # A submodule's filters are not at hand, and without one a secret would be stored in the clear.
    withholds_filtered: bool = False
    has_proposal: bool = False  # see `Checkout.open_proposal`
    proposal_file: str = PROPOSAL_FILE


class Snapshots:
    """Takes snapshots of one directory: a checkout, or a submodule in it."""

    def __init__(
        self,
        index: Index,
        state: SnapshotState,
        tree: str | None = None,
        conversions: Conversions | None = None,
    ) -> None:
        self._index = index
        self._conversions = conversions
        self._git, self._root = index.git, index.root
        self.state = state
        self.indexed_tree = tree  # what the index holds, while that is known

    def is_untouched(self) -> bool:
        """Return whether the directory has the files that were checked out, and no others but caches."""
        state = self.state
        is_as_checked_out = self.indexed_tree == state.originals[0] and not state.submodules
        return is_as_checked_out and not self._index.differs(state.caches)

    def take(
        self, wanted: Collection[str] = (), *, after_gate: bool = False, distrust_empty: bool = False
    ) -> str:
        """Return a git tree of the present files. `wanted` ones are taken even if ignored or set aside.

        A write that a crash cut short leaves an empty file. With `distrust_empty`, it keeps its last content.
        """
        index, state = self._index, self.state
        changed, untracked = index.scan(state.caches)
        if after_gate:
            self._set_aside(untracked)
        changed = {path for path in changed if not self._is_as_setup_left_it(path)}
        if distrust_empty:
            changed = {path for path in changed if not index.is_empty(path)}
        paths = set(filter(self._belongs_here, {*changed, *wanted}))
        gone = {path for path in paths if not index.is_file(path)}
        if gone:
            self.indexed_tree = None
            index.remove(gone)
            untracked = set(index.untracked(state.caches))  # a file that became a folder hid what is in it
        untracked = set(filter(self._belongs_here, untracked))
        aside = untracked & state.by_products.keys()
        state.rewritten |= {path for path in aside if index.stamp(path) != state.by_products[path]}
        state.added |= untracked - aside

        present = sorted(paths - gone | untracked - aside)
        if present:
            self.indexed_tree = None
        state.skipped = self._add(index, present)
        if any(path.endswith(".gitignore") for path in present):  # build output, ignored an iteration late
            index.remove(state.added.intersection(index.ignored()).difference(wanted))
        self.indexed_tree = self.indexed_tree or self._git("write-tree")
        return self._with_submodules(self.indexed_tree)

    def with_files(self, paths: Sequence[str]) -> str:
        """Return the last snapshot with these files added. No later snapshot gets them."""
        index = self._index.copy("index-extra")
        self.state.skipped += self._add(index, [path for path in paths if self._belongs_here(path)])
        return self._with_submodules(index.git("write-tree"), paths)

    def ignored_files(self, known: Collection[str] = ()) -> Iterator[str]:
        """Yield the ignored files other than caches, here and in submodules. `known` ones are skipped."""
        yield from ignored_files(self._git, self.state.caches, known)
        for folder, submodule in self._checked_out_submodules().items():
            yield from (f"{folder}/{path}" for path in submodule.ignored_files())

    def _add(self, index: Index, paths: Sequence[str]) -> list[str]:
        """Add the files to the index, and return those that could not be added."""
        if self.state.withholds_filtered and (withheld := _filtered(index, paths)):
            return [*withheld, *self._add(index, [path for path in paths if path not in withheld])]
        blobs = self._conversions.blobs_for(paths) if self._conversions else {}
        if blobs:
            index.set_blobs(blobs)
        masked = {path for path in paths if path not in blobs and index.add_masked(path)}
        self.state.masked |= masked
        return index.add([path for path in paths if path not in masked and path not in blobs])

    def set_aside_untracked(self) -> None:
        """Keep what setup or the gate has just made out of all snapshots."""
        self._set_aside(self._index.untracked(self.state.caches))

    def _set_aside(self, untracked: Iterable[str]) -> None:
        state = self.state
        state.by_products |= {
            path: self._index.stamp(path) for path in untracked if path not in state.skipped
        }
        for submodule in self._checked_out_submodules().values():
            submodule.set_aside_untracked()

    def set_aside_adjustments(self) -> None:
        """Keep setup's changes to tracked files, such as a lock file, out until the engine edits them."""
        self._index.refresh()
        self.state.adjusted = {path: self._content(path) for path in self._index.changed()}
        for submodule in self._checked_out_submodules().values():
            submodule.set_aside_adjustments()

    def adopt_submodules(self, listing: Git) -> None:
        """Start to follow the submodules of a fresh checkout, whose own repository is `listing`."""
        for line in listing.fields("ls-files", "-z", "--stage"):
            facts, path = line.split("\t", 1)
            mode, commit, _ = facts.split()
            if mode == GITLINK:
                self._git("update-index", "--add", "--cacheinfo", f"{GITLINK},{commit},{path}")
                inside = (name for name in self.state.never if name.startswith(f"{path}/"))
                never = {name.removeprefix(f"{path}/") for name in inside}
                submodule = Submodule(commit, "", SnapshotState(self.state.caches, never))
                self.state.submodules[path] = submodule
                inner = self._submodule(path)
                tracked: list[str] = []
                own = self._own_repository(path)
                if own.git_dir.exists():
                    inner.adopt_submodules(own)
                    tracked = own.fields("ls-files", "-z")
                submodule.untouched = inner.take(wanted=tracked)
                submodule.state.withholds_filtered = True

    def _belongs_here(self, path: str) -> bool:
        elsewhere = (*self.state.never, *self.state.submodules)
        return not any(f"{path}/".startswith(f"{other}/") for other in elsewhere)

    def _is_as_setup_left_it(self, path: str) -> bool:
        if path in self.state.adjusted and self.state.adjusted[path] != self._content(path):
            del self.state.adjusted[path]
        return path in self.state.adjusted

    def _content(self, path: str) -> str:
        file = self._root / path
        return file_digest(file) if file.is_file() else ""

    def _with_submodules(self, tree: str, extra: Sequence[str] = ()) -> str:
        """Return the tree with each submodule brought up to date.

        A submodule stays a link while a published commit has exactly its files. If none does, its files take
        the link's place.
        """
        grafts = replace(self._git, index=self._index.file.with_suffix(".grafts"))
        grafted = False
        for path, submodule in self.state.submodules.items():
            files = self._submodule(path).take() if (self._root / path).is_dir() else None
            if files and (inside := [p.removeprefix(f"{path}/") for p in extra if p.startswith(f"{path}/")]):
                files = self._submodule(path).with_files(inside)
            self.state.skipped += [f"{path}/{name}" for name in submodule.state.skipped]
            commit = files and self._published_commit(path, files)
            if commit == submodule.pinned:
                continue
            if not grafted:
                grafts("read-tree", tree)
                grafted = True
            grafts("update-index", "--force-remove", "--", path)
            if commit:
                grafts("update-index", "--add", "--cacheinfo", f"{GITLINK},{commit},{path}")
            elif files:
                grafts("read-tree", f"--prefix={path}/", files)
        return grafts("write-tree") if grafted else tree

    def _published_commit(self, path: str, files: str) -> str | None:
        """Return the commit that holds exactly these files, if the submodule's remote has it."""
        submodule = self.state.submodules[path]
        own = self._own_repository(path)
        if files == submodule.untouched:
            return submodule.pinned
        with contextlib.suppress(GitError):
            head, tree = own("rev-parse", "HEAD", "HEAD^{tree}").split()
            if tree == files and own("for-each-ref", "--contains", head, "refs/remotes"):
                return head
        return None

    def _checked_out_submodules(self) -> dict[str, "Snapshots"]:
        return {path: self._submodule(path) for path in self.state.submodules if (self._root / path).is_dir()}

    def _submodule(self, path: str) -> "Snapshots":
        name = hashlib.sha256(bytes(self._root / path)).hexdigest()[:16]
        return Snapshots(self._index.within(path, f"index-{name}"), self.state.submodules[path].state)

    def _own_repository(self, path: str) -> Git:
        return Git(self._root / path / ".git", self._root / path)


def _filtered(index: Index, paths: Sequence[str]) -> set[str]:
    if not paths:
        return set()
    return {path for path, name in attribute_of(index.git, "filter", paths).items() if name != "lfs"}
