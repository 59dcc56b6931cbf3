"""What people have said on a pull request of GitHub or Gitea."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar

from dispatcher.domain.feedback import Feedback, FeedbackKind
from dispatcher.domain.text import strip_controls
from dispatcher.forges.contract import PullRequest, Review
from dispatcher.trackers.github_api import Repository
from dispatcher.trackers.remote_records import unmarked

_HUNK_LINES = 8


class Reviews(ABC):
    """One look at one pull request's reviews. A subclass supplies what differs between the two APIs."""

    requests_changes: ClassVar[str]  # the states of a review
    comments: ClassVar[str]

    def __init__(self, repo: Repository, pull: PullRequest, number: str) -> None:
        self._repo = repo
        self._pull = pull
        self._number = number

    def read(self) -> list[Review]:
        self._repo.refresh_writers()
        return [*self._formal_reviews(), *self._conversation()]

    @abstractmethod
    def _line_comments(self, number: str, review: Any) -> Iterator[tuple[Any, int | None]]:
        """Yield each comment of a review, with its line in the new file if it has one there."""

    def _is_writer(self, record: Any) -> bool:
        return self._repo.can_write(_login(record))

    def _formal_reviews(self) -> Iterator[Review]:
        """A pull request's author cannot request changes, so from that account a commenting review does."""
        number = self._number
        records = [
            record for record in self._repo.each(f"/pulls/{number}/reviews") if self._is_writer(record)
        ]
        for position, record in enumerate(records):
            author = _login(record)
            later = [other for other in records[position + 1 :] if _login(other) == author]
            # Gitea also dismisses a request when its author makes another, which withdraws nothing.
            is_repeated = any(o["state"] == self.requests_changes and not o.get("dismissed") for o in later)
            is_approved = any(other["state"] == "APPROVED" for other in later)
            is_withdrawn = is_approved or (record.get("dismissed") and not is_repeated)
            if is_withdrawn or record["state"] not in (self.requests_changes, self.comments):
                continue
            feedback = [Feedback(FeedbackKind.COMMENT, record["body"], author)] if record["body"] else []
            feedback += (
                Feedback(FeedbackKind.COMMENT, comment["body"], author, comment["path"], line, _hunk(comment))
                for comment, line in self._line_comments(number, record)
            )
            asks = record["state"] == self.requests_changes or author == self._pull.author
            yield Review(f"review-{record['id']}", feedback, asks and bool(feedback), record.get("commit_id"))

    def _conversation(self) -> Iterator[Review]:
        """The worker's own comments are known by their marker, as a maintainer may share its account."""
        for record in self._repo.each(f"/issues/{self._number}/comments"):
            if record["body"] and unmarked(record["body"]).key is None and self._is_writer(record):
                feedback = Feedback(FeedbackKind.COMMENT, record["body"], _login(record))
                yield Review(f"comment-{record['id']}", [feedback], asks_for_changes=False)


class GitHubReviews(Reviews):
    requests_changes = "CHANGES_REQUESTED"
    comments = "COMMENTED"

    def _line_comments(self, number: str, review: Any) -> Iterator[tuple[Any, int | None]]:
        """Only the listing of all comments has their lines. `original_line` is in the review's commit."""
        for comment in self._repo.each(f"/pulls/{number}/comments"):
            if comment["pull_request_review_id"] == review["id"]:
                yield comment, None if comment.get("side") == "LEFT" else comment.get("original_line")


class GiteaReviews(Reviews):
    requests_changes = "REQUEST_CHANGES"
    comments = "COMMENT"

    def _is_writer(self, record: Any) -> bool:
        """Gitea marks a writer's request for changes as official, which any token may read."""
        return bool(
            record.get("official") and record["state"] == self.requests_changes
        ) or super()._is_writer(record)

    def _line_comments(self, number: str, review: Any) -> Iterator[tuple[Any, int | None]]:
        if review["comments_count"]:
            for comment in self._repo.each(f"/pulls/{number}/reviews/{review['id']}/comments"):
                yield comment, comment["position"] or None


def _hunk(comment: Any) -> str:
    """Return the end of the diff that a comment is on. It is all that places one on a removed line."""
    return strip_controls("\n".join((comment.get("diff_hunk") or "").splitlines()[-_HUNK_LINES:]))


def _login(record: Any) -> str:
    return str((record.get("user") or {}).get("login", ""))  # a deleted account has none
