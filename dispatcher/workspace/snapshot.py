"""Reading a directory into the mirror as a git tree.

It goes through the worker's own index and the mirror's config. So it makes no difference what the
engine did to HEAD, to its index or to its git settings: committed, staged, unstaged and untracked
content all count the same.
"""

import contextlib
import hashlib
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from dispatcher.workspace.git import Git, GitError
from dispatcher.workspace.mirror import GITLINK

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
    by_products: set[str] = field(default_factory=set)  # untracked files made by setup or the gate
    adjusted: dict[str, str] = field(default_factory=dict)  # tracked files as setup left them
    submodules: dict[str, Submodule] = field(default_factory=dict)


class Snapshots:
    def __init__(self, git: Git, state: SnapshotState) -> None:
        assert git.work_tree and git.index
        self._git = git
        self._root, self._index = git.work_tree, git.index
        self.state = state

    def take(self, wanted: Iterable[str] = ()) -> str:
        """The tree as it is now. `wanted` files are taken even if ignored or set aside."""
        changed = [path for path in self._changed() if not self._is_as_setup_left_it(path)]
        new = [path for path in self._untracked() if path not in self.state.by_products]
        paths = {path for path in (*changed, *new, *wanted) if self._belongs_here(path)}
        present = {path for path in paths if self._is_file(path)}
        if gone := paths - present:
            self._update("--force-remove", paths=gone)
            # A file may have become a folder, whose content was hidden until now.
            present |= {
                path for path in self._untracked() if self._belongs_here(path)
            } - self.state.by_products
        if present:
            self._update("--add", "--replace", paths=present)
        return self._with_submodules(self._git("write-tree"))

    def set_aside_untracked(self) -> list[str]:
        """Keep what setup or the gate has just made out of all snapshots. Returns the new paths."""
        made = [path for path in self._untracked() if path not in self.state.by_products]
        self.state.by_products.update(made)
        for submodule in self._checked_out_submodules():
            submodule.set_aside_untracked()
        return made

    def set_aside_adjustments(self) -> None:
        """Setup may rewrite a tracked lock file. That is not the engine's work until it edits the file."""
        self._git("update-index", "-q", "--ignore-submodules", "--refresh")
        self.state.adjusted = {path: self._content(path) for path in self._changed()}
        for submodule in self._checked_out_submodules():
            submodule.set_aside_adjustments()

    def adopt_submodules(self, listing: Git) -> None:
        """Start to follow the submodules of a fresh checkout, whose own repository is `listing`."""
        for line in listing.fields("ls-files", "-z", "--stage"):
            facts, path = line.split("\t", 1)
            mode, commit, _ = facts.split()
            if mode == GITLINK:
                self._git("update-index", "--add", "--cacheinfo", f"{GITLINK},{commit},{path}")
                submodule = Submodule(commit, "", SnapshotState(self.state.caches))
                self.state.submodules[path] = submodule
                inner, tracked = self._submodule(path), list[str]()
                if (own := self._own_repository(path)).git_dir.exists():
                    inner.adopt_submodules(own)
                    tracked = own.fields("ls-files", "-z")
                submodule.untouched = inner.take(wanted=tracked)

    def _changed(self) -> list[str]:
        return self._git.fields("diff-files", "-z", "--name-only", "--ignore-submodules=all")

    def _untracked(self) -> Iterator[str]:
        excludes = [f"--exclude={name}" for name in self.state.caches]
        for path in self._git.fields("ls-files", "-z", "--others", "--exclude-standard", *excludes):
            if path.endswith("/"):
                # A repository inside the tree. Git would record a link to a commit that nobody else has.
                inner = replace(self._git, work_tree=self._root / path, index=self._index.with_name("none"))
                yield from (path + name for name in Snapshots(inner, self.state)._untracked())
            else:
                yield path

    def _belongs_here(self, path: str) -> bool:
        elsewhere = (*self.state.never, *self.state.submodules)
        return not any(f"{path}/".startswith(f"{other}/") for other in elsewhere)

    def _is_file(self, path: str) -> bool:
        file = self._root / path
        return file.parent.resolve() == file.parent and (file.is_symlink() or file.is_file())

    def _is_as_setup_left_it(self, path: str) -> bool:
        if path in self.state.adjusted and self.state.adjusted[path] != self._content(path):
            del self.state.adjusted[path]
        return path in self.state.adjusted

    def _content(self, path: str) -> str:
        file = self._root / path
        return hashlib.sha256(file.read_bytes()).hexdigest() if file.is_file() else ""

    def _update(self, *options: str, paths: Iterable[str]) -> None:
        self._git("update-index", *options, "-z", "--stdin", stdin="".join(f"{p}\0" for p in sorted(paths)))

    def _with_submodules(self, tree: str) -> str:
        """A submodule stays a link while a link can say what is in it. If not, its files take its place."""
        grafts = replace(self._git, index=self._index.with_suffix(".grafts"))
        grafted = False
        for path, submodule in self.state.submodules.items():
            files = self._submodule(path).take() if (self._root / path).is_dir() else None
            link = files and self._link(path, files)
            if link == submodule.pinned:
                continue
            if not grafted:
                shutil.copy2(self._index, self._index.with_suffix(".grafts"))
                grafted = True
            grafts("update-index", "--force-remove", "--", path)
            if link:
                grafts("update-index", "--add", "--cacheinfo", f"{GITLINK},{link},{path}")
            elif files:
                grafts("read-tree", f"--prefix={path}/", files)
        return grafts("write-tree") if grafted else tree

    def _link(self, path: str, files: str) -> str | None:
        """The commit that holds exactly these files, if the submodule's remote has it."""
        submodule, own = self.state.submodules[path], self._own_repository(path)
        if files == submodule.untouched:
            return submodule.pinned
        with contextlib.suppress(GitError):
            head, tree = own("rev-parse", "HEAD", "HEAD^{tree}").split()
            if tree == files and own("for-each-ref", "--contains", head, "refs/remotes"):
                return head
        return None

    def _checked_out_submodules(self) -> Iterator["Snapshots"]:
        return (self._submodule(path) for path in self.state.submodules if (self._root / path).is_dir())

    def _submodule(self, path: str) -> "Snapshots":
        name = hashlib.sha256(bytes(self._root / path)).hexdigest()[:16]
        git = replace(self._git, work_tree=self._root / path, index=self._index.with_name(f"index-{name}"))
        return Snapshots(git, self.state.submodules[path].state)

    def _own_repository(self, path: str) -> Git:
        return Git(self._root / path / ".git", self._root / path)
