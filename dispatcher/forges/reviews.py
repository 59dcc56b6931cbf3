"""What people have said on a pull request of GitHub or Gitea, and the worker's replies in its threads."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

from dispatcher.domain.feedback import EarlierComment, Feedback, FeedbackKind, Role
from dispatcher.domain.item import Comment
from dispatcher.domain.text import strip_controls
from dispatcher.forges.comment_text import has_revise_command, visible_text
from dispatcher.forges.contract import Review
from dispatcher.trackers.github_api import Repository
from dispatcher.trackers.http import suppress_status
from dispatcher.trackers.remote_records import marked, unmarked

_HUNK_LINES = 8
_HUNK_LINES_OF_RANGE = 60
# The thread is gone, the server is a Gitea that has no such route, or the account has a pending review.
_CANNOT_REPLY = 404, 405, 422
# Only of people, since GraphQL gives a bot's login without "[bot]", and a person may have the same one.
_REVIEWERS = """query($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) { pullRequest(number: $number) {
    reviews(last: 100) { nodes { authorCanPushToRepository author { ... on User { login } } } }
  } }
}"""


@dataclass(frozen=True)
class _Thread:
    """The comments on one place, oldest first."""

    place: Feedback  # with no text
    comments: Sequence[Any]


class _Dated(NamedTuple):
    at: str  # in ISO 8601
    review: Review


class Reviews(ABC):
    """One look at one pull request's reviews. A subclass supplies what differs between the two APIs."""

    requests_changes: ClassVar[str]  # the states of a review
    only_comments: ClassVar[str]

    def __init__(self, repo: Repository, number: str) -> None:
        self._repo = repo
        self._number = number

    def read(self) -> list[Review]:
        self._repo.refresh_writers()
        in_review: dict[int, list[Feedback]] = defaultdict(list)
        added_later = []
        for thread in self._threads.values():
            for position, comment in enumerate(thread.comments):
                review = self._submitted[comment["pull_request_review_id"]]
                if not (_is_from_a_person(comment) and self._is_writers_comment(comment, review)):
                    continue
                earlier = thread.comments[:position]
                feedback = self._in_thread(thread, comment, earlier)
                if self._came_with(review, comment, earlier):
                    in_review[review["id"]].append(feedback)
                else:
                    reply = Review(f"reply-{comment['id']}", [feedback], asks_for_changes=False)
                    added_later.append(_Dated(comment["created_at"], reply))
        found = *self._formal_reviews(in_review), *added_later, *self._conversation()
        return [each.review for each in sorted(found, key=lambda each: datetime.fromisoformat(each.at))]

    def reply(self, replies: Mapping[str, Comment]) -> set[str]:
        """Add each reply that its thread lacks. Return the threads that then have theirs."""
        answered = set()
        for name, reply in replies.items():
            if thread := self._threads.get(name):
                with suppress_status(*_CANNOT_REPLY):
                    if not any(self._key_of_own(comment) == reply.key for comment in thread.comments):
                        path = f"/pulls/{self._number}/comments/{name}/replies"
                        self._repo.write("POST", path, {"body": marked(reply)})
                    answered.add(name)
        return answered

    @abstractmethod
    def _line_comments(self) -> Iterator[tuple[object, Any]]:
        """Yield each comment on a line or a file, after a value that only its thread shares."""

    @abstractmethod
    def _place(self, comment: Any) -> Feedback:
        """Return what the first comment of a thread is on."""

    def _came_with(self, review: Any, comment: Any, earlier: Sequence[Any]) -> bool:
        """Return whether a comment was submitted with the review under which it is listed."""
        return author_of(comment) == author_of(review)

    def _can_write(self, login: str) -> bool:
        return self._repo.can_write(login)

    def _is_by_writer(self, review: Any) -> bool:
        return self._can_write(author_of(review))

    def _is_writers_comment(self, comment: Any, review: Any) -> bool:
        author = author_of(comment)
        return self._is_by_writer(review) if author == author_of(review) else self._can_write(author)

    @cached_property
    def _submitted(self) -> dict[int, Any]:
        """The reviews by id, oldest first. A token is also shown the draft that its account is writing."""
        reviews = self._repo.each(f"/pulls/{self._number}/reviews")
        return {review["id"]: review for review in reviews if review["state"] != "PENDING"}

    @cached_property
    def _threads(self) -> dict[str, _Thread]:
        """The threads, each by the id of its first comment."""
        submitted = self._submitted  # read first, so that no review is seen without its comments
        grouped = defaultdict(list)
        for group, comment in sorted(self._line_comments(), key=lambda pair: pair[1]["id"]):
            if comment["pull_request_review_id"] in submitted:
                grouped[group].append(comment)
        threads = {str(comments[0]["id"]): comments for comments in grouped.values()}
        return {
            name: _Thread(replace(self._place(comments[0]), thread=name), comments)
            for name, comments in threads.items()
        }

    def _formal_reviews(self, line_comments: Mapping[int, Sequence[Feedback]]) -> Iterator[_Dated]:
        records = [record for record in self._submitted.values() if self._is_by_writer(record)]
        for position, record in enumerate(records):
            feedback = [_said(record)] if record["body"] else []
            feedback += line_comments.get(record["id"], ())
            if record["state"] == "APPROVED":
                counts = any(has_revise_command(each.text) for each in feedback)
            else:
                counts = record["state"] in (self.requests_changes, self.only_comments)
            if feedback and counts and not self._is_withdrawn(record, records[position + 1 :]):
                asks = record["state"] == self.requests_changes
                review = Review(f"review-{record['id']}", feedback, asks, record.get("commit_id"))
                yield _Dated(record["submitted_at"], review)
        for record in self._submitted.values():
            has_remarks = record["state"] in (self.requests_changes, self.only_comments)
            if has_remarks and not self._is_by_writer(record):
                yield from _ignored("review", record, record["submitted_at"])

    def _is_withdrawn(self, review: Any, later_reviews: Sequence[Any]) -> bool:
        """Gitea also dismisses a request when its author makes another, which withdraws nothing."""
        later = [other for other in later_reviews if author_of(other) == author_of(review)]
        is_repeated = any(o["state"] == self.requests_changes and not o.get("dismissed") for o in later)
        is_approved = any(other["state"] == "APPROVED" for other in later)
        return is_approved or bool(review.get("dismissed") and not is_repeated)

    def _conversation(self) -> Iterator[_Dated]:
        for record in self._repo.each(f"/issues/{self._number}/comments"):
            if not _is_from_a_person(record):
                continue
            if self._can_write(author_of(record)):
                comment = Review(f"comment-{record['id']}", [_said(record)], asks_for_changes=False)
                yield _Dated(record["created_at"], comment)
            elif has_revise_command(record["body"]):
                yield from _ignored("comment", record, record["created_at"])

    def _in_thread(self, thread: _Thread, comment: Any, earlier: Sequence[Any]) -> Feedback:
        context = tuple(self._as_seen_by(comment, each) for each in earlier)
        return replace(thread.place, text=comment["body"], source=author_of(comment), earlier=context)

    def _as_seen_by(self, reply: Any, comment: Any) -> EarlierComment:
        """Return a comment that a writer has replied to. Of an outsider's, keep only what the writer saw."""
        author = author_of(comment)
        if self._key_of_own(comment):
            return EarlierComment(Role.WORKER, author, unmarked(comment["body"]).text)
        if self._can_write(author):
            return EarlierComment(Role.WRITER, author, comment["body"])
        edited = datetime.fromisoformat(comment["updated_at"])
        replied = datetime.fromisoformat(reply["created_at"])
        return EarlierComment(
            Role.OUTSIDER, author, "" if edited > replied else visible_text(comment["body"])
        )

    def _key_of_own(self, comment: Any) -> str | None:
        """Anyone can type a marker, so it counts only in a comment from the worker's account."""
        return unmarked(comment["body"]).key if self._repo.is_own_account(author_of(comment)) else None


class GitHubReviews(Reviews):
    """Each reply is wrapped in a review of its own, unless it is part of a larger one."""

    requests_changes = "CHANGES_REQUESTED"
    only_comments = "COMMENTED"

    def _can_write(self, login: str) -> bool:
        return self._repo.can_write(login, if_refused=lambda name: self._reviewers.get(name))

    @cached_property
    def _reviewers(self) -> dict[str, bool]:
        """Whether each reviewer can push. GitHub tells this even to an outsider, who works from a fork."""
        owner, _, name = self._repo.name.partition("/")
        data = self._repo.graphql(_REVIEWERS, owner=owner, name=name, number=int(self._number))
        reviews = data["repository"]["pullRequest"]["reviews"]["nodes"]
        return {r["author"]["login"]: r["authorCanPushToRepository"] for r in reviews if r["author"]}

    def _line_comments(self) -> Iterator[tuple[object, Any]]:
        for comment in self._repo.each(f"/pulls/{self._number}/comments"):
            yield comment.get("in_reply_to_id") or comment["id"], comment

    def _place(self, comment: Any) -> Feedback:
        """The `original_` fields stay as they were when a push moves the lines, or outdates the comment."""
        file = _on_file(comment, comment["original_commit_id"])
        if comment.get("subject_type") == "file":
            return file
        first, last = comment.get("original_start_line"), comment.get("original_line")
        side = comment.get("side")
        first_side = comment.get("start_side") or side
        hunk = _hunk(comment, _HUNK_LINES_OF_RANGE if first else _HUNK_LINES)
        if "LEFT" not in (first_side, side):
            return replace(file, line=last, start_line=first, excerpt=hunk)
        start = f"{_line_of_diff(first, is_old=first_side == 'LEFT')} to " if first else ""
        return replace(file, excerpt=f"On {start}{_line_of_diff(last, is_old=side == 'LEFT')}:\n{hunk}")


class GiteaReviews(Reviews):
    """A reply is listed under the review that began its thread, whoever wrote it and however much later."""

    requests_changes = "REQUEST_CHANGES"
    only_comments = "COMMENT"

    def _line_comments(self) -> Iterator[tuple[object, Any]]:
        """No field names a thread. Its comments have the same line and the same part of the diff."""
        for review in self._submitted.values():
            if review["comments_count"]:
                for comment in self._repo.each(f"/pulls/{self._number}/reviews/{review['id']}/comments"):
                    place = tuple(comment[key] for key in ("path", "position", "original_position"))
                    yield (place, comment["diff_hunk"]), comment

    def _place(self, comment: Any) -> Feedback:
        """A comment's own `commit_id` is the commit that last changed its line, so its review's is used."""
        file = _on_file(comment, self._submitted[comment["pull_request_review_id"]]["commit_id"])
        hunk = _hunk(comment, _HUNK_LINES)
        if old_line := comment["original_position"]:
            return replace(file, excerpt=f"On {_line_of_diff(old_line, is_old=True)}:\n{hunk}")
        return replace(file, line=comment["position"] or None, excerpt=hunk)

    def _came_with(self, review: Any, comment: Any, earlier: Sequence[Any]) -> bool:
        is_reply = any(other["pull_request_review_id"] == review["id"] for other in earlier)
        return not is_reply and super()._came_with(review, comment, earlier)

    def _is_by_writer(self, review: Any) -> bool:
        """Gitea marks a writer's request for changes as official, which any token may read."""
        is_official = review.get("official") and review["state"] == self.requests_changes
        return bool(is_official) or super()._is_by_writer(review)


def _is_from_a_person(comment: Any) -> bool:
    """The worker's own comments are known by their marker, as a maintainer may share its account."""
    return bool(comment["body"]) and unmarked(comment["body"]).key is None


def _ignored(kind: str, record: Any, at: str) -> Iterator[_Dated]:
    if author := author_of(record):
        yield _Dated(at, Review(f"{kind}-{record['id']}", (), asks_for_changes=False, ignored_author=author))


def _said(record: Any) -> Feedback:
    return Feedback(FeedbackKind.COMMENT, record["body"], author_of(record))


def _on_file(comment: Any, commit: str | None) -> Feedback:
    return Feedback(FeedbackKind.COMMENT, "", path=comment["path"], commit=commit or None)


def _line_of_diff(number: int | None, *, is_old: bool) -> str:
    return f"line {number} of the {'old' if is_old else 'new'} file"


def _hunk(comment: Any, lines: int) -> str:
    """Return the end of the diff that a comment is on. It is all that places one on a removed line."""
    return strip_controls("\n".join((comment.get("diff_hunk") or "").splitlines()[-lines:]))


def author_of(record: Any) -> str:
    return str((record.get("user") or {}).get("login", ""))  # a deleted account has none
