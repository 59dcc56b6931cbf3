"""One repository on Gitea's API, which follows GitHub's except in paging and in who may see permissions."""

import itertools
from collections.abc import Iterator
from functools import cached_property
from typing import Any, ClassVar
from urllib.parse import urlencode

from dispatcher.trackers.github_api import Repository
from dispatcher.trackers.http import HttpStatusError

_PAGE = 50


class GiteaRepository(Repository):
    advice_on_permissions: ClassVar = (
        "In an organisation, Gitea tells only an administrator of the repository."
    )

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

    def ask_if_writer(self, login: str) -> bool | None:
        """Only an administrator may ask for another's permission. The assignees are the next best thing.

        They are the writers of a user's repository. In an organisation's they include readers.
        """
        answer = super().ask_if_writer(login)
        if answer is None and self._belongs_to_a_user:
            return any(user["login"].lower() == login.lower() for user in self.each("/assignees"))
        return answer

    @cached_property
    def account(self) -> str:
        return str(self.http.read("/user", dict)["login"])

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
