"""What every part of the stand-in shares: accounts, paging and conditional requests."""

import hashlib
import itertools
import json
from urllib.parse import urlencode

from tests.support.fakes.server import Answer, StandIn, route

REPO = "/repos/acme/quiz"
ASSOCIATIONS = {"maintainer": "MEMBER", "robot": "MEMBER", "reader": "MEMBER", "stranger": "NONE"}
APP = "quiz-app[bot]"


class Api(StandIn):
    def __init__(self):
        super().__init__()
        self.can_push = True
        self.account = "robot"  # the token's
        self._ids = itertools.count(1000)

    def _written(self, user, **fields):
        return {
            "id": next(self._ids),
            "user": {"login": user},
            "author_association": ASSOCIATIONS.get(user, "NONE"),
            **fields,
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

    @route("GET", REPO)
    def repository(self, request):
        return {"full_name": "acme/quiz"}
