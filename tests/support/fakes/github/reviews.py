"""Reviews of pull requests, and their comments on lines."""

from tests.support.fakes.github.api import REPO
from tests.support.fakes.github.pulls import Pulls
from tests.support.fakes.server import route


class Reviews(Pulls):
    def __init__(self):
        super().__init__()
        self.reviews, self.line_comments = {}, {}

    def review(self, number, user, state, body, lines):
        commit = self._shown_pull(self.pull(number))["head"]["sha"]
        review = self._written(user, state=state, body=body, commit_id=commit)
        self.reviews.setdefault(number, []).append(review)
        self.line_comments.setdefault(number, []).extend(
            self._written(
                user,
                path=path,
                original_line=line,
                side="RIGHT",
                body=text,
                pull_request_review_id=review["id"],
            )
            for path, line, text in lines
        )

    @route("GET", rf"{REPO}/pulls/(\d+)/reviews")
    def list_reviews(self, request, number):
        return self._paged(request, self.reviews.get(number, []))

    @route("GET", rf"{REPO}/pulls/(\d+)/comments")
    def list_line_comments(self, request, number):
        return self._paged(request, self.line_comments.get(number, []))
