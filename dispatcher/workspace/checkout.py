"""A working directory for an engine or for the verifier.

<home>/tree           the files
<home>/git            a private repository that borrows the mirror's objects, so that the engine
                      can commit, stash and restore while sharing no ref, setting or lock
<home>/scratch        for caches
<home>/engine         for an engine's own files
<home>/index          the worker's own index
<home>/exclude        what the engine's git is to ignore
<home>/snapshots.json present only while the tree is whole: from the end of setup until teardown

A sandbox lets commands write in the first four only, so the worker keeps nothing of its own there.
"""

import contextlib
import json
import os
import re
import shutil
from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter

from dispatcher.errors import DispatcherError
from dispatcher.workspace.git import IDENTITY, Git, GitError
from dispatcher.workspace.index import Index
from dispatcher.workspace.mirror import ATTRIBUTE_FILES, GITLINK, Mirror
from dispatcher.workspace.process import Stop
from dispatcher.workspace.redact import Redactor
from dispatcher.workspace.snapshot import CACHES, Snapshots, SnapshotState
from dispatcher.workspace.spares import Spares, remove_tree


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
        self.engine_files = home / "engine"
        self.writable = (
            *(() if user == "reviewer" else [self.root]),
            home / "git",
            self.scratch,
            self.engine_files,
        )
        self.borrowed = mirror.path / "objects", mirror.path / "lfs" / "objects"
        self._mirror = mirror
        self._redact = redact
        # The verifier never gets a directory that an engine has had. Nor do the two kinds of `lfs` mix.
        self._spares = Spares(mirror.spares / f"{user}-{mirror.project.lfs}")
        self._git = replace(mirror.git, work_tree=self.root, index=home / "index")
        self._index = Index(self._git, redact.unmistakable)
        self._private = Git(home / "git", self.root)
        self._state_file = home / "snapshots.json"
        self._ready = False  # the file says the same to a successor, but an engine can delete it
        self._orphaned = False
        self._staged: tuple[object, list[str]] = None, []  # a stamp of the engine's index, and what it forced
        self._snapshots = Snapshots(self._index, SnapshotState(sorted(CACHES)))

    def create(self, head: str, tree: str, stop: Stop) -> None:
        """Check out `tree`. Where it differs from `head`, git shows the difference as staged changes."""
        if not self._reuse_spare(tree):
            self.root.mkdir(parents=True)
            self._index.check_out(tree)
        self.scratch.mkdir()
        self._create_private_repository(head)
        folders = list(self._mirror.folders(tree))
        # What the project tracks is no cache, whatever it is called.
        tracked = {folder.path.rpartition("/")[2] for folder in folders}
        state = SnapshotState(sorted(CACHES - tracked), never=set(self._mirror.project.copy_paths))
        self._snapshots = Snapshots(self._index, state, tree)
        if any(folder.mode == GITLINK for folder in folders):
            self._check_out_submodules(stop)
        self._copy_files()

    def mark_ready(self, *, after_setup: bool, by_products: Iterable[str] = ()) -> None:
        """Whatever changes from here on is work."""
        self.state.by_products.update(dict.fromkeys(by_products, 0))
        if after_setup:
            self._snapshots.set_aside_adjustments()
            self._snapshots.set_aside_untracked()
        self._store_state()
        self._ready = True

    def reopen(self, last_tree: str) -> None:
        """Take over from a worker that has died, and whose locks therefore mean nothing."""
        try:
            state = TypeAdapter(SnapshotState).validate_python(json.loads(self._state_file.read_bytes()))
        except ValueError:
            raise DispatcherError(f"{self._state_file} is damaged") from None
        self._snapshots = Snapshots(self._index, state)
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
    def is_whole(self) -> bool:
        """A half-made or half-deleted tree would look like the deletion of everything."""
        return self._ready or self._state_file.exists()

    @property
    def has_stash(self) -> bool:
        return (self._private.git_dir / "logs" / "refs" / "stash").exists()

    def snapshot(self, also: Iterable[str] = ()) -> str:
        self._check_whole()
        return self._snapshots.take({*self._added_by_force(), *also}, distrust_empty=self._orphaned)

    def after_gate(self) -> tuple[list[str], str]:
        """The files that it made, which are set aside, and a snapshot. Take one straight before it too."""
        self._check_whole()
        known = set(self.state.by_products)
        tree = self._snapshots.take(self._added_by_force(), after_gate=True)
        if self.state.by_products or self.state.submodules:
            self._store_state()
        return sorted(self.state.by_products.keys() - known), tree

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
            self._mirror.git("fetch", "--quiet", "--no-tags", "--no-write-fetch-head", private, *refspecs)
        return bool(made)

    def remove(self) -> None:
        """Its tracked files may live on as a spare, so that the next checkout need not write them."""
        reusable, self._ready = self._ready and not self.state.submodules, False
        self._state_file.unlink(missing_ok=True)
        if reusable:
            with contextlib.suppress(OSError):
                self._spares.keep(self.home, self._tracked_in)
        remove_tree(self.home)

    def _tracked_in(self, home: Path) -> list[str]:
        paths = replace(self._mirror.git, index=home / "index").fields("ls-files", "-z")
        return ["index", *(f"tree/{path}" for path in paths)]

    def _check_whole(self) -> None:
        if not self.is_whole or self.root.is_symlink() or not self.root.is_dir():
            raise GitError(f"the worktree {self.root} is gone")

    def _reuse_spare(self, tree: str) -> bool:
        if not self._spares.take(self.home):
            return False
        with contextlib.suppress(GitError):
            # Attributes decide how a file is written, so new ones would apply to changed files alone.
            attributes = self._git("diff-index", "--cached", "--name-only", tree, "--", ATTRIBUTE_FILES)
            if self._index.file.exists() and not attributes:  # without it, old files would stay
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

    def _create_private_repository(self, head: str) -> None:
        private, mirror = self._private.git_dir, self._mirror
        settings = {
            **IDENTITY,
            **mirror.git.settings,
            "core.logAllRefUpdates": "true",
            "core.excludesFile": self.home / "exclude",
            "commit.gpgSign": "false",
        }
        files = {
            "HEAD": "ref: refs/heads/work\n",
            "config": "".join(_config_entry(name, value) for name, value in settings.items()),
            "info/exclude": "",
            "objects/info/alternates": f"{mirror.path / 'objects'}\n",  # Git LFS looks beside these too
            "refs/heads/work": f"{head}\n",
            # Builds take their version from tags.
            "packed-refs": "".join(f"{tip} {name}\n" for name, tip in mirror.tags().items()),
        }
        for name, text in files.items():
            (private / name).parent.mkdir(parents=True, exist_ok=True)
            (private / name).write_bytes(os.fsencode(text))
        (self.root / ".git").write_text(f"gitdir: {private}\n")
        if (mirror.path / "shallow").exists():
            shutil.copy(mirror.path / "shallow", private)
        shutil.copy2(self.home / "index", private)  # copy2: git dates its cache by the file's mtime
        self._staged = _stamp(private / "index"), []

    def _check_out_submodules(self, stop: Stop) -> None:
        project = self._mirror.project
        # The origin is named only here, to resolve relative URLs: the engine gets no remote to push to.
        settings = {"remote.origin.url": project.repo}
        if project.is_local or project.repo.startswith("file:"):
            settings["protocol.file.allow"] = "always"
        git = replace(self._private, settings=settings)
        try:
            git.remote("submodule", "update", "--init", "--recursive", redact=self._redact, stop=stop)
        except GitError as error:
            raise SetupError("the submodules could not be checked out", str(error)) from None
        self._snapshots.adopt_submodules(self._private)

    def _copy_files(self) -> None:
        project = self._mirror.project
        for name in project.copy_paths:
            source, target = project.copy_from / name, self.root / name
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

    def _added_by_force(self) -> list[str]:
        """Ignored files that the engine has staged. An index that it has wrecked simply names none."""
        index = self._private.git_dir / "index"
        if (stamp := _stamp(index)) and stamp != self._staged[0]:
            ignore = "--ignored", "--exclude-standard", f"--exclude-from={self.home / 'exclude'}"
            with contextlib.suppress(GitError):
                staged = replace(self._git, index=index).fields("ls-files", "-z", "--cached", *ignore)
                self._staged = stamp, staged
        return self._staged[1]


def _stamp(file: Path) -> tuple[int, int, int] | None:
    """None unless it is a plain file: reading a named pipe would never end."""
    if not file.is_file():
        return None
    facts = file.stat()
    return facts.st_ino, facts.st_size, facts.st_ctime_ns


def _config_entry(name: str, value: object) -> str:
    section, _, key = name.rpartition(".")
    section = re.sub(r"\.(.*)", r' "\1"', section)
    return f"[{section}]\n\t{key} = {json.dumps(str(value), ensure_ascii=False)}\n"
