"""A project's bare mirror, and its hidden store.

All the worker's commits live in these two, so the user's checkout is never touched.
"""

import functools
import itertools
import os
import shutil
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from dispatcher.config import Project
from dispatcher.config.validation import suggestion
from dispatcher.domain.outcome import is_named_like_a_result
from dispatcher.domain.plan import Person
from dispatcher.domain.text import slug
from dispatcher.errors import UsageError
from dispatcher.repository.file_rules import settings_for_rules
from dispatcher.repository.git import NETWORK_SECONDS, WORKER, Git, GitError
from dispatcher.repository.large_files import LargeFiles
from dispatcher.repository.objects import FOLDER, GITLINK, Change, Entry, Objects, commit_text, object_format
from dispatcher.repository.refs import FetchedRefs, list_refs, update_ref
from dispatcher.repository.remotes import Remotes
from dispatcher.repository.scratch import scratch_folder
from dispatcher.repository.user_settings import UserSettings
from dispatcher.system.process import ShouldStop, with_deadline
from dispatcher.system.state_dir import StateDir, acquire_cancellable
from engines.contract import Interrupted

_PUSH_DYING_SECONDS = 2  # for a killed push to end; its reaper allows a tenth of this


class Mirror:
    def __init__(self, state_dir: StateDir, name: str, project: Project, *, path: Path | None = None) -> None:
        self.path = path or state_dir.mirror(name)
        self.name = name
        self.project = project
        self.checkout_pool = state_dir.checkout_pool / name
        self.state_dir = state_dir
        self._default_branch = state_dir.mirror(name) / "default-branch"
        self._fetch_stamp = state_dir.mirror(name) / "last-fetch"
        self._public_refs_cache: Mapping[str, str] | None = None
        self._fetched_refs = FetchedRefs.of(self.path)
        self.objects = Objects(self.path)
        self.large_files = LargeFiles(self.path, name, project)
        self.git = Git(self.path, settings={**settings_for_rules(self.path), **self.large_files.settings})
        self._remotes = Remotes(self.git, project)

    @functools.cached_property
    def user(self) -> UserSettings:
        return UserSettings.read(self.project, self.path)

    @property
    def public(self) -> "Mirror":
        """The project's mirror. Every checkout borrows its objects, so every engine can read them all."""
        return self

    @functools.cached_property
    def hidden_store(self) -> "HiddenStore":
        return HiddenStore(self.public)

    def fetch(self, stop: ShouldStop, *, answer_seconds: float = NETWORK_SECONDS) -> None:
        """Make the branches and tags here those of the repository, or of its upstream: see `Remotes`.

        `answer_seconds` limits the wait for the lock, and for the repository's list of refs.
        """
        with self._locked_within(answer_seconds, stop):
            if not self._is_initialized:
                self._initialize("sha1")
            listing = self._remotes.listing(stop, answer_seconds)  # usually there is nothing to fetch
            self._public_refs_cache = None
            # The repository's hash function is first known here, so an empty mirror is made again with it.
            if listing.tips and not self._public_refs() and not self.refs():
                shutil.rmtree(self.path)
                self._initialize(object_format(next(iter(listing.tips.values()))))
            if listing.tips != (known := self._public_refs()):
                self._public_refs_cache = None
                self._remove_stale_locks()
                self._remotes.fetch_missing_objects(self.user, stop)
                with self._fetched_refs.changing():
                    self._remotes.update(known, listing, stop)
            self._remember_default_branch(listing.head)
            self._fetch_stamp.touch()

    @property
    def fetched_at(self) -> float | None:
        """When the mirror was last known to agree with the repository."""
        return self._fetch_stamp.stat().st_mtime if self._fetch_stamp.exists() else None

    @property
    def _is_initialized(self) -> bool:
        """Whether `git init` has finished. It makes objects/info last, and a power cut can empty HEAD."""
        head = self.path / "HEAD"
        return (self.path / "objects" / "info").exists() and head.exists() and head.stat().st_size > 0

    def _initialize(self, object_format: str) -> None:
        """Make the repository, and sync the two files that git does not. Without them it is no repository."""
        self.path.mkdir(exist_ok=True)
        self._remove_stale_locks()
        (self.path / "HEAD").unlink(missing_ok=True)  # git would keep an empty one
        self.git("init", "--bare", "--template=", f"--object-format={object_format}")
        for name in ("config", "HEAD"):
            _sync(self.path / name)

    def _remember_default_branch(self, head: str | None) -> None:
        """Store the branch that the repository's HEAD is on, unless it is a result or HEAD is detached.

        A maintainer who looks at a result, or is in a rebase, has not chosen another base.
        """
        if head and head != self.default_branch and not self.is_result_branch(head):
            self._default_branch.write_bytes(os.fsencode(head))
            _sync(self._default_branch)

    def locked(self, stop: ShouldStop) -> AbstractContextManager[None]:
        """Take the mirror's lock, which is needed to write branches or tags, or to delete a ref.

        Two such commands at once would fail on git's own locks.
        """
        return acquire_cancellable(self.state_dir.lock("mirror", self.name), stop)

    @contextmanager
    def _locked_within(self, seconds: float, stop: ShouldStop) -> Iterator[None]:
        with ExitStack() as held:
            try:
                held.enter_context(self.locked(with_deadline(stop, seconds)))
            except Interrupted:
                if stop():
                    raise
                raise GitError(
                    f"another dispatcher has been busy with its mirror for over {seconds:g} s"
                ) from None
            yield

    def refs(self, *folders: str) -> dict[str, str]:
        return list_refs(self.path, *folders)

    def branches(self) -> dict[str, str]:
        """Return the tip of each branch by its name, as last fetched."""
        refs = self._public_refs().items()
        return {name.removeprefix("refs/heads/"): tip for name, tip in refs if name.startswith("refs/heads/")}

    def fetched(self, folder: str) -> dict[str, str]:
        """Return the tags or the remote-tracking branches by their full names, given the folder of either."""
        return {name: tip for name, tip in self._public_refs().items() if name.startswith(f"{folder}/")}

    def is_result_branch(self, name: str) -> bool:
        """Return whether the worker made this branch. A person's own `wip/ticket-123` is not one."""
        if not (is_named_like_a_result(name) and (tip := self.branches().get(name))):
            return False
        items = self.git(
            "log", "--max-count=200", "--format=%(trailers:key=Dispatcher-Item,valueonly)", tip
        ).split()
        kind, _, label = name.partition("/")
        return any(kind == "mission" or label.startswith(f"{slug(item)}-") for item in items)

    @property
    def default_branch(self) -> str | None:
        """The configured base, else the last branch of the maintainer's own that HEAD was seen on."""
        file = self._default_branch
        return self.project.base or (os.fsdecode(file.read_bytes()) if file.exists() else None)

    def base(self, earlier: str | None = None) -> tuple[str, str]:
        """After a fetch, return the base branch and its tip.

        Unless a base is configured, work stays on the branch that it was begun on, which is `earlier`.
        """
        name, branches = self.default_branch or "HEAD", self.branches()
        if earlier and earlier in branches and not self.project.base:
            name = earlier
        repo = self.project.base_repo
        if not branches:
            key = "upstream" if self.project.upstream else "repo"
            raise UsageError(f"projects.{self.name}.{key}: {repo} has no commit yet. Make one")
        if name not in branches:
            raise UsageError(
                f"projects.{self.name}.base: {name!r} is not a branch of {repo}. "
                f"Set base. {suggestion(name, itertools.islice(branches, 50))}"
            )
        return name, branches[name]

    def fetch_refs(self, refspec: str, stop: ShouldStop) -> None:
        """Fetch private refs. Only the caller may write the local side, so its stale locks are removed."""
        for stale in self.path.glob(f"{refspec.partition(':')[2]}.lock"):
            stale.unlink()
        self._remotes.fetch(self.project.repo, [refspec], stop)

    def list_remote(self, pattern: str, stop: ShouldStop) -> str:
        return self._remotes.run("ls-remote", "--", self.project.repo, pattern, stop=stop)

    def push(self, *arguments: str, stop: ShouldStop) -> None:
        """Push to the project's repository. `arguments` holds both refspecs and `--` options."""
        self._remotes.push(arguments, stop)

    def push_new_branch(self, commit: str, branch: str, stop: ShouldStop) -> None:
        """Push the commit as a new branch. The empty lease makes git refuse even to fast-forward one."""
        self.large_files.send(commit, stop)
        ref = f"refs/heads/{branch}"
        self.push(f"{commit}:{ref}", f"--force-with-lease={ref}:", stop=stop)
        with suppress(GitError, Interrupted), self.locked(stop):  # this only saves the next run a fetch
            self._public_refs_cache = None
            self._fetched_refs.add(ref, commit)

    def clear_dead_push(self, branch: str) -> None:
        """Remove the lock that a killed push may have left on its new branch, which blocks later pushes."""
        if git_dir := self.project.git_dir:
            with suppress(OSError):
                lock = git_dir / "refs" / "heads" / f"{branch}.lock"
                seconds_left = lock.stat().st_mtime + _PUSH_DYING_SECONDS - time.time()
                time.sleep(min(max(seconds_left, 0), _PUSH_DYING_SECONDS))
                lock.unlink()

    def dry_run_push(self, commit: str, stop: ShouldStop) -> None:
        """Try a dry-run push, which runs no hooks. Raises `GitError` if the worker has no access."""
        self.push(f"{commit}:refs/heads/dispatch/{commit}", "--dry-run", stop=stop)

    def commit(
        self, tree: str, parents: Sequence[str], message: str, ref: str, author: Person | None = None
    ) -> str:
        """Commit without signing, so that nothing can prompt, and keep the commit under a private ref."""
        signature = f"{author or WORKER} {int(time.time())} {time.strftime('%z')}"
        text = commit_text(tree, parents, signature, signature, message.replace("\0", ""))
        commit = self.objects.write("commit", text.encode(errors="replace"), object_format(tree))
        self.keep(commit, ref)
        return commit

    def checkpoint(self, tree: str, base: str, run_id: str, name: str | None = None) -> str:
        """Commit a tree under one of the run's private refs.

        Each checkpoint is directly on the base, so that a branch's history never includes an abandoned tree.
        """
        message = f"Checkpoint\n\nDispatcher-Run: {run_id}\n"
        return self.commit(tree, [base], message, f"{run_id}/{name or f'checkpoints/{tree}'}")

    def keep(self, commit: str, ref: str) -> None:
        """Point a private ref at the commit, so that it is not garbage collected."""
        update_ref(self.path, f"refs/dispatcher/{ref}", commit)

    def publish(self, commit: str, ref: str) -> None:
        """Keep the commit under a private ref of the project's mirror, where engines can read it."""
        self.keep(commit, ref)

    def copy_unborrowed(self, tips: Collection[str], git_dir: Path) -> None:
        """Give a repository that has the mirror's objects the rest of these commits or trees: here, none."""

    def has(self, commit: str) -> bool:
        return self.objects.find(commit) is not None

    def delete_run_refs(self, run_id: str, stop: ShouldStop, *, but: Collection[str] = ()) -> None:
        """Delete a run's private refs in the mirror and the store, but those whose folder is in `but`."""
        with self.locked(stop):
            for each in self._with_store():
                refs = each.refs(f"refs/dispatcher/{run_id}")
                if to_delete := [ref for ref in refs if ref.split("/")[3] not in but]:
                    each.git("update-ref", "--stdin", stdin="".join(f"delete {ref}\n" for ref in to_delete))

    def collect_garbage(self, stop: ShouldStop) -> None:
        """Run `git gc`. Unreferenced objects stay two more weeks, which covers a run that is starting."""
        with acquire_cancellable(self.state_dir.lock("objects", self.name), stop), self.locked(stop):
            for each in self._with_store():
                each._collect_own_garbage(stop)

    def _collect_own_garbage(self, stop: ShouldStop) -> None:
        self._remotes.run("gc", "--quiet", "--prune=2.weeks.ago", stop=stop)  # for its deadline and stop

    def _with_store(self) -> list["Mirror"]:
        """Return the hidden store and then the mirror, as far as they exist."""
        if not self.public.path.exists():
            return []
        has_store = self.state_dir.hidden_store(self.name).exists()
        return [self.hidden_store, self.public] if has_store else [self.public]

    def tree(self, commit: str) -> str:
        return self.objects.tree(commit)

    def entries(self, tree: str) -> Iterator[Entry]:
        """Yield every file and submodule of the tree."""
        return self.objects.entries(tree)

    def blob(self, commit: str, path: str) -> bytes:
        """Return a file of the commit, which is empty if it has no such file."""
        entry = self.objects.entry(commit, path)
        return self.objects.read(entry.oid)[1] if entry and entry.mode not in (FOLDER, GITLINK) else b""

    def text_of(self, commit: str, path: str) -> str:
        return self.blob(commit, path).decode(errors="replace")

    def tracks(self, commit: str, path: str) -> bool:
        return self.objects.entry(commit, path) is not None

    def changes(self, old: str, new: str) -> list[Change]:
        return self.objects.changes(old, new)

    def diffstat(self, old: str, new: str) -> str:
        return self.git("diff-tree", "-r", "-M", "--stat=100", "--stat-count=25", old, new)

    def contains(self, tip: str, commit: str) -> bool:
        """Return whether `commit` is `tip` or one of its ancestors."""
        return self.git.succeeds("merge-base", "--is-ancestor", commit, tip)

    def _public_refs(self) -> Mapping[str, str]:
        """Return the branches and tags. They stay as first seen, until this object fetches or pushes."""
        if self._public_refs_cache is None:
            self._public_refs_cache = self._fetched_refs.read()
        return self._public_refs_cache

    def _remove_stale_locks(self) -> None:
        """Remove git's lock files. The caller holds the mirror's lock, so they are from a killed git."""
        ref_locks = [f"refs/{kind}/**/*.lock" for kind in ("heads", "tags", "remotes", "promisor")]
        for pattern in ("*.lock", *ref_locks):
            for stale in self.path.glob(pattern):
                stale.unlink()


class HiddenStore(Mirror):
    """The repository for what other engines must not read: proposals, held-back tests and candidates' work.

    It borrows the mirror's objects and has its branches. No checkout borrows from it. One that is made from
    it gets a copy of its own files' objects, and so nothing of another proposal or candidate.
    """

    def __init__(self, public: Mirror) -> None:
        state_dir, name = public.state_dir, public.name
        super().__init__(state_dir, name, public.project, path=state_dir.hidden_store(name))
        self.checkout_pool = state_dir.checkout_pool / f"{name}@proposals"
        self._public = public
        self._borrow()

    @property
    def public(self) -> Mirror:
        return self._public

    def fetch(self, stop: ShouldStop, *, answer_seconds: float = NETWORK_SECONDS) -> None:
        self._public.fetch(stop, answer_seconds=answer_seconds)
        self._borrow()

    def push_new_branch(self, commit: str, branch: str, stop: ShouldStop) -> None:
        self._copy_to_mirror(commit)
        self._public.push_new_branch(commit, branch, stop)

    def publish(self, commit: str, ref: str) -> None:
        self._copy_to_mirror(commit)
        self._public.keep(commit, ref)

    def publish_refs(self, tips: Mapping[str, str]) -> None:
        """Give the mirror these refs, by their full names, with their objects but no large files."""
        if tips:
            self.copy_unborrowed(tips.values(), self._public.path)
        for ref, tip in tips.items():
            update_ref(self._public.path, ref, tip)

    def copy_unborrowed(self, tips: Collection[str], git_dir: Path) -> None:
        self._pack(tips, self.branches().values(), git_dir, "--local")

    def _collect_own_garbage(self, stop: ShouldStop) -> None:
        """Afterwards, copy the borrowed objects that no ref of the mirror keeps, since its turn is next."""
        super()._collect_own_garbage(stop)
        self._pack(self.refs().values(), self._public.refs().values(), self.path)

    def _public_refs(self) -> Mapping[str, str]:
        return self._public._public_refs()

    def _copy_to_mirror(self, commit: str) -> None:
        self.copy_unborrowed([commit], self._public.path)
        self.large_files.copy(commit, self._public.path)

    def _borrow(self) -> None:
        """Make the repository, or bring it up to date with a mirror that has been moved or deepened."""
        public = self._public.path
        if not self._public._is_initialized:
            return
        files = {
            "config": (public / "config").read_bytes() + b"[core]\n\talternateRefsPrefixes = refs/heads\n",
            "objects/info/alternates": os.fsencode(f"{public / 'objects'}\n"),
            "HEAD": b"ref: refs/heads/none\n",
        }
        if (public / "shallow").exists():
            files["shallow"] = (public / "shallow").read_bytes()
        else:
            (self.path / "shallow").unlink(missing_ok=True)
        for folder in ("refs", "objects/info"):
            (self.path / folder).mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            file = self.path / name
            if not file.exists() or file.read_bytes() != content:
                draft = self.path / f"draft-{uuid4().hex}"
                draft.write_bytes(content)
                draft.replace(file)

    def _pack(self, tips: Iterable[str], known: Iterable[str], git_dir: Path, *options: str) -> None:
        """Add a pack to a repository, of what the tips reach and the `known` commits do not."""
        revisions = "".join(f"{word}\n" for word in (*tips, "--not", *known))
        packs = git_dir / "objects" / "pack"
        packs.mkdir(parents=True, exist_ok=True)
        with scratch_folder(self._public.path) as folder:  # git can write a pack only to its own file system
            options += "--revs", "--quiet", "--non-empty"
            self.git("pack-objects", *options, f"{folder}/pack", stdin=revisions)
            for file in sorted(Path(folder).iterdir(), key=lambda file: file.suffix == ".idx"):
                shutil.move(file, packs / file.name)


def _sync(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())


def free_name(wanted: str, taken: Collection[str]) -> str:
    """Return the branch name `wanted`, with a numeric suffix if it is taken."""
    folder = wanted.partition("/")[0]
    if folder in taken:  # git cannot have both a branch "wip" and a branch "wip/7"
        wanted = wanted.replace("/", "-", 1)
    names = itertools.chain([wanted], (f"{wanted}-{number}" for number in itertools.count(2)))
    return next(name for name in names if not any(f"{other}/".startswith(f"{name}/") for other in taken))
