"""A stand-in for the repository acme/quiz on GitHub, written from the REST API's documentation."""

import hashlib
import itertools
import json
from datetime import UTC, datetime
from urllib.parse import urlencode

from tests.support.app import git
from tests.support.fakes.server import Answer, StandIn, route

REPO = "/repos/acme/quiz"
ASSOCIATIONS = {"maintainer": "MEMBER", "robot": "MEMBER", "reader": "MEMBER", "stranger": "NONE"}
APP = "quiz-app[bot]"


class GitHub(StandIn):
    def __init__(self):
        super().__init__()
        self.issues, self.comments, self.blockers, self.pulls = {}, {}, {}, []
        self.reviews, self.line_comments, self.statuses, self.check_runs, self.annotations = (
            {},
            {},
            {},
            {},
            {},
        )
        self.can_push = self.has_drafts = True
        self.git_dir = None  # where the branches of its pull requests are
        self.account = "robot"  # the token's
        self._ids = itertools.count(1000)

    def _written(self, user, **fields):
        return {
            "id": next(self._ids),
            "user": {"login": user},
            "author_association": ASSOCIATIONS.get(user, "NONE"),
            **fields,
        }

    def issue(self, user="maintainer", **fields):
        number = str(len(self.issues) + 1)
        usual = {
            "title": "Fix the answer",
            "body": None,
            "state": "open",
            "labels": ["dispatcher"],
            "assignees": [],
        }
        self.issues[number] = self._written(
            user, number=int(number), created_at=datetime.now(UTC).isoformat(), **usual | fields
        )
        return number

    def say(self, number, body, user="maintainer"):
        self.comments.setdefault(number, []).append(comment := self._written(user, body=body))
        return comment

    def _find(self, number):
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
            **issue,
            "labels": [{"name": name} for name in issue["labels"]],
            "issue_dependencies_summary": summary,
        }

    def _conditional(self, request, body, **headers):
        """The ETag covers the body alone, and not the Link."""
        etag = f'"{hashlib.sha256(json.dumps(body).encode()).hexdigest()}"'
        if request.headers.get("If-None-Match") == etag:
            return Answer(304)
        return Answer(200, body, ETag=etag, **headers)

    def _paged(self, request, things, show=lambda thing: thing):
        page, size = int(request.query.get("page", 1)), min(int(request.query.get("per_page", 30)), 100)
        following = f'<{self.url}{request.path}?{urlencode(request.query | {"page": page + 1})}>; rel="next"'
        link = {"Link": following} if len(things) > page * size else {}
        return self._conditional(request, list(map(show, things[(page - 1) * size : page * size])), **link)

    @route("GET", "/user")
    def user(self, request):
        if self.account == APP:
            raise Answer(403, {"message": "Resource not accessible by integration"})
        return {"login": self.account}

    @route("GET", f"{REPO}/collaborators")
    def collaborators(self, request):
        rights = {"maintainer": True, "robot": True, "reader": False}
        return self._paged(
            request, [{"login": name, "permissions": {"push": push}} for name, push in rights.items()]
        )

    @route("GET", f"{REPO}/issues")
    def list_issues(self, request):
        state, label = request.query.get("state", "open"), request.query["labels"]
        found = [i for i in self.issues.values() if state in ("all", i["state"]) and label in i["labels"]]
        return self._paged(
            request, found if request.query.get("direction") == "asc" else found[::-1], self._shown
        )

    @route("POST", f"{REPO}/issues")
    def create_issue(self, request):
        return Answer(201, self._shown(self.issues[self.issue("robot", **{"labels": []} | request.body)]))

    @route("GET", rf"{REPO}/issues/(\d+)")
    def get_issue(self, request, number):
        return self._conditional(request, self._shown(self._find(number)))

    @route("PATCH", rf"{REPO}/issues/(\d+)")
    def update_issue(self, request, number):
        if len(request.body.get("body", "")) > 65_536:
            raise Answer(422, {"message": "Body is too long"})
        self._find(number).update(request.body)
        return self._shown(self.issues[number])

    @route("POST", rf"{REPO}/issues/(\d+)/labels")
    def add_labels(self, request, number):
        labels = self._find(number)["labels"]
        labels += [name for name in request.body["labels"] if name not in labels and self.can_push]
        return self._shown(self.issues[number])["labels"]

    @route("DELETE", rf"{REPO}/issues/(\d+)/labels/([^/]+)")
    def remove_label(self, request, number, name):
        if name not in self._find(number)["labels"]:
            raise Answer(404, {"message": "Label does not exist"})
        self.issues[number]["labels"].remove(name)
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
        return Answer(201, {})

    @route("DELETE", rf"{REPO}/issues/(\d+)/dependencies/blocked_by/(\d+)")
    def remove_blocker(self, request, number, issue_id):
        rest = [other for other in self.blockers[number] if self.issues[other]["id"] != int(issue_id)]
        if len(rest) == len(self.blockers[number]):
            raise Answer(404, {"message": "Not Found"})
        self.blockers[number] = rest
        return self._shown(self.issues[number])

    @route("GET", REPO)
    def repository(self, request):
        return {"full_name": "acme/quiz"}

    def _shown_pull(self, pull):
        """A closed pull request keeps the commit that it had. Deleting its branch closes it."""
        if pull["state"] == "open" and self.git_dir:
            sha = git(self.git_dir, "for-each-ref", "--format=%(objectname)", f"refs/heads/{pull['head']}")
            pull.update({"sha": sha} if sha else {"state": "closed"})
        head = {"ref": pull["head"], "sha": pull.get("sha", ""), "repo": {"full_name": "acme/quiz"}}
        return {**pull, "head": head, "base": {"ref": pull["base"]}}

    def pull(self, number):
        return next(pull for pull in self.pulls if pull["number"] == int(number))

    @route("GET", f"{REPO}/pulls")
    def list_pulls(self, request):
        state, head = request.query["state"], request.query["head"]
        found = [pull for pull in self.pulls if (pull["state"], f"acme:{pull['head']}") == (state, head)]
        return self._paged(request, found, self._shown_pull)

    @route("POST", f"{REPO}/pulls")
    def create_pull(self, request):
        """Unlike the real one it accepts a second for the same branch, so that a test would see it."""
        if request.body["draft"] and not self.has_drafts:
            raise Answer(422, {"message": "Draft pull requests are not supported in this repository."})
        number = int(self.issue("robot", labels=[], pull_request={}))
        address = f"{self.url}/acme/quiz/pull/{number}"
        self.pulls.append(
            self._written("robot", **request.body, number=number, state="open", html_url=address)
        )
        return Answer(201, self._shown_pull(self.pulls[-1]))

    @route("GET", rf"{REPO}/pulls/(\d+)")
    def get_pull(self, request, number):
        return self._conditional(request, self._shown_pull(self.pull(number)))

    @route("PATCH", rf"{REPO}/pulls/(\d+)")
    def update_pull(self, request, number):
        self._shown_pull(self.pull(number))
        self.pull(number).update(request.body)
        return self._shown_pull(self.pull(number))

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

    @route("GET", rf"{REPO}/commits/(\w+)/status")
    def combined_status(self, request, commit):
        return {"statuses": list(self.statuses.get(commit, {}).values())}

    @route("GET", rf"{REPO}/commits/(\w+)/check-runs")
    def list_check_runs(self, request, commit):
        return {"check_runs": self.check_runs.get(commit, [])}

    @route("GET", rf"{REPO}/check-runs/(\d+)/annotations")
    def list_annotations(self, request, run_id):
        return self._paged(request, self.annotations[int(run_id)])
