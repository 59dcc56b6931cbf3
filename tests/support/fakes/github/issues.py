"""Issues, with their labels, comments and blockers."""

from datetime import UTC, datetime, timedelta

from tests.support.fakes.github.api import REPO, Api
from tests.support.fakes.server import Answer, route


class Issues(Api):
    def __init__(self):
        super().__init__()
        self.issues, self.comments, self.blockers = {}, {}, {}
        self.transferred = set()

    def issue(self, user="maintainer", **fields):
        number = str(len(self.issues) + 1)
        usual = {
            "title": "Fix the answer",
            "body": None,
            "state": "open",
            "labels": ["dispatcher"],
            "assignees": [],
        }
        times = dict.fromkeys(("created_at", "updated_at"), datetime.now(UTC).isoformat())
        self.issues[number] = self._written(user, number=int(number), **times | usual | fields)
        return number

    def say(self, number, body, user="maintainer"):
        comment = self._written(user, body=body, created_at=self._now())
        self.comments.setdefault(number, []).append(comment)
        return comment

    def _now(self):
        """A time that is later than any given before."""
        return f"{datetime(2026, 1, 1, tzinfo=UTC) + timedelta(seconds=next(self._ids)):%FT%TZ}"

    def _permission(self, operation):
        """A pull request is also an issue, and what is done to it as one needs its own permission."""
        is_pull = "pull_request" in self.issues.get(operation.arguments.get("issue_number"), {})
        return "pull_requests" if is_pull else super()._permission(operation)

    def _find(self, number):
        if number in self.transferred:
            url = f"{self.url}/repos/other/repo/issues/1"
            raise Answer(301, {"message": "Moved Permanently", "url": url}, Location=url)
        if number not in self.issues:
            raise Answer(404, {"message": "Not Found"})
        return self.issues[number]

    def _shown(self, issue):
        blockers = [self.issues[number] for number in self.blockers.get(str(issue["number"]), ())]
        summary = {
            "blocked_by": sum(b["state"] == "open" for b in blockers),
            "total_blocked_by": len(blockers),
        }
        return {
            "repository_url": f"{self.url}/repos/{self.name}",
            **issue,
            "labels": [{"name": name} for name in issue["labels"]],
            "issue_dependencies_summary": summary,
        }

    @route("GET", f"{REPO}/issues")
    def list_issues(self, request):
        state, label = request.query.get("state", "open"), request.query.get("labels")
        labelled = (i for i in self.issues.values() if not label or _spelled(i, label))
        found = [i for i in labelled if state in ("all", i["state"])]
        return self._paged(
            request, found if request.query.get("direction") == "asc" else found[::-1], self._shown
        )

    @route("POST", f"{REPO}/issues")
    def create_issue(self, request):
        return Answer(
            201, self._shown(self.issues[self.issue(self.account, **{"labels": []} | request.body)])
        )

    @route("GET", rf"{REPO}/issues/(\d+)")
    def get_issue(self, request, number):
        return self._conditional(request, self._shown(self._find(number)))

    @route("PATCH", rf"{REPO}/issues/(\d+)")
    def update_issue(self, request, number):
        if len(request.body.get("body", "")) > 65_536:
            raise Answer(422, {"message": "Body is too long"})
        issue, changes = self._find(number), dict(request.body)
        if changes.get("state", issue["state"]) == issue["state"]:
            changes.pop("state_reason", None)
        now = datetime.now(UTC).isoformat()
        if changes.get("state", issue["state"]) != issue["state"]:
            changes["closed_at"] = now if changes["state"] == "closed" else None
        issue.update(changes, updated_at=now)
        return self._shown(self.issues[number])

    @route("POST", rf"{REPO}/issues/(\d+)/labels")
    def add_labels(self, request, number):
        issue = self._find(number)
        if any(len(name) > 50 for name in request.body["labels"]):
            raise Answer(422, {"message": "Validation Failed"})
        issue["labels"] += [n for n in request.body["labels"] if not _spelled(issue, n) and self.can_push]
        return self._shown(self.issues[number])["labels"]

    @route("DELETE", rf"{REPO}/issues/(\d+)/labels/([^/]+)")
    def remove_label(self, request, number, name):
        if not (label := _spelled(self._find(number), name)):
            raise Answer(404, {"message": "Label does not exist"})
        self.issues[number]["labels"].remove(label)
        return []

    @route("GET", rf"{REPO}/issues/(\d+)/comments")
    def list_comments(self, request, number):
        self._find(number)
        return self._paged(request, self.comments.get(number, []))

    @route("POST", rf"{REPO}/issues/(\d+)/comments")
    def create_comment(self, request, number):
        if len(request.body["body"]) > 65_536:
            raise Answer(422, {"message": "Body is too long"})
        return Answer(201, self.say(number, request.body["body"], self.account))

    @route("PATCH", rf"{REPO}/issues/comments/(\d+)")
    def update_comment(self, request, comment_id):
        comment = next(
            c for comments in self.comments.values() for c in comments if c["id"] == int(comment_id)
        )
        comment.update(request.body)
        return comment

    @route("GET", rf"{REPO}/issues/(\d+)/dependencies/blocked_by")
    def list_blockers(self, request, number):
        return self._paged(
            request, [self.issues[other] for other in self.blockers.get(number, ())], self._shown
        )

    @route("POST", rf"{REPO}/issues/(\d+)/dependencies/blocked_by")
    def add_blocker(self, request, number):
        (other,) = (key for key, issue in self.issues.items() if issue["id"] == request.body["issue_id"])
        if other in self.blockers.get(number, ()):
            raise Answer(422, {"message": "Validation failed: Target issue has already been taken"})
        self.blockers[number] = [*self.blockers.get(number, ()), other]
        return Answer(201, self._shown(self.issues[number]))

    @route("DELETE", rf"{REPO}/issues/(\d+)/dependencies/blocked_by/(\d+)")
    def remove_blocker(self, request, number, issue_id):
        rest = [other for other in self.blockers[number] if self.issues[other]["id"] != int(issue_id)]
        if len(rest) == len(self.blockers[number]):
            raise Answer(404, {"message": "Not Found"})
        self.blockers[number] = rest
        return self._shown(self.issues[number])


def _spelled(issue, label):
    """Return the issue's spelling of a label, if it has it in any letter case."""
    return next((name for name in issue["labels"] if name.lower() == label.lower()), None)
