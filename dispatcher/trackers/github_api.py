"""One repository on GitHub's REST API: paging, conditional requests, renames, and who may write to it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, TypeVar
from urllib.parse import quote, urlencode, urljoin

import requests
from loguru import logger

from dispatcher.domain.text import one_line
from dispatcher.trackers.contract import BadAnswer, TrackerError
from dispatcher.trackers.http import HttpClient, HttpStatusError, suppress_status

_HEADERS = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
_PAGE = 100
_MOST_CACHED = 1000
_REDIRECTS = 301, 307, 308
_MOST_REDIRECTS = 5
# Every workflow's token has this account, also one that copies a stranger's text into an issue.
_SHARED_ACCOUNT = "github-actions[bot]"

T = TypeVar("T")


@dataclass(frozen=True)
class _Page:
    etag: str | None
    value: Any
    next: str | None


class Repository:
    advice_on_permissions: ClassVar = (
        "GitHub tells only an account that has write access itself, except of a pull request's reviewers."
    )

    def __init__(self, url: str, name: str, token_env: str, setting: str, write_interval: float) -> None:
        self.http = HttpClient(url, token_env, setting, _HEADERS, write_interval)
        self.name = name  # as "owner/name". It follows a rename once a request has met it
        self._writers: dict[str, bool | None] = {}
        self._warned_of: set[str] = set()
        self._other_names: set[str] = set()
        self._cache: dict[str, _Page] = {}

    @property
    def owner(self) -> str:
        return self.name.partition("/")[0]

    def get(self, path: str, *, stream: bool = False) -> requests.Response:
        return self._at_current_name(lambda root: self.http.get(root + path, stream=stream))

    def read(self, path: str) -> Any:
        return self._at_current_name(lambda root: self._page(root + path, dict)).value

    def each(self, path: str, within: str | None = None, **query: str) -> Iterator[Any]:
        """Yield every entry of a listing, page by page. `within` is the key of a list inside an object."""
        first = f"{path}?{urlencode({**query, 'per_page': _PAGE})}"
        shape = dict if within else list
        page = self._at_current_name(lambda root: self._page(root + first, shape))
        while True:
            yield from page.value[within] if within else page.value
            if not page.next:
                return
            page = self._page(page.next, shape)

    def write(self, method: str, path: str, body: object = None) -> Any:
        return self._at_current_name(lambda root: self.http.write(method, root + path, body))

    def refresh_name(self) -> str:
        """Ask what the repository is called now, and return that."""
        self.name = self._current_name(self.name)
        return self.name

    def is_called(self, name: str) -> bool:
        """Return whether this is the repository's name, or was until it was renamed or transferred."""
        if name.lower() not in {self.name.lower(), *self._other_names}:
            with suppress_status(404):
                if self._current_name(name).lower() == self.refresh_name().lower():
                    self._other_names.add(name.lower())
        return name.lower() in {self.name.lower(), *self._other_names}

    def refresh_writers(self) -> None:
        """Forget who has write access, so that `can_write` asks again."""
        self._writers = {}

    def can_write(self, login: str | None, if_refused: Callable[[str], bool | None] = lambda _: None) -> bool:
        """Return whether the account is known to have write access, or is the worker's own.

        `if_refused` is another way to find out, which returns None if it cannot tell either.
        """
        if not login:  # the account has been deleted
            return False
        answer = self._is_writer(login)
        if answer or (login != _SHARED_ACCOUNT and self.is_own_account(login)):
            return True
        if answer is None:
            answer = if_refused(login)
        if answer is None and login not in self._warned_of:
            self._warned_of.add(login)
            logger.warning(
                "the token may not ask whether {} can write to {}, so they count as an outsider. {}",
                one_line(login),
                self.name,
                self.advice_on_permissions,
            )
        return bool(answer)

    def why_not_writer(self, login: str | None) -> str:
        """Return a clause that says why `can_write` is false for the account."""
        if not login:
            return "the account has been deleted"
        if login == _SHARED_ACCOUNT:
            return f"any workflow can write as {login}"
        if self._is_writer(login) is None:
            return f"the token may not ask whether {login} has write access"
        return f"{login} has no write access"

    def ask_if_writer(self, login: str) -> bool | None:
        """Return None if the server refuses. `author_association` cannot tell: a member may be read-only."""
        try:
            permission = self.read(f"/collaborators/{quote(login, safe='')}/permission").get("permission")
        except HttpStatusError as error:
            if error.status not in (403, 404):
                raise
            return None if error.status == 403 else False  # 404 is for a name that is not a user's
        return permission in ("write", "admin", "owner")

    def is_own_account(self, login: str | None) -> bool:
        return login == self.account

    @cached_property
    def account(self) -> str:
        """The login of the token's account. An app's token may ask for it only through GraphQL."""
        with suppress_status(403):
            return str(self.http.read("/user", dict)["login"])
        return str(self.graphql("{ viewer { login } }")["viewer"]["login"])

    def graphql(self, query: str, **variables: object) -> Any:
        """GitHub Enterprise Server has it at /api/graphql, beside /api/v3. At a root, ".." is ignored."""
        match self.http.write("POST", "/../graphql", {"query": query, "variables": variables}):
            case {"errors": errors}:
                raise BadAnswer(f"{self.http.url} refused a query: {one_line(str(errors), 300)}")
            case {"data": dict(data)}:
                return data
        raise BadAnswer(f"{self.http.url} did not answer a query as expected")

    def _is_writer(self, login: str) -> bool | None:
        name = login.lower()
        if name == self.owner.lower():
            return True
        if name.endswith("[bot]"):  # an app is never a collaborator
            return False
        writers = self._writers  # another thread may replace it
        if name not in writers:
            is_refused = None in writers.values()  # asking again would only use up the rate limit
            writers[name] = None if is_refused else self.ask_if_writer(login)
        return writers[name]

    def _at_current_name(self, send: Callable[[str], T]) -> T:
        """Send a request with the repository's path, and once more if that has changed.

        The redirect itself is not followed, since that of a transferred issue leads to another repository.
        """
        name = self.name
        try:
            return send(f"/repos/{name}")
        except HttpStatusError as error:
            if error.status not in _REDIRECTS or self.refresh_name() == name:
                raise
        return send(f"/repos/{self.name}")

    def _current_name(self, name: str) -> str:
        path = f"/repos/{name}"
        for _ in range(_MOST_REDIRECTS):
            try:
                return str(self._page(path, dict).value.get("full_name", name))
            except HttpStatusError as error:
                if error.status not in _REDIRECTS:
                    raise
                path = self._own_path(urljoin(self.http.url + path, error.headers.get("Location")))
        raise TrackerError(f"{self.http.url} redirects {name} without end")

    def _own_path(self, url: str) -> str:
        """Return the path of an address that the server gave. The token goes to no other host."""
        if not url.startswith(f"{self.http.url}/"):
            raise TrackerError(f"{self.http.url} points to {one_line(url, 200)}, where its token is not sent")
        return url.removeprefix(self.http.url)

    def _page(self, path: str, shape: type) -> _Page:
        """Fetch a page, conditionally if it is cached, since a 304 does not count against the rate limit."""
        page = self._cache.pop(path, None)
        # A full last page is unchanged when another has appeared behind it, and only its Link would say so.
        may_grow = page and shape is list and len(page.value) == _PAGE and not page.next
        response = self.http.get(
            path, {"If-None-Match": page.etag} if page and page.etag and not may_grow else None
        )
        if response.status_code != 304 or page is None:
            link = response.links.get("next", {}).get("url")
            page = _Page(
                response.headers.get("ETag"),
                self.http.parse(response, shape),
                link and self._own_path(link),
            )
        self._cache[path] = page
        if len(self._cache) > _MOST_CACHED:
            self._cache.pop(next(iter(self._cache.copy())), None)
        return page
