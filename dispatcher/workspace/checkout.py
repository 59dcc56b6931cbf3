"""A working directory for an engine or for the verifier.

<home>/tree           the files
<home>/git            a private repository that borrows the mirror's objects, so that the engine
                      can commit, stash and restore while sharing no ref, setting or lock
<home>/scratch        for caches
<home>/engine         for an engine's own files
<home>/tmp            the sandbox's /tmp
<home>/index          the worker's own index
<home>/exclude        what the engine's git is to ignore
<home>/filters        where the engine's git asks the worker to run a filter
<home>/reports-*      where the runners of one gate command write their outcomes
<home>/wrappers       what a gate finds on PATH before cargo and go
<home>/mise-*         what mise gets of the maintainer's global config
<home>/snapshots.json present only while the tree is intact: from the end of setup until teardown

A sandbox lets commands write in the first five only, so the worker keeps nothing of its own there.
"""

import contextlib
import json
import os
import re
import shutil
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import asdict, astuple, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, TypeVar

from pydantic import TypeAdapter

from dispatcher.config.repository_urls import local_folder
from dispatcher.domain.evidence import digest
from dispatcher.domain.workdir import folders_down_to
from dispatcher.errors import DispatcherError
from dispatcher.repository import history
from dispatcher.repository.file_rules import FileRules
from dispatcher.repository.git import PLAIN_FETCH, AccessDenied, Git, GitError, config_text, null_terminated
from dispatcher.repository.mirror import Mirror
from dispatcher.repository.objects import GITLINK
from dispatcher.system.copied_files import copied_paths, plain_paths
from dispatcher.system.disk import remove_tree
from dispatcher.system.process import ShouldStop
from dispatcher.system.redact import Redactor
from dispatcher.workspace.checkout_pool import CheckoutPool
from dispatcher.workspace.conversions import Conversions
from dispatcher.workspace.filter_server import FilterServer
from dispatcher.workspace.ignored import is_among
from dispatcher.workspace.index import Index
from dispatcher.workspace.permissions import made_readable
from dispatcher.workspace.private_repository import create_private_repository
from dispatcher.workspace.snapshot import CACHES, Snapshots, SnapshotState

T = TypeVar("T")
_PROPOSAL_BYTES = 1_000_000  # more than a proposal may have, so one that is cut is still refused


class SetupError(DispatcherError):
    """A checkout could not be made ready: submodules, `copy` or `setup` failed."""

    def __init__(self, reason: str, output: str = "") -> None:
        super().__init__(reason)
        self.output = output


class Checkout:
    def __init__(
        self,
        home: Path,
        mirror: Mirror,
        redact: Redactor,
        user: Literal["engine", "verifier", "reviewer"] = "engine",
    ) -> None:
        self.home = home
        self.root = home / "tree"
        self.scratch = home / "scratch"
        self.own_tmp = home / "tmp"
        self.private_home = self.scratch / "home"
        self.cache = self.scratch / "cache"
        self.engine_files = home / "engine"
        self.writable = (
            *(() if user == "reviewer" else [self.root]),
            home / "git",
            self.scratch,
            self.engine_files,
        )
        # The sandbox has to leave these readable.
        self.borrowed = mirror.public.path / "objects", mirror.public.path / "lfs" / "objects"
        self.on_removal = contextlib.ExitStack()  # takes back what was lent to it, and closes its network
        self._mirror = mirror
        self._redact = redact
        self.user = user
        self._git = replace(mirror.git, work_tree=self.root, index=home / "index")
        self._index = Index(replace(self._git, raises_access_denied=True), redact)
        self._private = Git(home / "git", self.root)
        self._state_file = home / "snapshots.json"
        self._ready = False  # the file says the same to a successor, but an engine can delete it
        self._orphaned = False
        self.uses_pnpm = False
        self.branch_file = self._private.git_dir / "HEAD"  # once created, all that names its commit
        self._staged: tuple[object, list[str]] = None, []  # a stamp of the engine's index, and what it forced
        self._snapshots = Snapshots(self._index, SnapshotState(sorted(CACHES)))

    def per_run_folder(self, path: Path) -> Path:
        """Return the folder that a sandbox shows in place of `path`. No command can swap it for a link."""
        folder = self.home / "per-run" / digest([str(path)])[:12]
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def report_folder(self) -> "TemporaryDirectory[str]":
        """Return a new folder for the reports of one command of a gate."""
        return TemporaryDirectory(prefix="reports-", dir=self.home, ignore_cleanup_errors=True)

    def create(
        self,
        head: str,
        tree: str,
        stop: ShouldStop,
        *,
        base: str | None = None,
        base_branch: str | None = None,
    ) -> None:
        """Check out `tree`. Where it differs from `head`, git shows the difference as staged changes.

        The base branch is at `base`, which by default is `head`.
        """
        if not self._reuse_pooled(tree):
            self.root.mkdir(parents=True)
            self._index.check_out(tree)
        self.scratch.mkdir()
        self._create_private_repository(head, base or head, base_branch)
        self._mirror.copy_unborrowed([head, tree], self._private.git_dir)
        folders = list(self._mirror.objects.folders(tree))
        # What the project tracks is no cache, whatever it is called.
        tracked = {folder.path.rpartition("/")[2] for folder in folders}
        copies = self._paths_to_copy(tree, head, base or head)
        state = SnapshotState(sorted(CACHES - tracked), never=set(copies))
        state.originals = list(dict.fromkeys([tree, self._mirror.tree(head)]))
        self._snapshots = self._new_snapshots(self._index, state, tree)
        if any(folder.mode == GITLINK for folder in folders):
            self._check_out_submodules(stop)
        self.copy_files(self._mirror.project.copy_from, copies)
        tops = [folder.path for folder in folders if "/" not in folder.path]
        places = *tops, *folders_down_to(self._mirror.project.workdir)
        self.uses_pnpm = any(os.path.lexists(self.root / place / "pnpm-lock.yaml") for place in places)

    def copy_files(self, folder: Path, names: Iterable[str]) -> None:
        """Copy these files and folders of the maintainer's into the tree. No snapshot takes them."""
        for name in names:
            self.state.never.add(name)
            source = folder / name
            target = self.root / name
            if target.resolve() != target:
                raise SetupError(f"copy: {name} is behind a symbolic link in this tree")
            try:
                target.parent.mkdir(parents=True, exist_ok=True)
                if source.is_dir():
                    remove_tree(target)
                    shutil.copytree(source, target)
                else:
                    shutil.copy(source, target)
            except OSError as error:
                raise SetupError(f"copy: {source} could not be copied: {error}") from None

    def open_proposal(self, name: str, text: str) -> None:
        """Have each snapshot hold the proposal file, which starts with this text.

        It is kept from git, so no ignore rule can leave it out, and no filter can encrypt it.
        """
        self.state.never.add(name)
        self.state.has_proposal = True
        self.state.proposal_file = name
        if text:
            (self.root / name).write_text(text, encoding="utf-8")

    def mark_ready(self, *, after_setup: bool, by_products: Iterable[str] = ()) -> None:
        """Record that setup is over. Whatever changes from here on counts as work."""
        self.expect_by_products(by_products)
        if after_setup:
            self._read_files(Snapshots.set_aside_adjustments)
            self._read_files(Snapshots.set_aside_untracked)
            self.state.setup_stamps = {path: self._index.stamp(path) for path in self.ignored_files()}
            self.state.ignored.update(self.state.setup_stamps)
        self._store_state()
        self._ready = True

    def expect_by_products(self, paths: Iterable[str]) -> None:
        """Keep the files that the gate is known to make out of later snapshots."""
        for path in paths:
            self.state.by_products.setdefault(path, 0)

    def reopen(self, last_tree: str) -> None:
        """Take over the checkout from a worker that has died, and remove its stale locks."""
        try:
            state = TypeAdapter(SnapshotState).validate_python(json.loads(self._state_file.read_bytes()))
        except ValueError:
            raise DispatcherError(f"{self._state_file} is damaged") from None
        self._snapshots = self._new_snapshots(self._index, state)
        for lock in self.home.glob("index*.lock"):
            lock.unlink()
        if not (self._index.file.exists() and self._git.succeeds("write-tree")):  # a power cut took it
            self._index.file.unlink(missing_ok=True)
            self._git("read-tree", last_tree)
        self._orphaned = True

    @property
    def state(self) -> SnapshotState:
        return self._snapshots.state

    @property
    def is_intact(self) -> bool:
        """Whether the tree is set up and not yet torn down. Half a tree would look like a mass deletion."""
        return self._ready or self._state_file.exists()

    @property
    def clone_folders(self) -> tuple[Path, ...]:
        """The maintainer's clone of the project and its git directory, if one is known."""
        clone = self._mirror.user.clone
        return (clone.root, clone.common_dir) if clone else ()

    @property
    def has_stash(self) -> bool:
        return (self._private.git_dir / "logs" / "refs" / "stash").exists()

    def snapshot(self) -> str:
        """Store the files as they are now in the mirror, and return the git tree."""
        self._check_intact()
        tree = self._read_files(
            lambda files: files.take(self._added_by_force(), distrust_empty=self._orphaned)
        )
        return self._with_proposal(tree)

    def snapshot_with(self, paths: Sequence[str]) -> str:
        """Return the last snapshot with these files added, though they are ignored or set aside."""
        return self._with_proposal(self._read_files(lambda files: files.with_files(paths)))

    def restore_files(self, commit: str, paths: Iterable[str]) -> None:
        """Write these files of the commit into the tree, where nothing is in their way."""
        git = replace(self._git, index=self.home / "index-extra")
        git("read-tree", commit)
        with contextlib.suppress(GitError):  # git writes the others, and then fails for those in the way
            git("checkout-index", "-z", "--stdin", stdin=null_terminated(paths))

    def ignored_files(self, made_by_gate: Collection[str] = ()) -> list[str]:
        """Return the files in ignored paths that neither `setup`, `copy` nor the gate made, and no caches."""
        state = self.state
        copies = (name for path in state.never for name in (path, f"{path}/"))
        known = {*state.ignored, *state.by_products, *copies, *made_by_gate}
        found = self._read_files(lambda files: list(files.ignored_files(known)))
        return [path for path in found if not is_among(path, known)]

    def rewritten_ignored_files(self) -> list[str]:
        """Return the files in ignored paths that `setup` made, and that have been written since."""
        index, stamps = self._index, self.state.setup_stamps
        return [path for path in stamps if index.stamp(path) not in (0, stamps[path]) and index.is_file(path)]

    def after_gate(self) -> tuple[list[str], str]:
        """Set aside the files that the gate made in a clean checkout, and return them with a snapshot."""
        self._check_intact()
        state = self.state
        known = set(state.by_products)
        # Most gates leave nothing but caches, and one listing shows that.
        if self._read_files(Snapshots.is_untouched):
            return [], state.originals[0]
        tree = self._read_files(lambda files: files.take(self._added_by_force(), after_gate=True))
        ignored = set(self.ignored_files())
        state.ignored |= ignored
        if state.by_products or state.submodules or ignored:
            self._store_state()
        return sorted(state.by_products.keys() - known | ignored), tree

    def keep_history(self, ref: str) -> bool:
        """Copy the engine's own commits and stashes to `refs/dispatcher/<ref>/`. False if it made none."""
        private = self._private.git_dir
        has_objects = any(private.glob("objects/??")) or any(private.glob("objects/pack/*"))
        if not has_objects or not (private / "HEAD").exists():
            return False
        tips = self._private("rev-list", "--no-walk", "--all", "--reflog").split()
        made = [tip for tip in tips if not self._mirror.git.succeeds("cat-file", "-e", tip)]
        if made:
            refspecs = (f"{tip}:refs/dispatcher/{ref}/{tip[:12]}" for tip in made)
            self._mirror.git("fetch", *PLAIN_FETCH, private, *refspecs)
        return bool(made)

    def remove(self) -> None:
        """Remove the checkout. Its tracked files may go to the pool, so the next one need not write them."""
        tree = self._snapshots.indexed_tree if self._ready and not self.state.submodules else None
        self._ready = False
        self._state_file.unlink(missing_ok=True)
        self.on_removal.close()
        if tree:
            with contextlib.suppress(OSError):
                self._pool.release(self.home, tree)
        remove_tree(self.home)

    @cached_property
    def _rules(self) -> FileRules:
        return FileRules.stored_in(self._mirror.path)

    @property
    def _pool(self) -> CheckoutPool:
        """The pool for this user and these file rules, so the verifier never gets an engine's directory."""
        rules = digest([self._mirror.project.lfs, *astuple(self._rules)])[:12]
        return CheckoutPool(self._mirror.checkout_pool / f"{self.user}-{rules}", self._mirror.objects)

    def _new_snapshots(self, index: Index, state: SnapshotState, tree: str | None = None) -> Snapshots:
        return Snapshots(index, state, tree, Conversions(index.git, state.originals, self._rules))

    def _read_files(self, read: Callable[[Snapshots], T]) -> T:
        """Read the files, even if their owner's permission to has been taken away."""
        if self.root.is_symlink() or not self.root.is_dir():
            raise GitError(f"the worktree {self.root} is gone")
        with contextlib.suppress(AccessDenied, PermissionError):
            return read(self._snapshots)
        state = self.state
        self._snapshots = self._new_snapshots(self._index, state)  # the tree that it knew is out of date
        # Git may have taken a file that it could not see for unchanged. An old index has it compare them all.
        for index in self.home.glob("index*"):
            os.utime(index, (1, 1))
        lenient = Index(self._git, self._redact)  # it passes over what is another user's
        with made_readable(self.root, state.caches) as unreadable:
            result = read(self._new_snapshots(lenient, state))
        state.skipped += [path for path in unreadable if path not in state.skipped]
        return result

    def _with_proposal(self, tree: str) -> str:
        if not self.state.has_proposal:
            return tree
        name = self.state.proposal_file
        try:  # this is outside the sandbox, so it must follow no link, nor wait on a pipe
            descriptor = os.open(self.root / name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
            try:
                text = os.read(descriptor, _PROPOSAL_BYTES).decode(errors="surrogateescape")
            finally:
                os.close(descriptor)
        except OSError:
            return tree
        return history.with_file(self._mirror.path, tree, name, self._redact(text))

    def _check_intact(self) -> None:
        if not self.is_intact:
            raise GitError(f"the worktree {self.root} is gone")

    def _reuse_pooled(self, tree: str) -> bool:
        if not (pooled_tree := self._pool.acquire(self.home)):
            return False
        with contextlib.suppress(GitError):
            # Attributes decide how a file is written, so new ones would apply to changed files alone.
            names = {change.path.rpartition("/")[2] for change in self._mirror.changes(pooled_tree, tree)}
            if self._index.file.exists() and ".gitattributes" not in names:  # with no index, old files stay
                self._index.check_out(tree)
                return True
        remove_tree(self.home)
        return False

    def _store_state(self) -> None:
        state = self.state
        # The engine's git is told too, or its `git add -A` would look like a wish to keep these.
        paths = (re.sub(r"[\\*?\[ ]", r"\\\g<0>", path) for path in {*state.never, *state.by_products})
        patterns = [*state.caches, *(f"/{path}" for path in paths)]
        (self.home / "exclude").write_bytes(os.fsencode("\n".join(patterns)))
        draft = self._state_file.with_suffix(".new")
        with draft.open("w") as file:
            json.dump(asdict(state), file, default=sorted)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self._state_file)

    def _create_private_repository(self, head: str, base: str, base_branch: str | None) -> None:
        private = self._private.git_dir
        conversions = self._rules.config
        if self._rules.has_filters:
            server = FilterServer(self.home / "filters", self._mirror.path)
            self.on_removal.callback(server.close)
            conversions = config_text(server.checkout_settings())
        self.branch_file = create_private_repository(
            private,
            self._mirror,
            self._rules,
            head=head,
            base=base,
            base_branch=base_branch or self._mirror.default_branch or "main",
            ignore_file=self.home / "exclude",
            conversions=conversions,
        )
        (self.root / ".git").write_text(f"gitdir: {private}\n")
        shutil.copy2(self.home / "index", private)  # copy2: git dates its cache by the file's mtime
        self._staged = _stamp(private / "index"), []

    def _check_out_submodules(self, stop: ShouldStop) -> None:
        origin = self._mirror.project.base_repo
        # The real origin is named only here, to resolve relative URLs: the engine cannot push to it.
        settings = {"remote.origin.url": origin}
        if local_folder(origin):
            settings["protocol.file.allow"] = "always"
        git = replace(self._private, settings=settings)
        try:
            git.remote("submodule", "update", "--init", "--recursive", redact=self._redact, stop=stop)
        except GitError as error:
            raise SetupError("the submodules could not be checked out", str(error)) from None
        self._snapshots.adopt_submodules(self._private)

    def _paths_to_copy(self, *trees: str) -> list[str]:
        """A pattern matches no file of these trees, though `copy_from` may not know that they track it."""
        mirror = self._mirror
        plain = plain_paths(mirror.project)
        return [
            path
            for path in copied_paths(mirror.project)
            if path in plain or not any(mirror.tracks(tree, path) for tree in trees)
        ]

    def _added_by_force(self) -> list[str]:
        """Return the ignored files that the engine has staged. A corrupt index adds none."""
        index = self._private.git_dir / "index"
        if (stamp := _stamp(index)) and stamp != self._staged[0]:
            ignore = "--ignored", "--exclude-standard", f"--exclude-from={self.home / 'exclude'}"
            with contextlib.suppress(GitError):
                staged = replace(self._git, index=index).fields("ls-files", "-z", "--cached", *ignore)
                self._staged = stamp, staged
        return self._staged[1]


def _stamp(file: Path) -> tuple[int, int, int] | None:
    """Return a value that changes with the file. None unless it is a plain file: a pipe would block."""
    if not file.is_file():
        return None
    facts = file.stat()
    return facts.st_ino, facts.st_size, facts.st_ctime_ns
