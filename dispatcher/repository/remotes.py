"""The repositories that a mirror follows: the project's own and, if that is a fork, its upstream."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from dispatcher.config import Project
from dispatcher.config.repository_urls import without_login
from dispatcher.repository.git import DURABLE, NETWORK_SECONDS, PLAIN_FETCH, STREAMING, Git, GitError
from dispatcher.repository.user_settings import UserSettings
from dispatcher.system.process import ShouldStop
from dispatcher.system.redact import Redactor

# Every name that a result can get, and the names that git could not have beside those.
_RESULT_REF = re.compile(r"refs/heads/(dispatch|wip|mission)($|[/-])")
_REFS_PER_FETCH = 1000  # they are named on a command line
# A gc goes on in the background, so it would be ended with the push, and begun again by every later one.
_RECEIVING = DURABLE | STREAMING | {"receive.autogc": "false"}


@dataclass(frozen=True)
class Listing:
    """The refs that a mirror should have."""

    tips: Mapping[str, str]  # by the ref's full name
    head: str | None  # the branch that HEAD is on, in the repository that has the base
    sources: Mapping[str, Sequence[str]] = field(default_factory=dict)  # with a fork, the refs by their URL


@dataclass(frozen=True)
class Remotes:
    """Of a fork, a mirror has only the result branches. Its other branches and its tags are the upstream's.

    So all that reads the mirror finds the base as it is upstream. Every push goes to the project's `repo`.
    """

    git: Git
    project: Project

    def listing(self, stop: ShouldStop, timeout: float) -> Listing:
        """Ask for the refs, which costs a third of a fetch."""
        project = self.project
        own = self._listing_of(project.repo, stop, timeout)
        if not project.upstream:
            return own
        upstream = self._listing_of(project.upstream, stop, timeout)
        base = f"refs/heads/{project.base or upstream.head}"

        def is_forks(name: str) -> bool:
            return name != base and bool(_RESULT_REF.match(name))

        results = {name: tip for name, tip in own.tips.items() if is_forks(name)}
        others = {name: tip for name, tip in upstream.tips.items() if not is_forks(name)}
        sources = {project.upstream: list(others), project.repo: list(results)}
        return Listing(others | results, upstream.head, sources)

    def update(self, known: Mapping[str, str], wanted: Listing, stop: ShouldStop) -> None:
        """Change the mirror's refs, which are `known`, to those that are wanted."""
        if not wanted.sources:
            self.fetch(self.project.repo, _refspecs(self._patterns), stop, prune=True)
            return
        if gone := known.keys() - wanted.tips.keys():
            self.git("update-ref", "--stdin", stdin="".join(f"delete {name}\n" for name in gone))
        for url, names in wanted.sources.items():
            moved = [name for name in names if known.get(name) != wanted.tips[name]]
            for start in range(0, len(moved), _REFS_PER_FETCH):
                self.fetch(url, _refspecs(moved[start : start + _REFS_PER_FETCH]), stop)

    def fetch_missing_objects(self, user: UserSettings, stop: ShouldStop) -> None:
        """Fetch the old files that a partial clone lacks, from the remote that it would get them from."""
        for name in user.remotes if self.project.local_paths else ():
            if user.is_on(f"remote.{name}.promisor") or user.get("extensions.partialclone") == name:
                url = user.git.as_user("ls-remote", "--get-url", "--", name)
                with suppress(GitError):  # the clone may have all that is new, and then nothing is missing
                    self.fetch(without_login(url), ["+refs/heads/*:refs/promisor/*"], stop)

    def fetch(self, url: str, refspecs: Sequence[str], stop: ShouldStop, *, prune: bool = False) -> None:
        options = [*PLAIN_FETCH, "--update-shallow"]
        if prune:
            options.append("--prune")
        if url == self.project.repo and self.project.local_paths:
            options.append("--upload-pack=GIT_NO_LAZY_FETCH=0 git upload-pack")  # for a partial clone
        # The reflog shows later what a rewritten base has lost.
        logging = replace(self, git=replace(self.git, settings={"core.logAllRefUpdates": "true"}))
        logging.run("fetch", *options, "--", url, *refspecs, stop=stop)

    def push(self, arguments: Sequence[str], stop: ShouldStop) -> None:
        refspecs = [word for word in arguments if not word.startswith("--")]
        options = tuple(word for word in arguments if word.startswith("--"))
        options += "--quiet", "--no-verify", "--no-signed", "--no-follow-tags", "--recurse-submodules=no"
        if self.project.is_local:  # a power cut here would hit it too, and it may be a partial clone
            settings = " ".join(f"-c {key}={value}" for key, value in _RECEIVING.items())
            options += "--no-thin", f"--receive-pack=git {settings} receive-pack"
        self.run("push", *options, "--", self.project.repo, *refspecs, stop=stop)

    def run(self, *arguments: str, stop: ShouldStop, timeout: float = NETWORK_SECONDS) -> str:
        return self.git.remote(*arguments, redact=Redactor.of(self.project), stop=stop, timeout=timeout)

    @property
    def _patterns(self) -> list[str]:
        """A gate may name a branch that the maintainer's checkout has only from its remote."""
        with_tracking = self.project.local_paths and not self.project.upstream
        return ["refs/heads/*", "refs/tags/*", *(["refs/remotes/*"] if with_tracking else [])]

    def _listing_of(self, url: str, stop: ShouldStop, timeout: float) -> Listing:
        patterns = self._patterns
        text = self.run("ls-remote", "--symref", "--", url, "HEAD", *patterns, stop=stop, timeout=timeout)
        folders = "|".join(pattern.removesuffix("*") for pattern in patterns)
        refs = re.findall(rf"^(\w+)\t((?:{folders})[^\s^]+)$", text, re.M)
        head = re.search(r"^ref: refs/heads/(\S+)\tHEAD$", text, re.M)
        return Listing({name: tip for tip, name in refs}, head[1] if head else None)


def _refspecs(names: Sequence[str]) -> list[str]:
    return [f"+{name}:{name}" for name in names]
