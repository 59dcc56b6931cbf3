"""Commits as the maintainer's own git makes them: with their identity, their signature and any sign-off."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

from dispatcher.domain.commit_subject import subject_of, with_subject
from dispatcher.domain.plan import Person
from dispatcher.repository import merges
from dispatcher.repository.git import WORKER, GitError
from dispatcher.repository.mirror import Mirror
from dispatcher.repository.objects import commit_text


class NotSigned(GitError):
    """The maintainer's git signs its commits, and could not sign this one."""


def identity(mirror: Mirror, role: str = "AUTHOR") -> Person | None:
    """Return who the maintainer's git would name, or None if it would ask them to say who they are."""
    try:
        return _person(mirror.user.git.as_user("var", f"GIT_{role}_IDENT"))
    except GitError:
        return None


@dataclass(frozen=True)
class Commit:
    """A commit object, parsed."""

    tree: str
    parents: tuple[str, ...]
    author: Person
    date: str
    committer: Person
    is_signed: bool
    message: str

    @classmethod
    def read(cls, mirror: Mirror, commit: str) -> "Commit":
        head, _, message = mirror.git("cat-file", "commit", commit).partition("\n\n")
        lines = [line.partition(" ")[::2] for line in head.split("\n")]
        fields = dict(lines)
        return cls(
            tree=fields["tree"],
            parents=tuple(value for key, value in lines if key == "parent"),
            author=_person(fields["author"]),
            date=fields["author"].rpartition("> ")[2],
            committer=_person(fields["committer"]),
            is_signed=any(key.startswith("gpgsig") for key in fields),
            message=f"{message}\n",
        )

    @property
    def is_from_a_run(self) -> bool:
        return self.author == WORKER or re.search("^Dispatcher-Run: ", self.message, re.MULTILINE) is not None


class Maintainer:
    """Makes commits in a mirror as the maintainer. Only `accept` uses this, since signing may prompt.

    For the same reason, a commit that is asked for twice is made once.
    """

    def __init__(self, mirror: Mirror, *, signoff: bool, may_sign: bool = True) -> None:
        self._mirror = mirror
        self._signoff = signoff or mirror.project.signoff
        self._signs = may_sign and mirror.user.is_on("commit.gpgsign")
        self._commit = cache(self._new_commit)

    @cached_property
    def author(self) -> Person | None:
        return identity(self._mirror)

    def commit(self, tree: str, parents: Sequence[str], message: str, lane: str) -> str:
        return self._commit(tree, tuple(parents), self._with_trailers(message, lane), self.author or WORKER)

    def adopt(
        self, work: str, tip: str, lane: str, reword: Callable[[str], str], message: str | None = None
    ) -> str:
        """Return `work` with each commit of a run that `tip` lacks made as the maintainer would make it.

        A commit that was already made that way is kept. A person's commit keeps its author and its message.
        `reword` gives the subject of each of ours, and `message` replaces the message of `work` itself.
        """
        remade: dict[str, str] = {}
        for name in self._mirror.git("rev-list", "--reverse", "--topo-order", work, f"^{tip}").split():
            old = Commit.read(self._mirror, name)
            parents = tuple(remade.get(parent, parent) for parent in old.parents)
            text = old.message
            if message and name == work:
                text = message
            elif old.is_from_a_run:
                text = with_subject(text, reword(subject_of(text)))
            author = old.author
            is_properly_committed = old.committer != WORKER  # `rebased` leaves the worker as the committer
            if old.is_from_a_run:
                text = self._with_trailers(text, lane)
                author = self.author or author
                is_properly_committed = old.committer == self._committer and (
                    old.is_signed or not self._signs
                )
            if not is_properly_committed or (parents, text, author) != (old.parents, old.message, old.author):
                remade[name] = self._commit(old.tree, parents, text, author, old.date)
        return remade.get(work, work)

    @cached_property
    def _committer(self) -> Person:
        return identity(self._mirror, "COMMITTER") or WORKER

    def _with_trailers(self, message: str, lane: str) -> str:
        trailers = ["--if-exists=doNothing", f"--trailer=Dispatcher-Lane: {lane}"]
        if self._signoff:
            trailers += "--if-exists=addIfDifferent", f"--trailer=Signed-off-by: {self._committer}"
        return self._mirror.git("interpret-trailers", "--no-divider", *trailers, stdin=message) + "\n"

    def _new_commit(
        self, tree: str, parents: Sequence[str], message: str, author: Person, date: str = ""
    ) -> str:
        """Make a commit with the git settings of the maintainer's clone, and store it in the mirror."""
        env = {
            "GIT_OBJECT_DIRECTORY": str(self._mirror.path / "objects"),
            "GIT_AUTHOR_NAME": author.name,
            "GIT_AUTHOR_EMAIL": author.email,
            "GIT_COMMITTER_NAME": self._committer.name,
            "GIT_COMMITTER_EMAIL": self._committer.email,
        }
        if date:
            env["GIT_AUTHOR_DATE"] = f"@{date}"
        options = [word for parent in parents for word in ("-p", parent)]
        if self._signs:
            options.append("--gpg-sign")
        try:
            return self._mirror.user.git.as_user(
                "commit-tree", *options, tree, stdin=message, env=env, at_terminal=True
            )
        except GitError as error:
            raise NotSigned(str(error)) if self._signs else error from None


def rebased(mirror: Mirror, work: str, onto: str, without: Sequence[str]) -> str | None:
    """Replay on `onto` the commits of `work` that are not in `without`. Return None on a conflict."""
    options = "--reverse", "--topo-order", "--no-merges"
    for name in mirror.git("rev-list", *options, work, "--not", onto, *without).split():
        old = Commit.read(mirror, name)
        merge = merges.rebase_tree(mirror, name, onto, old.parents)
        if not merge.is_clean:
            return None
        text = commit_text(
            merge.tree, [onto], f"{old.author} {old.date}", f"{WORKER} {old.date}", old.message
        )
        onto = mirror.git("hash-object", "-t", "commit", "-w", "--stdin", stdin=text)
    return onto


def _person(ident: str) -> Person:
    name, _, rest = ident.partition("<")
    return Person(name.strip(), rest.partition(">")[0])
