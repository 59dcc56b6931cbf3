"""What GitHub's and Gitea's pull requests have in common."""

import contextlib
import itertools
import re
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

from dispatcher.domain.feedback import Feedback
from dispatcher.domain.item import Comment
from dispatcher.domain.text import clip, strip_controls
from dispatcher.errors import Impossible
from dispatcher.forges.checks import Checks
from dispatcher.forges.contract import Forge, ForgeAccess, PullRequest, PullRequestState, Review
from dispatcher.forges.reviews import Reviews, author_of
from dispatcher.trackers.contract import AccessProblem, BadAnswer
from dispatcher.trackers.github_api import Repository
from dispatcher.trackers.http import HttpStatusError, suppress_status
from dispatcher.trackers.remote_records import marked, unmarked
from dispatcher.trackers.token_check import TokenCheck

_BODY_CHARACTERS = 60_000  # GitHub refuses more than 65,536
_CLOSED_SEARCHED = 50


class RestForge(Forge):
    """A subclass supplies the words and the calls in which the two APIs differ."""

    opens_from_forks = True
    client_type: ClassVar[type[Repository]]
    write_interval: ClassVar[float]
    advice_for_forks: ClassVar[str] = ""  # added when the upstream refuses the token
    reviews_type: ClassVar[type[Reviews]]
    checks_type: ClassVar[type[Checks]]

    def __init__(self, access: ForgeAccess) -> None:
        super().__init__(access)
        self._repo = self._client(access.repo)
        self._head_repo = self._client(access.fork) if access.fork else self._repo  # it has the branches

    def check_access(self) -> None:
        self._repo.read("")
        self._check_is_no_fork()
        if self.access.fork and not self._head_repo.read("").get("fork"):
            raise Impossible(f"{self.access.fork} is not a fork. Set repo to your fork of {self.access.repo}")

    def access_problems(self, *, follow: bool) -> Iterator[AccessProblem]:
        check = TokenCheck(self._repo)
        yield from check.name(self.access.repo, self.access.repo_setting)
        if self.access.fork:
            yield from TokenCheck(self._head_repo).name(self.access.fork, self.access.fork_setting)
        for problem in check.writes("open pull requests", "/pulls"):
            yield replace(problem, text=problem.text + self.advice_for_forks) if self.access.fork else problem
        with reading(self.access):
            yield from self._own_access_problems(check, self._repo.read(""), follow=follow)
        if follow:
            yield from check.accounts()

    def is_same(self, url: str, other: str) -> bool:
        first, second = _address(url), _address(other)
        is_same_place = (first.site, first.number) == (second.site, second.number)
        return is_same_place and self._repo.is_called(first.repo) and self._repo.is_called(second.repo)

    def find(self, branch: str, head: str) -> PullRequest | None:
        """Check each pull request's own branch and repository, since Gitea ignores the filter `head`."""
        query = {"head": f"{self._head_repo.refresh_name().partition('/')[0]}:{branch}"}
        with reading(self.access):
            for record in self._repo.each("/pulls", state="open", **query):
                if self._is_from(record, branch):
                    return _pull_request(record)
            for record in itertools.islice(
                self._repo.each("/pulls", state="closed", **query), _CLOSED_SEARCHED
            ):
                if self._is_from(record, branch) and record["head"]["sha"] == head:
                    return _pull_request(record)
        return None

    def get(self, url: str) -> PullRequest:
        """The result keeps this address after a rename, since the worker knows the pull request by it."""
        name = _address(url).repo
        if name and self._repo.is_called(name):  # else the project has moved to another repository since
            with reading(self.access):
                pull = _pull_request(self._repo.read(f"/pulls/{_number(url)}"))
            if self.is_same(url, pull.url):
                return replace(pull, url=url)
        raise Impossible(f"{url} is not a pull request of {self.access.repo}")

    def open(self, branch: str, base: str, title: str, body: str, *, draft: bool) -> PullRequest:
        self._check_is_no_fork()
        head = self._head_in_fork(branch) if self.access.fork else {"head": branch}
        fields = {"title": title, "base": base, "body": _fit(body), "draft": draft, **head}
        try:
            with reading(self.access):
                return _pull_request(self._repo.write("POST", "/pulls", fields))
        except HttpStatusError as error:
            if self._can_never_open(error):
                raise Impossible(str(error)) from None
            raise

    def update(self, url: str, body: str) -> None:
        self._repo.write("PATCH", f"/pulls/{_number(url)}", {"body": _fit(body)})

    def close_unmerged(self, url: str) -> None:
        self._repo.write("PATCH", f"/pulls/{_number(url)}", {"state": "closed"})

    def comment(self, pull: PullRequest, comment: Comment) -> None:
        path = f"/issues/{_number(pull.url)}/comments"
        with reading(self.access):  # anyone can type a marker, so it counts only in the worker's own comments
            own = (record for record in self._repo.each(path) if self._repo.is_own_account(author_of(record)))
            if all(unmarked(record["body"] or "").key != comment.key for record in own):
                self._repo.write("POST", path, {"body": marked(comment)})

    def reviews(self, pull: PullRequest) -> list[Review]:
        with reading(self.access):
            return self.reviews_type(self._repo, _number(pull.url)).read()

    def reply_in_threads(self, pull: PullRequest, replies: Mapping[str, Comment]) -> set[str]:
        with reading(self.access):
            return self.reviews_type(self._repo, _number(pull.url)).reply(replies)

    def failed_checks(self, commit: str) -> list[Feedback]:
        with reading(self.access):
            return self.checks_type(self._repo, commit).failed()

    def job_log(self, commit: str, job: str) -> str:
        with reading(self.access):
            return self.checks_type(self._repo, commit).job_log(job)

    def close(self) -> None:
        self._repo.http.close()
        self._head_repo.http.close()

    @abstractmethod
    def _own_access_problems(
        self, check: TokenCheck, repository: Any, *, follow: bool
    ) -> Iterator[AccessProblem]:
        """Check what only this forge needs. `repository` is its record of the repository."""

    @abstractmethod
    def _can_never_open(self, error: HttpStatusError) -> bool: ...

    def _client(self, name: str) -> Repository:
        access = self.access
        return self.client_type(access.url, name, access.token_env, access.setting, self.write_interval)

    def _head_in_fork(self, branch: str) -> dict[str, object]:
        """Return the fields that name a branch of the fork as a new pull request's head."""
        return {"head": f"{self._head_repo.owner}:{branch}"}

    def _check_is_no_fork(self) -> None:
        """Refuse a fork that is not set up as one. Its base may be stale, and its readers are strangers."""
        name = self.access.pushed_to
        with suppress_status(301, 403, 404):  # the token may be for the one repository alone
            if (
                name
                and not self._repo.is_called(name)
                and self._repo.http.read(f"/repos/{name}", dict)["fork"]
            ):
                raise Impossible(
                    f"{name} is a fork. To open pull requests on {self.access.repo}, "
                    "set the project's `upstream` to the URL of that repository"
                )

    def _is_from(self, record: Any, branch: str) -> bool:
        head = record["head"]
        repository = (head.get("repo") or {}).get("full_name", "")
        return bool(head["ref"] == branch and repository.lower() == self._head_repo.name.lower())


@contextlib.contextmanager
def reading(access: ForgeAccess) -> Iterator[None]:
    """Report a record that lacks a field as the forge's bad answer."""
    try:
        yield
    except (KeyError, TypeError, AttributeError) as error:
        raise BadAnswer(f"{access.url} sent a record that cannot be read ({error!r})") from None


def _pull_request(record: Any) -> PullRequest:
    if record.get("merged_at"):
        state = PullRequestState.MERGED
    else:
        state = PullRequestState.OPEN if record["state"] == "open" else PullRequestState.CLOSED
    return PullRequest(
        record["html_url"],
        state,
        record["head"]["sha"],
        author_of(record),
        bool(record.get("draft")),
        record.get("body") or "",
    )


class _Address(NamedTuple):
    site: str
    repo: str
    number: str


def _address(url: str) -> _Address:
    """Split such as https://github.com/acme/quiz/pull/7. Another kind of forge's address has empty parts."""
    found = re.fullmatch(r"(.+)/([\w.-]+/[\w.-]+)/pulls?/(\d+)", url.lower())
    return _Address(*found.groups()) if found else _Address("", "", "")


def _number(url: str) -> str:
    return _address(url).number


def _fit(body: str) -> str:
    return clip(strip_controls(body), _BODY_CHARACTERS)
