"""The maintainer's own checkout: its branches, tracked files and remotes. Nothing here writes to it."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from dispatcher.config.checkouts import CheckoutPaths, checkout_around
from dispatcher.config.repository_urls import is_path, without_login
from dispatcher.repository.git import Git
from dispatcher.repository.subjects import recent_subjects
from dispatcher.system.redact import Redactor


@dataclass(frozen=True)
class Remote:
    name: str
    url: str  # with no login in it, and absolute if it is a path
    had_login: bool

    @classmethod
    def at(cls, url: str, relative_to: Path, name: str = "") -> Self:
        if is_path(url):
            path = relative_to / os.path.expanduser(url)  # noqa: PTH111 - leaves an unknown ~user alone
            return cls(name, os.path.realpath(path), had_login=False)
        return cls(name, without_login(url), had_login=without_login(url) != url)


@dataclass(frozen=True)
class LocalRepository:
    paths: CheckoutPaths

    @property
    def root(self) -> Path:
        return self.paths.root

    def files(self) -> frozenset[str]:
        return frozenset(self._git.fields("ls-files", "-z"))

    def default_branch(self, remote: Remote | None = None) -> str | None:
        """Return the likeliest base among its own branches, or among the remote's. None if there are none."""
        theirs = f"refs/remotes/{remote.name if remote else 'origin'}/"
        folder = theirs if remote else "refs/heads/"
        refs = self._git("for-each-ref", "--format=%(refname)", folder).split("\n")
        branches = [ref.removeprefix(folder) for ref in refs if ref and ref != f"{folder}HEAD"]
        upstream = self._git.answer("symbolic-ref", "--quiet", f"{theirs}HEAD")[1].removeprefix(theirs)
        current = self._git.answer("symbolic-ref", "--quiet", "HEAD")[1].removeprefix("refs/heads/")
        likely = [upstream, "main", "master", "trunk", current, *branches]
        return next((name for name in likely if name in branches), None)

    def recent_subjects(self, branch: str) -> list[str]:
        """Return what people have lately called their commits, newest first.

        The branch may be its own, or only a remote's. If it is neither, there are none.
        """
        refs = f"refs/heads/{branch}", f"refs/remotes/*/{branch}"
        tip = self._git("for-each-ref", "--count=1", "--format=%(objectname)", *refs)
        return list(recent_subjects(self.paths.git_dir, tip)) if tip else []

    def remotes(self) -> list[Remote]:
        """Return its remotes, origin first. Only the clone's own `insteadOf` rules are applied to a URL."""
        keys = self._git.answer("config", "--name-only", "--get-regexp", r"^remote\..*\.url$")[1].split("\n")
        names = dict.fromkeys(key.removeprefix("remote.").removesuffix(".url") for key in keys if key)
        return [
            Remote.at(self._git("ls-remote", "--get-url", "--", name), self.root, name)
            for name in sorted(names, key=lambda name: name != "origin")
        ]

    def rewritten(self, url: str) -> str:
        """Apply the user's `insteadOf` rules to a URL. This contacts nothing."""
        return self._git.remote("ls-remote", "--get-url", "--", url, redact=Redactor()).strip()

    @property
    def _git(self) -> Git:
        return Git(self.paths.git_dir, None if self.paths.git_dir == self.root else self.root)


def repository_around(folder: Path) -> LocalRepository | None:
    """Return the checkout that `folder` is in."""
    paths = checkout_around(folder)
    return LocalRepository(paths) if paths else None
