"""One repository on GitHub's REST API: paging, conditional requests, and who may write to it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar
from urllib.parse import urlencode, urljoin

import requests

from dispatcher.domain.text import one_line
from dispatcher.trackers.contract import TrackerError
from dispatcher.trackers.http import HttpClient, HttpStatusError, suppress_status

_HEADERS = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
_PAGE = 100
_MOST_CACHED = 1000
_REDIRECTS = 301, 307, 308

T = TypeVar("T")


@dataclass(frozen=True)
class _Page:
    etag: str | None
    value: Any
    next: str | None


class Repository:
    def __init__(self, url: str, name: str, token_env: str, setting: str, write_interval: float) -> None:
        self.http = HttpClient(url, token_env, setting, _HEADERS, write_interval)
        self.name = name  # as "owner/name". It follows a rename once a request has met it
        self._writers: dict[str, bool] = {}
        self._cache: dict[str, _Page] = {}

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
        if name.lower() == self.name.lower():
            return True
        with suppress_status(403, 404):
            return self._current_name(name).lower() == self.refresh_name().lower()
        return False

    def refresh_writers(self) -> None:
        """Fetch who has write access. `author_association` cannot tell, as a member may be read-only."""
        people = []
        with suppress_status(403, 404):  # then only the owner is known to have it
            people = list(self.each("/collaborators"))
        self._writers = {p["login"].lower(): bool(p.get("permissions", {}).get("push")) for p in people}

    def can_write(self, login: str | None) -> bool:
        """Return whether the account had write access at the last `refresh_writers`."""
        name = (login or "").lower()
        return name == self.name.partition("/")[0].lower() or self._writers.get(name, False)

    def is_own_account(self, login: str | None) -> bool:
        """Return whether the token belongs to this account.

        An app's token may not ask who it is. Then any bot counts, since only an administrator can add one.
        """
        return login == self._login if self._login else (login or "").endswith("[bot]")

    @cached_property
    def _login(self) -> str | None:
        with suppress_status(403):
            return str(self.http.read("/user", dict)["login"])
        return None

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
        try:
            record = self._page(path, dict).value
        except HttpStatusError as error:
            if error.status not in _REDIRECTS:
                raise
            target = urljoin(self.http.url + path, error.headers.get("Location"))
            record = self._page(self._own_path(target), dict).value
        return str(record.get("full_name", name))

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
