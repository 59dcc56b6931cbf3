"""What every part of the stand-in shares: the description, tokens, renames, paging and conditional requests.

A route returns only the fields that matter, and the others that GitHub always sends are filled in. A request
or a reply that departs from the description fails the test when the stand-in is closed.
"""

import hashlib
import itertools
import json
import re
from dataclasses import replace
from urllib.parse import urlencode

from tests.support.fakes.github.description import description
from tests.support.fakes.github.schemas import Violation
from tests.support.fakes.github.tokens import Classic, permission_for
from tests.support.fakes.server import Answer, StandIn, route

REPO = "/repos/acme/quiz"  # routes know it by this name, whatever it is called now
ID = 4711
ASSOCIATIONS = {"maintainer": "MEMBER", "robot": "MEMBER", "reader": "MEMBER", "stranger": "NONE"}


class Api(StandIn):
    def __init__(self):
        self._description = description()
        super().__init__()
        self.violations = []
        self.token = Classic()
        self.roles = {"maintainer": "admin", "robot": "write", "reader": "read", "stranger": "none"}
        self.is_private = True
        self.name, self.former_names = "acme/quiz", set()
        self.page_size = 2
        self._ids = itertools.count(1000)

    def __exit__(self, *error):
        super().__exit__(*error)
        assert not self.violations, "\n".join(self.violations)

    @property
    def account(self):
        return self.token.account

    @property
    def can_push(self):
        """An app has no role. Its permissions alone decide."""
        return self.roles.get(self.account, "write") in ("write", "admin")

    def rename(self, name):
        self.former_names = (self.former_names | {self.name}) - {name}
        self.name = name

    def answer(self, request):
        try:
            if request.path != "/graphql" and not _is_probe(request):
                self._description.operation(self._routed(request)).check_request(request)
            return super().answer(request)
        except Exception as error:
            self.violations.append(f"{request.method} {request.path}: {error!r}")
            return Answer(400, {"message": self.violations[-1]})

    def _apply(self, request):
        if request.path == "/graphql" or not self._is_authenticated(request):  # not in the description
            return super()._apply(request)
        routed = self._routed(request)
        operation = self._description.operation(routed)
        permission = self._permission(operation)
        level = "read" if request.method == "GET" else "write"
        try:
            self._redirect_former_name(request)
            if permission:
                self.token.authorize(permission, level, self.is_private)
            if operation.template.endswith("{repo}/labels") and not self.can_push:
                raise Answer(404, {"message": "Not Found"})
            if _is_probe(request):
                _refuse_if_invalid(operation, request)
            answer = super()._apply(routed)
        except Answer as early:
            answer = early
        body = None if answer.status == 304 else operation.completed(answer.status, answer.body)
        return Answer(answer.status, body, **answer.headers, **self.token.headers(permission, level))

    def _unrouted(self, request):
        if request.path.startswith("/repos/") and not f"{request.path}/".startswith(f"{REPO}/"):
            return Answer(404, {"message": "Not Found"})
        raise Violation("the stand-in lacks this route")

    def _routed(self, request):
        ours = rf"(?i)^/(repositories/{ID}|repos/{re.escape(self.name)})(?=/|$)"
        return replace(request, path=re.sub(ours, REPO, request.path))

    def _permission(self, operation):
        return permission_for(operation.template) if operation.template.startswith("/repos/") else None

    def _redirect_former_name(self, request):
        found = re.fullmatch(r"/repos/([^/]+/[^/]+)(.*)", request.path)
        if found and found[1].lower() in self.former_names:
            query = f"?{urlencode(request.query)}" if request.query else ""
            url = f"{self.url}/repositories/{ID}{found[2]}{query}"
            status = 301 if request.method == "GET" else 307
            raise Answer(status, {"message": "Moved Permanently", "url": url}, Location=url)

    def _written(self, user, **fields):
        return {
            "id": next(self._ids),
            "user": user and {"login": user},
            "author_association": ASSOCIATIONS.get(user, "NONE"),
            **fields,
        }

    def _conditional(self, request, body, salt=None, **headers):
        etag = f'"{hashlib.sha256(json.dumps([body, salt], default=repr).encode()).hexdigest()}"'
        if request.headers.get("If-None-Match") == etag:
            return Answer(304)
        return Answer(200, body, ETag=etag, **headers)

    def _paged(self, request, things, show=lambda thing: thing, within=None, **fields):
        """Answer with one page. `within` is the key of a list that comes in an object, beside `fields`."""
        page, asked = int(request.query.get("page", 1)), min(int(request.query.get("per_page", 30)), 100)
        size = min(asked, self.page_size)
        path = request.path.replace(REPO, f"/repositories/{ID}")
        following = f'<{self.url}{path}?{urlencode(request.query | {"page": page + 1})}>; rel="next"'
        link = {"Link": following} if len(things) > page * size else {}
        shown = list(map(show, things[(page - 1) * size : page * size]))
        body = {"total_count": len(things), within: shown, **fields} if within else shown
        # GitHub's ETag covers the body alone. A client can allow for that only if it can tell a full page.
        return self._conditional(request, body, size < asked and link, **link)

    @route("GET", "/user")
    def user(self, request):
        if self.account.endswith("[bot]"):
            raise Answer(403, {"message": "Resource not accessible by integration"})
        return {"login": self.account}

    @route("POST", "/graphql")
    def graphql(self, request):
        return {"data": self._query(request.body["query"], **request.body["variables"])}

    def _query(self, query, **variables):
        if query != "{ viewer { login } }":
            raise Violation("the stand-in lacks this query")
        return {"viewer": {"login": self.account}}

    @route("GET", f"{REPO}/collaborators/([^/]+)/permission")
    def permission(self, request, login):
        if not self.can_push:
            raise Answer(403, {"message": "Must have push access to view collaborator permission."})
        role = self.roles.get(login.lower())
        if role is None:
            raise Answer(404, {"message": f"{login} is not a user"})
        return self._conditional(request, {"permission": role, "role_name": role, "user": {"login": login}})

    @route("GET", f"{REPO}/branches/main")
    def default_branch(self, request):
        return {"name": "main"}

    @route("GET", REPO)
    def repository(self, request):
        """For an app's token every one of `permissions` is false, whatever it may do."""
        role = self.roles.get(self.account)
        rights = {"admin": role == "admin", "push": role in ("write", "admin"), "pull": role is not None}
        record = {"id": ID, "full_name": self.name, "private": self.is_private, "default_branch": "main"}
        return self._conditional(request, record | {"permissions": rights})


def _is_probe(request):
    """An empty object is how a client learns whether it may write, without writing."""
    return request.method == "POST" and request.body == {}


def _refuse_if_invalid(operation, request):
    try:
        operation.check_request(request)
    except Violation as violation:
        raise Answer(422, {"message": f"Invalid request: {violation}"}) from None
