"""A project's bare mirror. All the worker's commits live here, so the user's checkout is never touched."""

import functools
import itertools
import re
import shutil
import time
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path

from dispatcher.config import Project
from dispatcher.config.mistakes import suggestion
from dispatcher.errors import UsageError
from dispatcher.workspace.git import DURABLE, Git, GitError
from dispatcher.workspace.layout import Layout, holding
from dispatcher.workspace.process import Stop
from dispatcher.workspace.redact import Redactor
from engines.contract import Interrupted

GITLINK = "160000"
ATTRIBUTE_FILES = ":(glob)**/.gitattributes"
_PUSH_DYING_SECONDS = 2  # its reaper gives it a tenth of that
_LFS_FILTER = {"filter.lfs.process": "git-lfs filter-process", "filter.lfs.required": "true"}


@dataclass(frozen=True)
class Entry:
    mode: str
    oid: str
    path: str


@dataclass(frozen=True)
class Change:
    status: str  # A, D, M or T
    old_mode: str
    path: str


class Mirror:
    def __init__(self, layout: Layout, name: str, project: Project) -> None:
        self.path = layout.mirror(name)
        self.name = name
        self.project = project
        self.spares = layout.spares / name
        self._layout = layout
        self._head: str | None = None
        self._trees: dict[str, str] = {}  # of the commits that were made here
        self._public: dict[str, str] | None = None
        lfs = project.lfs == "fetch" and shutil.which("git-lfs")
        self.git = Git(self.path, settings=_LFS_FILTER if lfs else {})

    def fetch(self, stop: Stop) -> None:
        """Make the branches and tags here those of the repository."""
        with self.locked(stop):
            if not (self.path / "objects" / "info").exists():  # the last thing that git makes
                self.path.mkdir(exist_ok=True)
                self._remove_stale_locks()
                self.git("init", "--bare", "--template=")
            # Asking costs a third of a fetch, and mostly there is nothing to fetch.
            wanted = "HEAD", "refs/heads/*", "refs/tags/*"
            answer = self._remote("ls-remote", "--symref", "--", self.project.repo, *wanted, stop=stop)
            self._head = (
                head[1] if (head := re.search(r"^ref: refs/heads/(\S+)\tHEAD$", answer, re.M)) else None
            )
            theirs = re.findall(r"^(\w+)\t(refs/(?:heads|tags)/[^\s^]+)$", answer, re.M)
            self._public = None
            if {name: tip for tip, name in theirs} == self._public_refs():
                return
            self._public = None
            self._remove_stale_locks()
            refspecs = "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"
            options = "--quiet", "--prune", "--update-shallow", "--no-recurse-submodules"
            self._remote("fetch", *options, "--", self.project.repo, *refspecs, stop=stop)

    def locked(self, stop: Stop) -> AbstractContextManager[None]:
        """For whatever writes branches or tags, or deletes a ref. Two at once fail on git's own locks."""
        return holding(self._layout.lock("mirror", self.name), stop)

    def refs(self, *folders: str) -> dict[str, str]:
        listing = self.git("for-each-ref", "--format=%(refname) %(objectname)", *folders)
        return dict(line.split(" ") for line in listing.split("\n") if line)

    def branches(self) -> dict[str, str]:
        """Name and tip of each branch, as last fetched."""
        refs = self._public_refs().items()
        return {name.removeprefix("refs/heads/"): tip for name, tip in refs if name.startswith("refs/heads/")}

    def tags(self) -> dict[str, str]:
        """By their full names."""
        return {name: tip for name, tip in self._public_refs().items() if name.startswith("refs/tags/")}

    def base(self) -> tuple[str, str]:
        """After a fetch, the base branch and its tip: the configured one, else the repository's HEAD."""
        name, branches = self.project.base or self._head or "HEAD", self.branches()
        if not branches:
            raise UsageError(f"projects.{self.name}.repo: {self.project.repo} has no commit yet. Make one")
        if name not in branches:
            raise UsageError(
                f"projects.{self.name}.base: {name!r} is not a branch of {self.project.repo}. "
                f"Set base. {suggestion(name, itertools.islice(branches, 50))}"
            )
        return name, branches[name]

    def fetch_large_files(self, commit: str, stop: Stop) -> None:
        if not self._uses_lfs(commit):
            return
        if not shutil.which("git-lfs"):
            raise UsageError(
                f"{self.project.repo} uses Git LFS and git-lfs is not installed. "
                f'Install it, or set lfs = "pointers" in [projects.{self.name}]'
            )
        self._remote("lfs", "fetch", self._lfs_url, commit, stop=stop)

    def send_large_files(self, commit: str, stop: Stop) -> None:
        has_any = (self.path / "lfs").exists() and self._uses_lfs(commit)
        if has_any and (objects := self._new_large_files(commit)):
            self._remote("lfs", "push", "--object-id", self._lfs_url, *objects, stop=stop)

    def fetch_refs(self, refspec: str, stop: Stop) -> None:
        """Private ones, of which only the caller writes the local side."""
        for stale in self.path.glob(f"{refspec.partition(':')[2]}.lock"):
            stale.unlink()
        options = (
            "--quiet",
            "--no-tags",
            "--no-write-fetch-head",
            "--update-shallow",
            "--no-recurse-submodules",
        )
        self._remote("fetch", *options, "--", self.project.repo, refspec, stop=stop)

    def list_remote(self, pattern: str, stop: Stop) -> str:
        return self._remote("ls-remote", "--", self.project.repo, pattern, stop=stop)

    def push(self, *arguments: str, stop: Stop) -> None:
        """Refspecs and options."""
        refspecs = [word for word in arguments if not word.startswith("--")]
        options = tuple(word for word in arguments if word.startswith("--"))
        options += "--quiet", "--no-verify", "--no-signed", "--no-follow-tags", "--recurse-submodules=no"
        if self.project.is_local:  # it shares the worker's power cuts
            options += (f"--receive-pack=git -c core.fsync={DURABLE['core.fsync']} receive-pack",)
        self._remote("push", *options, "--", self.project.repo, *refspecs, stop=stop)

    def push_new_branch(self, commit: str, branch: str, stop: Stop) -> None:
        """The empty lease makes git refuse if the branch exists, even where it could fast-forward."""
        self.send_large_files(commit, stop)
        ref = f"refs/heads/{branch}"
        self.push(f"{commit}:{ref}", f"--force-with-lease={ref}:", stop=stop)
        with suppress(GitError, Interrupted), self.locked(stop):  # this only spares the next run a fetch
            self._public = None
            self.git("update-ref", ref, commit)

    def clear_dead_push(self, branch: str) -> None:
        """A push that was killed may have left a lock on its new branch, which would refuse every other."""
        if git_dir := self.project.git_dir:
            with suppress(OSError):
                lock = git_dir / "refs" / "heads" / f"{branch}.lock"
                time.sleep(
                    min(max(lock.stat().st_mtime + _PUSH_DYING_SECONDS - time.time(), 0), _PUSH_DYING_SECONDS)
                )
                lock.unlink()

    def rehearse_push(self, commit: str, stop: Stop) -> None:
        """Raises `GitError` if the repository would not let the worker in. Its hooks are not asked."""
        self.push(f"{commit}:refs/heads/dispatch/{commit}", "--dry-run", stop=stop)

    def commit(self, tree: str, parent: str, message: str, ref: str, *, also: str | None = None) -> str:
        """Commit, and keep it. With `also`, it is a merge."""
        commit = self.git("commit-tree", tree, "-p", parent, *(["-p", also] if also else []), stdin=message)
        self.keep(commit, ref)
        self._trees[commit] = tree
        return commit

    def checkpoint(self, tree: str, base: str, run_id: str, name: str | None = None) -> str:
        """Each is a commit directly on the base, so that a branch never drags an abandoned tree along."""
        return self.commit(
            tree, base, f"Checkpoint of run {run_id}\n", f"{run_id}/{name or f'checkpoints/{tree}'}"
        )

    def keep(self, commit: str, ref: str) -> None:
        self.git("update-ref", f"refs/dispatcher/{ref}", commit)

    def has(self, commit: str) -> bool:
        return self.git.succeeds("cat-file", "-e", commit)

    def forget(self, run_id: str, stop: Stop, *, but: str | None = None) -> None:
        """Delete a run's private refs, but for those in one folder."""
        with self.locked(stop):
            refs = self.refs(f"refs/dispatcher/{run_id}") if self.path.exists() else {}
            if going := [ref for ref in refs if ref.split("/")[3] != but]:
                self.git("update-ref", "--stdin", stdin="".join(f"delete {ref}\n" for ref in going))

    def collect_garbage(self, stop: Stop) -> None:
        """What no ref holds stays for two more weeks, which covers a run that is starting just now."""
        with self.locked(stop):
            if self.path.exists():
                self._remote("gc", "--quiet", "--prune=2.weeks.ago", stop=stop)  # for its deadline and stop

    def tree(self, commit: str) -> str:
        return self._trees.get(commit) or _recall(self.path, "rev-parse", "--verify", f"{commit}^{{tree}}")

    def entries(self, tree: str) -> Iterator[Entry]:
        """Every file and submodule."""
        return _entries(self.git("ls-tree", "-rz", tree))

    def folders(self, tree: str) -> Iterator[Entry]:
        """Every folder and submodule."""
        return _entries(_recall(self.path, "ls-tree", "-rdz", tree))

    def tracks(self, commit: str, path: str) -> bool:
        return self.git.succeeds("cat-file", "-e", f"{commit}:{path}")

    def changes(self, old: str, new: str) -> list[Change]:
        fields = _recall(self.path, "diff-tree", "-r", "-z", "--no-renames", old, new).split("\0")[:-1]
        pairs = zip(fields[::2], fields[1::2], strict=True)
        return [Change(facts[-1], facts[1:7], path) for facts, path in pairs]

    def diffstat(self, old: str, new: str) -> str:
        return self.git("diff-tree", "-r", "-M", "--stat=100", "--stat-count=25", old, new)

    def contains(self, tip: str, commit: str) -> bool:
        return self.git.succeeds("merge-base", "--is-ancestor", commit, tip)

    def _public_refs(self) -> dict[str, str]:
        if self._public is None:
            self._public = self.refs("refs/heads", "refs/tags")
        return self._public

    def _remove_stale_locks(self) -> None:
        """The caller holds the mirror's lock, so any of these is from a git that was killed."""
        for pattern in ("*.lock", "refs/heads/**/*.lock", "refs/tags/**/*.lock"):
            for stale in self.path.glob(pattern):
                stale.unlink()

    def _remote(self, *arguments: str, stop: Stop) -> str:
        return self.git.remote(*arguments, redact=Redactor.of(self.project), stop=stop)

    def _uses_lfs(self, commit: str) -> bool:
        return self.project.lfs == "fetch" and _names_lfs(self.path, commit)

    def _new_large_files(self, commit: str) -> list[str]:
        patches = self.git("log", "--patch", "--format=", commit, "--not", "--branches")
        return re.findall(r"^\+oid sha256:(\w{64})$", patches, re.M)

    @property
    def _lfs_url(self) -> str:
        return f"file://{self.project.repo}" if self.project.is_local else self.project.repo


@functools.lru_cache(maxsize=16)
def _recall(mirror: Path, *arguments: str) -> str:
    """For questions about objects that are named by their hash, whose answers cannot change."""
    return Git(mirror)(*arguments)


@functools.lru_cache(maxsize=16)
def _names_lfs(mirror: Path, commit: str) -> bool:
    return Git(mirror).succeeds("grep", "--quiet", "^[^#]*filter=lfs", commit, "--", ATTRIBUTE_FILES)


def _entries(listing: str) -> Iterator[Entry]:
    for line in listing.split("\0")[:-1]:
        facts, path = line.split("\t", 1)
        mode, _, oid = facts.split()
        yield Entry(mode, oid, path)


def free_name(wanted: str, taken: Collection[str]) -> str:
    """`wanted`, with a suffix if it is taken."""
    folder = wanted.partition("/")[0]
    if folder in taken:  # git cannot have both a branch "wip" and a branch "wip/7"
        wanted = wanted.replace("/", "-", 1)
    names = itertools.chain([wanted], (f"{wanted}-{number}" for number in itertools.count(2)))
    return next(name for name in names if not any(f"{other}/".startswith(f"{name}/") for other in taken))
