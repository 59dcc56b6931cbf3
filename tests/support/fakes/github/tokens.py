"""The kinds of token, and the permission that GitHub's documentation gives each route."""

import re
from dataclasses import dataclass

from tests.support.fakes.github.schemas import Violation
from tests.support.fakes.server import Answer

APP = "quiz-app[bot]"
ACTIONS = "github-actions[bot]"
# By the path after /repos/{owner}/{repo}. A GET needs to read, and any other method to write.
PERMISSIONS = {
    r"|/collaborators(/\{username\}/permission)?": "metadata",
    r"/issues(/.*)?|/labels": "issues",
    r"/pulls(/.*)?": "pull_requests",
    r"/commits/\{ref\}/status(es)?": "statuses",
    r"(/commits/\{ref\})?/check-(runs|suites)(/.*)?": "checks",
    r"/actions/(runs|jobs)(/.*)?": "actions",
    r"/branches(/\{branch\})?|/compare/.*": "contents",
}
USUAL = {
    "contents": "write",
    "issues": "write",
    "pull_requests": "write",
    "statuses": "read",
    "actions": "read",
}


def permission_for(template):
    path = template.removeprefix("/repos/{owner}/{repo}")
    for pattern, permission in PERMISSIONS.items():
        if re.fullmatch(pattern, path):
            return permission
    raise Violation("its permission is missing from PERMISSIONS in tokens.py")


@dataclass
class Classic:
    scopes: tuple = ("repo",)
    account: str = "robot"

    def headers(self, permission, level):
        return {"X-OAuth-Scopes": ", ".join(self.scopes)}

    def authorize(self, permission, level, is_private):
        """Without the scope, GitHub answers as if there were nothing there."""
        is_public_enough = not is_private and (level == "read" or "public_repo" in self.scopes)
        if "repo" not in self.scopes and not is_public_enough:
            raise Answer(404, {"message": "Not Found"})


class Installation:
    """An app's token. With `account=ACTIONS` it is a workflow's. `issues=None` takes a permission away."""

    holder = "integration"

    def __init__(self, account=APP, **permissions):
        self.account = account
        self.permissions = {"metadata": "read", "checks": "read"} | USUAL | permissions

    def headers(self, permission, level):
        return {"X-Accepted-GitHub-Permissions": f"{permission}={level}"} if permission else {}

    def authorize(self, permission, level, is_private):
        """Anyone may read what is public."""
        if self.permissions.get(permission) not in (level, "write") and (is_private or level == "write"):
            raise Answer(403, {"message": f"Resource not accessible by {self.holder}"})


class FineGrained(Installation):
    """A personal token with an app's permissions, except that it cannot be given Checks."""

    holder = "personal access token"

    def __init__(self, account="robot", **permissions):
        super().__init__(account, checks=None, **permissions)


def token_for(test_file):
    """Share the kinds among the suites, so that each kind is run and no suite is run twice."""
    kinds = {
        "test_every_tracker.py": Installation,
        "test_outages.py": FineGrained,
        "test_every_forge.py": FineGrained,
    }
    return kinds.get(test_file, Classic)()
