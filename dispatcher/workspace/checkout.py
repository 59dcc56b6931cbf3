"""A working directory for an engine or for the verifier.

<home>/tree           the files
<home>/git            a private repository that borrows the mirror's objects, so that the engine
                      can commit, stash and restore while sharing no ref, setting or lock
<home>/index          the worker's own index
<home>/snapshots.json present only while the tree is whole: from the end of setup until teardown
"""

import contextlib
import json
import os
import re
import shutil
import stat
from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path, PurePosixPath

from pydantic import TypeAdapter

from dispatcher.errors import DispatcherError
from dispatcher.workspace.git import IDENTITY, Git, GitError
from dispatcher.workspace.index import Index
from dispatcher.workspace.mirror import GITLINK, Mirror
from dispatcher.workspace.process import Stop
from dispatcher.workspace.redact import Redactor
from dispatcher.workspace.snapshot import CACHES, Snapshots, SnapshotState


class SetupError(DispatcherError):
    """A checkout could not be made ready: submodules, `copy` or `setup` failed."""

    def __init__(self, reason: str, output: str = "") -> None:
        super().__init__(reason)
        self.output = output


class Checkout:
    def __init__(self, home: Path, mirror: Mirror, redact: Redactor) -> None:
        self.home = home
        self.root = home / "tree"
        self._mirror = mirror
        self._redact = redact
        self._git = replace(mirror.git, work_tree=self.root, index=home / "index")
        self._index = Index(self._git, redact.unmistakable)
        self._private = Git(home / "git", self.root)
        self._state_file = home / "snapshots.json"
        self._ready = False  # the file says the same to a successor, but an engine can delete it
        self._snapshots = Snapshots(self._index, SnapshotState(sorted(CACHES)))

    def create(self, head: str, tree: str, stop: Stop) -> None:
        """Check out `tree`. Where it differs from `head`, git shows the difference as staged changes."""
        self.root.mkdir(parents=True)
        self._git("read-tree", "--reset", "-u", tree)
        self._create_private_repository(head)
        folders = list(self._mirror.entries(tree, folders=True))
        # What the project tracks is no cache, whatever it is called.
        tracked = {PurePosixPath(folder.path).name for folder in folders}
        state = SnapshotState(sorted(CACHES - tracked), never=set(self._mirror.project.copy_paths))
        self._snapshots = Snapshots(self._index, state)
        if any(folder.mode == GITLINK for folder in folders):
            self._check_out_submodules(stop)
        self._copy_files()

    def mark_ready(self, by_products: Iterable[str] = ()) -> None:
        """Setup is over. Whatever changes from here on is work."""
        self._snapshots.set_aside_adjustments()
        self._snapshots.state.by_products.update(dict.fromkeys(by_products, 0))
        self.set_aside_untracked()
        self._ready = True

    def reopen(self) -> None:
        """Take over from a worker that has died, and whose locks therefore mean nothing."""
        try:
            state = TypeAdapter(SnapshotState).validate_python(json.loads(self._state_file.read_bytes()))
        except ValueError:
            raise DispatcherError(f"{self._state_file} is damaged") from None
        self._snapshots = Snapshots(self._index, state)
        for lock in self.home.glob("index*.lock"):
            lock.unlink()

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
        if not self.is_whole or self.root.is_symlink() or not self.root.is_dir():
            raise GitError(f"the worktree {self.root} is gone")
        return self._snapshots.take(wanted={*self._added_by_force(), *also})

    def set_aside_untracked(self) -> list[str]:
        """Call straight after the gate, having taken a snapshot straight before it."""
        made = self._snapshots.set_aside_untracked()
        state = self._snapshots.state
        # The engine's git is told too, or its `git add -A` would look like a wish to keep these.
        paths = (re.sub(r"[\\*?\[ ]", r"\\\g<0>", path) for path in {*state.never, *state.by_products})
        with contextlib.suppress(FileNotFoundError):
            patterns = [*state.caches, *(f"/{path}" for path in paths)]
            (self._private.git_dir / "info" / "exclude").write_bytes(os.fsencode("\n".join(patterns)))
        draft = self._state_file.with_suffix(".new")
        with draft.open("w") as file:
            json.dump(asdict(state), file, default=sorted)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self._state_file)
        return made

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
        self._ready = False
        self._state_file.unlink(missing_ok=True)
        remove_tree(self.home)

    def _create_private_repository(self, head: str) -> None:
        private, mirror = self._private.git_dir, self._mirror
        self._private("init", "--quiet", "--template=", "--initial-branch=work")
        (self.root / ".git").write_text(f"gitdir: {private}\n")
        (private / "objects" / "info" / "alternates").write_text(f"{mirror.path / 'objects'}\n")
        (private / "refs" / "heads" / "work").write_text(f"{head}\n")
        (private / "info").mkdir()
        # Builds take their version from tags.
        tags = mirror.git("for-each-ref", "--format=%(objectname) %(refname)%0a", "refs/tags").split("\n")
        (private / "packed-refs").write_bytes(os.fsencode("".join(f"{tag}\n" for tag in tags if tag)))
        if (mirror.path / "shallow").exists():
            shutil.copy(mirror.path / "shallow", private)
        shutil.copy2(self.home / "index", private)  # copy2: git dates its cache by the file's mtime
        settings = {**IDENTITY, "commit.gpgSign": "false", "lfs.storage": mirror.path / "lfs"}
        with (private / "config").open("a") as config:
            for name, value in {**settings, **mirror.git.settings}.items():
                section, _, key = name.rpartition(".")
                section = re.sub(r"\.(.*)", r' "\1"', section)
                config.write(f"[{section}]\n\t{key} = {json.dumps(str(value), ensure_ascii=False)}\n")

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
        theirs = replace(self._git, index=self._private.git_dir / "index")
        ignore = f"--exclude-from={self._private.git_dir / 'info' / 'exclude'}"
        try:
            return theirs.fields("ls-files", "-z", "--cached", "--ignored", "--exclude-standard", ignore)
        except GitError:
            return []


def remove_tree(path: Path) -> None:
    """Also where a build has left read-only folders, as Go's module cache does."""
    shutil.rmtree(path, ignore_errors=True)
    if path.exists():
        for folder, names, _ in os.walk(path):
            for inner in (Path(folder, name) for name in names):
                if not inner.is_symlink():
                    inner.chmod(stat.S_IRWXU)
        shutil.rmtree(path)
