"""Comparing a base branch in the maintainer's own clone with the remote branch that it follows."""

import contextlib
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from dispatcher.repository.git import Git, GitError
from dispatcher.repository.mirror import Mirror
from dispatcher.repository.quick_fetch import ANSWER_SECONDS
from dispatcher.system.process import ShouldStop
from dispatcher.system.redact import Redactor

_REMEMBERED_SECONDS = 300  # the page opens the inbox every few seconds
_remote_tips: dict[tuple[Path, str], tuple[float, str]] = {}


@dataclass(frozen=True)
class Upstream:
    mirror: Mirror
    base: str
    remote: str
    branch: str

    @classmethod
    def of(cls, mirror: Mirror, base: str) -> "Upstream | None":
        """Return the base's upstream, or None unless the project's `repo` is a checkout with a remote."""
        own = mirror.project.local_paths
        if not own or own.root == own.git_dir or mirror.project.upstream:  # then no run starts from its base
            return None
        user = mirror.user
        remote = user.get(f"branch.{base}.remote") or "origin"
        branch = (user.get(f"branch.{base}.merge") or base).removeprefix("refs/heads/")
        return cls(mirror, base, remote, branch) if remote in user.remotes else None

    def __str__(self) -> str:
        return f"{self.remote}/{self.branch}"

    def lag(self, stop: ShouldStop) -> str | None:
        """Return a sentence if the remote branch has commits that the base lacks. Nothing is fetched."""
        git = self.mirror.user.git
        local = f"refs/heads/{self.base}"
        tip = self._remote_tip(git, stop) or f"refs/remotes/{self}"
        try:
            count = int(git("rev-list", "--count", tip, f"^{local}", "--"))
        except GitError:
            if tip.startswith("refs/"):  # it has never been fetched, and the remote does not answer
                return None
            gap = "commits that have not been fetched"
        else:
            if not count:
                return None
            gap = "1 commit" if count == 1 else f"{count} commits"
        return (
            f"{self.base} in {self.mirror.project.repo} is behind {self} by {gap}, and runs start from it. "
            f"Pull, or set repo to the URL of {self.remote}."
        )

    def _remote_tip(self, git: Git, stop: ShouldStop) -> str:
        """Return the remote branch's tip, or "" if it is unknown. The answer is cached for a while.

        The remote is not asked if the project has any constraints, since they may forbid that host.
        """
        project = self.mirror.project
        key = (git.git_dir, str(self))
        asked_at, tip = _remote_tips.get(key, (-_REMEMBERED_SECONDS, ""))
        if not project.constraints and time.monotonic() - asked_at >= _REMEMBERED_SECONDS:
            tip = ""
            with contextlib.suppress(GitError):
                arguments = "ls-remote", "--", self.remote, f"refs/heads/{self.branch}"
                answer = git.remote(
                    *arguments, redact=Redactor.of(project), stop=stop, timeout=ANSWER_SECONDS
                )
                tip = answer.partition("\t")[0]
            _remote_tips[key] = time.monotonic(), tip
        return tip


def lags_of(upstreams: Sequence[Upstream], stop: ShouldStop) -> dict[str, str]:
    """Return each `Upstream.lag` by its project. All are asked at once, so that the waits do not add up."""
    with ThreadPoolExecutor(max(len(upstreams), 1)) as threads:
        lags = threads.map(lambda upstream: upstream.lag(stop), upstreams)
        return {upstream.mirror.name: lag for upstream, lag in zip(upstreams, lags, strict=True) if lag}
