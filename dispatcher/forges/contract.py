"""What the worker needs from a forge, which hosts a project's pull requests.

A write that timed out is sent again, so the worker looks before it opens a pull request, and `comment` has to
look before it writes. Raise `TrackerError` if the forge fails or does not answer, and `Impossible` for what
can never work.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import ClassVar

from dispatcher.domain.feedback import Feedback
from dispatcher.domain.item import Comment
from dispatcher.trackers.contract import AccessProblem


class PullRequestState(StrEnum):
    OPEN = "open"
    MERGED = "merged"
    CLOSED = "closed"  # without being merged


@dataclass(frozen=True)
class PullRequest:
    url: str  # its page, by which the worker remembers it
    state: PullRequestState
    head: str  # the commit
    author: str
    is_draft: bool = False
    body: str = ""


@dataclass(frozen=True)
class Review:
    """A review or a comment by someone who has write access, unless it has an `ignored_author`."""

    id: str  # unique on its pull request
    feedback: Sequence[Feedback]
    asks_for_changes: bool  # as its verdict. The worker itself looks for `/revise` in the text
    commit: str | None = None  # the one that its line numbers refer to
    ignored_author: str = ""  # who wrote it without write access. It then has no feedback, and asks nothing


@dataclass(frozen=True)
class ForgeAccess:
    url: str  # the API's root
    repo: str  # where pull requests are opened, as "owner/name"
    token_env: str
    setting: str  # where `token_env` is set, for messages
    fork: str | None = None  # where their branches are, if that is not `repo`
    pushed_to: str | None = None  # the name in the project's own URL, if that is on this forge and no fork
    repo_setting: str = "repo"  # the key of the config that names `repo`, for messages
    fork_setting: str = "repo"


class Forge(ABC):
    """Subclass this and name the class in the `dispatcher.forges` entry point group.

    Its methods are called from several threads.
    """

    default_url: ClassVar[str | None] = None
    default_token_env: ClassVar[str]
    opens_from_forks: ClassVar[bool] = False  # whether `find` and `open` go by `ForgeAccess.fork`
    # Regular expressions for the path of a pull request template, in any letter case. The first found counts.
    template_places: ClassVar[Sequence[str]] = tuple(
        rf"{folder}pull_request_template{rest}"
        for rest in (r"\.md", r"(\.txt)?", r"/[^/]+\.md")
        for folder in (r"\.github/", "", "docs/")
    )

    def __init__(self, access: ForgeAccess) -> None:
        self.access = access

    @classmethod
    def git_hosts(cls, api_host: str) -> set[str]:
        """Return the hosts from which the repositories of this API are cloned."""
        return {api_host}

    @abstractmethod
    def check_access(self) -> None:
        """Raise an error unless the token can read the repository."""

    def access_problems(self, *, follow: bool) -> Iterable[AccessProblem]:
        """Return what the worker needs and the token cannot do. Change nothing to find out. Optional."""
        return ()

    def is_same(self, url: str, other: str) -> bool:
        """Return whether two addresses are of one pull request, as after its repository has been renamed."""
        return url == other

    @abstractmethod
    def find(self, branch: str, head: str) -> PullRequest | None:
        """Return the open pull request from this branch, or else a closed one whose commit is `head`."""

    @abstractmethod
    def get(self, url: str) -> PullRequest: ...

    @abstractmethod
    def open(self, branch: str, base: str, title: str, body: str, *, draft: bool) -> PullRequest: ...

    @abstractmethod
    def update(self, url: str, body: str) -> None: ...

    @abstractmethod
    def close_unmerged(self, url: str) -> None: ...

    @abstractmethod
    def comment(self, pull: PullRequest, comment: Comment) -> None:
        """Add a comment, unless the worker has already added one with its key."""

    @abstractmethod
    def reviews(self, pull: PullRequest) -> Sequence[Review]:
        """Return what people with write access have said, oldest first, without the worker's own comments.

        Another's review may be returned with only its `ignored_author`, so that the user is told of it.
        """

    def reply_in_threads(self, pull: PullRequest, replies: Mapping[str, Comment]) -> Collection[str]:
        """Add each reply to its `Feedback.thread`, unless the worker has already put one with its key there.

        Return the threads that now have their reply. The worker reports on the rest in one `comment`.
        """
        return ()

    @abstractmethod
    def failed_checks(self, commit: str) -> Sequence[Feedback]:
        """Return each check whose latest result on the commit is a failure, with its name as the `source`."""

    def job_log(self, commit: str, job: str) -> str:
        """Return the end of the failing step's output, for a failed check that names a `job`.

        It is called only as a revision starts. After a `TrackerError`, that has only the check's `text`.
        """
        return ""

    def close(self) -> None:  # noqa: B027 - a forge may have nothing to close
        """Let go of connections."""
