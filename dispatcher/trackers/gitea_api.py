"""One repository on Gitea's API, which follows GitHub's except in paging and in who may see permissions."""

import itertools
from collections.abc import Iterator
from functools import cached_property
from typing import Any
from urllib.parse import quote, urlencode

from dispatcher.trackers.github_api import Repository
from dispatcher.trackers.http import HttpStatusError

_PAGE = 50


class GiteaRepository(Repository):
    def each(self, path: str, within: str | None = None, **query: str) -> Iterator[Any]:
        """Yield every entry of a listing, once.

        Some listings have no Link header, and some ignore `page` and come in another order each time.
        """
        seen: set[object] = set()
        for number in itertools.count(1):
            response = self.get(f"{path}?{urlencode({**query, 'limit': _PAGE, 'page': number})}")
            page = (
                self.http.parse(response, dict)[within] if within else self.http.parse(response, list | None)
            )
            new = [entry for entry in page or () if isinstance(entry, dict) and entry.get("id") not in seen]
            seen.update(entry.get("id") for entry in new)
            yield from new
            if not new or (response.links and "next" not in response.links):
                return

    def refresh_writers(self) -> None:
        self._writers = {}

    def can_write(self, login: str | None) -> bool:
        name = (login or "").lower()
        writers = self._writers
        if name and name not in writers:
            writers[name] = self._ask_if_writer(name)
        return writers.get(name, False)

    def _ask_if_writer(self, login: str) -> bool:
        """Only an administrator may ask for another's permission. The assignees are the next best thing.

        They are the writers of a user's repository. In an organisation's they include readers.
        """
        try:
            permission = self.read(f"/collaborators/{quote(login, safe='')}/permission")["permission"]
        except HttpStatusError as error:
            if error.status == 404:
                return False
            if error.status != 403:
                raise
            return self._belongs_to_a_user and any(
                user["login"].lower() == login for user in self.each("/assignees")
            )
        return permission in ("write", "admin", "owner")

    @cached_property
    def _belongs_to_a_user(self) -> bool:
        """Only an organisation's repository has teams, and Gitea answers 405 for any other."""
        try:
            self.get("/teams")
        except HttpStatusError as error:
            if error.status >= 500:
                raise
            return error.status == 405
        return False
