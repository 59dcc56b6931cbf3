"""One repository on GitHub's REST API: paging, conditional requests, and who may write to it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import urlencode, urlsplit

from dispatcher.trackers.contract import TrackerError
from dispatcher.trackers.http import HttpClient, suppress_status

_HEADERS = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
_PAGE = 100
_MOST_CACHED = 1000


@dataclass(frozen=True)
class _Page:
    etag: str | None
    value: Any
    next: str | None


class Repository:
    def __init__(self, url: str, name: str, token_env: str, setting: str, write_interval: float) -> None:
        self.http = HttpClient(url, token_env, setting, _HEADERS, write_interval)
        self.name = name
        self._writers: dict[str, bool] = {}
        self._cache: dict[str, _Page] = {}

    def read(self, path: str) -> Any:
        return self._page(f"/repos/{self.name}{path}", dict).value

    def each(self, path: str, **query: str) -> Iterator[Any]:
        """Yield every entry of a listing, page by page."""
        following: str | None = f"/repos/{self.name}{path}?{urlencode({**query, 'per_page': _PAGE})}"
        while following:
            page = self._page(following, list)
            yield from page.value
            following = page.next

    def write(self, method: str, path: str, body: object = None) -> Any:
        return self.http.write(method, f"/repos/{self.name}{path}", body)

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
            if link and not link.startswith(f"{self.http.url}/"):  # the token goes to no other host
                raise TrackerError(f"{self.http.url} points to {urlsplit(link).netloc} for its next page")
            page = _Page(
                response.headers.get("ETag"),
                self.http.parse(response, shape),
                link and link.removeprefix(self.http.url),
            )
        self._cache[path] = page
        if len(self._cache) > _MOST_CACHED:
            self._cache.pop(next(iter(self._cache.copy())), None)
        return page
