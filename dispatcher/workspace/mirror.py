"""A project's bare mirror. All the worker's commits live here, so the user's checkout is never touched."""

import itertools
import re
import shutil
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from dispatcher.config import Project
from dispatcher.config.mistakes import suggestion
from dispatcher.errors import UsageError
from dispatcher.workspace.git import Git, GitError
from dispatcher.workspace.layout import Layout, holding
from dispatcher.workspace.process import Stop
from dispatcher.workspace.redact import Redactor

GITLINK = "160000"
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
        self._layout = layout
        lfs = project.lfs == "fetch" and shutil.which("git-lfs")
        self.git = Git(self.path, settings=_LFS_FILTER if lfs else {})

    def fetch(self, stop: Stop) -> None:
        """Make the branches and tags here those of the repository."""
        # Concurrent fetches of a branch that has moved fail on its lock.
        with holding(self._layout.lock("mirror", self.name), stop):
            if not (self.path / "objects").exists():
                self.path.mkdir(exist_ok=True)
                self.git("init", "--bare", "--template=")
            # Only a fetch writes these refs, and none is under way, so a lock is from one that was killed.
            for pattern in ("*.lock", "refs/heads/**/*.lock", "refs/tags/**/*.lock"):
                for stale in self.path.glob(pattern):
                    stale.unlink()
            refspecs = "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"
            options = "--quiet", "--prune", "--update-shallow", "--no-recurse-submodules"
            self._remote("fetch", *options, "--", self.project.repo, *refspecs, stop=stop)

    def branches(self) -> dict[str, str]:
        """Name and tip of each branch, as last fetched."""
        listing = self.git("for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", "refs/heads")
        return dict(line.split(" ") for line in listing.splitlines())

    def base(self, stop: Stop) -> tuple[str, str]:
        """The base branch and its tip: the configured one, else the repository's HEAD. Never a guess."""
        name, branches = self.project.base, self.branches()
        if not branches:
            raise UsageError(f"projects.{self.name}.repo: {self.project.repo} has no commit yet. Make one")
        if name is None:
            answer = self._remote("ls-remote", "--symref", "--", self.project.repo, "HEAD", stop=stop)
            name = head[1] if (head := re.search(r"^ref: refs/heads/(\S+)\tHEAD$", answer, re.M)) else "HEAD"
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

    def push_new_branch(self, commit: str, branch: str, stop: Stop) -> None:
        """The empty lease makes git refuse if the branch exists, even where it could fast-forward."""
        if self._uses_lfs(commit) and (objects := self._new_large_files(commit)):
            self._remote("lfs", "push", "--object-id", self._lfs_url, *objects, stop=stop)
        ref = f"refs/heads/{branch}"
        options = "--quiet", "--no-verify", "--no-signed", "--no-follow-tags", "--recurse-submodules=no"
        self._remote(
            "push",
            *options,
            f"--force-with-lease={ref}:",
            "--",
            self.project.repo,
            f"{commit}:{ref}",
            stop=stop,
        )

    def commit(self, tree: str, parent: str, message: str, ref: str) -> str:
        """Commit, and keep it under the private ref `refs/dispatcher/<ref>`."""
        commit = self.git("commit-tree", tree, "-p", parent, stdin=message)
        self.git("update-ref", f"refs/dispatcher/{ref}", commit)
        return commit

    def tree(self, commit: str) -> str:
        return self.git("rev-parse", "--verify", f"{commit}^{{tree}}")

    def entries(self, tree: str, *, folders: bool = False) -> Iterator[Entry]:
        """Every file, or else every folder. Submodules count as both."""
        for line in self.git.fields("ls-tree", "-rdz" if folders else "-rz", tree):
            facts, path = line.split("\t", 1)
            mode, _, oid = facts.split()
            yield Entry(mode, oid, path)

    def tracks(self, commit: str, path: str) -> bool:
        return self.git.succeeds("cat-file", "-e", f"{commit}:{path}")

    def changes(self, old: str, new: str) -> list[Change]:
        fields = self.git.fields("diff-tree", "-r", "-z", "--no-renames", old, new)
        pairs = zip(fields[::2], fields[1::2], strict=True)
        return [Change(facts[-1], facts[1:7], path) for facts, path in pairs]

    def diffstat(self, old: str, new: str) -> str:
        return self.git("diff-tree", "-r", "-M", "--stat=100", "--stat-count=25", old, new)

    def contains(self, tip: str, commit: str) -> bool:
        return self.git.succeeds("merge-base", "--is-ancestor", commit, tip)

    def merged_tree(self, ours: str, theirs: str) -> str | None:
        """None if they conflict."""
        try:
            return self.git("merge-tree", "--write-tree", ours, theirs)
        except GitError:
            return None

    def _remote(self, *arguments: str, stop: Stop) -> str:
        return self.git.remote(*arguments, redact=Redactor.of(self.project), stop=stop)

    def _uses_lfs(self, commit: str) -> bool:
        search = "grep", "--quiet", "^[^#]*filter=lfs", commit, "--", ":(glob)**/.gitattributes"
        return self.project.lfs == "fetch" and self.git.succeeds(*search)

    def _new_large_files(self, commit: str) -> list[str]:
        patches = self.git("log", "--patch", "--format=", commit, "--not", "--branches")
        return re.findall(r"^\+oid sha256:(\w{64})$", patches, re.M)

    @property
    def _lfs_url(self) -> str:
        return f"file://{self.project.repo}" if self.project.is_local else self.project.repo


def free_name(wanted: str, taken: Collection[str]) -> str:
    """`wanted`, with a suffix if it is taken."""
    folder = wanted.partition("/")[0]
    if folder in taken:  # git cannot have both a branch "wip" and a branch "wip/7"
        wanted = wanted.replace("/", "-", 1)
    names = itertools.chain([wanted], (f"{wanted}-{number}" for number in itertools.count(2)))
    return next(name for name in names if not any(f"{other}/".startswith(f"{name}/") for other in taken))
