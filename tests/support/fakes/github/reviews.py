"""Reviews of pull requests, and their threads of comments on lines."""

from tests.support.fakes.github.api import REPO
from tests.support.fakes.github.pulls import Pulls
from tests.support.fakes.server import Answer, route


class Reviews(Pulls):
    def __init__(self):
        super().__init__()
        self.reviews, self.line_comments = {}, {}

    def review(self, number, user, state, body, lines):
        """Each of `lines` is a path, a line, a text and perhaps other fields. Return those comments."""
        if state in ("APPROVED", "CHANGES_REQUESTED"):
            assert user != self.pull(number)["user"]["login"], "an author can only comment"
        commit = self._shown_pull(self.pull(number))["head"]["sha"]
        review = self._written(user, state=state, body=body, commit_id=commit, submitted_at=self._now())
        self.reviews.setdefault(number, []).append(review)
        comments = []
        for path, line, text, *fields in lines:
            place = {"path": path, "original_line": line, "side": "RIGHT", "original_commit_id": commit}
            comment = self._written(user, body=text, pull_request_review_id=review["id"], **place)
            now = self._now()
            comments.append(comment | {"created_at": now, "updated_at": now} | dict(*fields))
        self.line_comments.setdefault(number, []).extend(comments)
        return comments

    def reply(self, number, first, user, text, state="COMMENTED"):
        """A reply has the place of its thread's first comment, and is wrapped in a review of the head."""
        place = {key: first[key] for key in first if key.startswith(("original_", "start_", "side", "diff_"))}
        line = first["path"], first["original_line"], text, place | {"in_reply_to_id": first["id"]}
        return self.review(number, user, state, "", [line])[0]

    def edit_line_comment(self, comment, text):
        comment.update(body=text, updated_at=self._now())

    def _query(self, query, **variables):
        if "authorCanPushToRepository" not in query:
            return super()._query(query, **variables)
        assert f"{variables['owner']}/{variables['name']}" == self.name
        logins = (review["user"]["login"] for review in self.reviews.get(str(variables["number"]), []))
        nodes = [
            {
                "author": {} if login.endswith("[bot]") else {"login": login},
                "authorCanPushToRepository": login.endswith("[bot]")
                or self.roles[login] in ("write", "admin"),
            }
            for login in logins
        ]
        return {"repository": {"pullRequest": {"reviews": {"nodes": nodes}}}}

    def _without_others_drafts(self, number, records, key):
        drafts = {
            r["id"]: r["user"]["login"] for r in self.reviews.get(number, []) if r["state"] == "PENDING"
        }
        return [r for r in records.get(number, []) if drafts.get(r[key], self.account) == self.account]

    @route("GET", rf"{REPO}/pulls/(\d+)/reviews")
    def list_reviews(self, request, number):
        return self._paged(request, self._without_others_drafts(number, self.reviews, "id"))

    @route("GET", rf"{REPO}/pulls/(\d+)/comments")
    def list_line_comments(self, request, number):
        comments = self._without_others_drafts(number, self.line_comments, "pull_request_review_id")
        return self._paged(request, comments)

    @route("POST", rf"{REPO}/pulls/(\d+)/comments/(\d+)/replies")
    def create_reply(self, request, number, comment_id):
        first = next((c for c in self.line_comments.get(number, []) if c["id"] == int(comment_id)), None)
        if not first:
            raise Answer(404, {"message": "Not Found"})
        assert "in_reply_to_id" not in first, "replies to replies are not supported"
        return Answer(201, self.reply(number, first, self.account, request.body["body"]))
