"""Finding out what a token for GitHub or Gitea cannot do, by requests that change nothing."""

from collections.abc import Callable, Iterator

from dispatcher.domain.text import one_line
from dispatcher.trackers.contract import AccessProblem
from dispatcher.trackers.github_api import Repository
from dispatcher.trackers.http import HttpStatusError, suppress_status

_REFUSALS = 403, 404, 410, 423  # the last two are for issues that are switched off, and for an archive


class TokenCheck:
    """Each method yields a problem if the server refuses. `action` is what the worker then cannot do."""

    def __init__(self, repo: Repository) -> None:
        self._repo = repo

    def name(self, configured: str, setting: str) -> Iterator[AccessProblem]:
        """Raises `TrackerError` if the token cannot see the repository at all."""
        if (name := self._repo.refresh_name()).lower() != configured.lower():
            yield AccessProblem(
                f"{configured} is now called {name}. Change it in {setting}, since the old name works "
                "only until another repository takes it.",
                is_fatal=False,
            )

    def reads(self, action: str, path: str, *, is_fatal: bool = True) -> Iterator[AccessProblem]:
        return _refusal(action, lambda: self._repo.get(path), is_fatal=is_fatal)

    def writes(self, action: str, path: str) -> Iterator[AccessProblem]:
        """Post an empty object. A server checks the permission first, and then finds the object invalid."""

        def post() -> None:
            with suppress_status(422):
                self._repo.write("POST", path, {})

        return _refusal(action, post, is_fatal=True)

    def accounts(self) -> Iterator[AccessProblem]:
        yield from _refusal("recognise its own comments", lambda: self._repo.account, is_fatal=True)
        if self._repo.ask_if_writer(self._repo.owner) is None:
            yield AccessProblem(
                f"The token cannot see who has write access. {self._repo.advice_on_permissions}",
                is_fatal=False,
            )


def _refusal(action: str, request: Callable[[], object], *, is_fatal: bool) -> Iterator[AccessProblem]:
    try:
        request()
    except HttpStatusError as error:
        if error.status not in _REFUSALS:
            raise
        remedy = error.advice or f"The server answered {error.status}: {one_line(error.body, 300)}"
        yield AccessProblem(f"The token cannot {action}. {remedy}", is_fatal)
