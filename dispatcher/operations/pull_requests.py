"""The state of each result's pull request. It is fetched in the background, so no page waits for a forge."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from dispatcher.context import Context
from dispatcher.domain.record import RunRecord
from dispatcher.errors import DispatcherError
from dispatcher.forges.contract import PullRequestState
from dispatcher.operations.session import Session
from dispatcher.policy.constraints import ConstraintChecker
from dispatcher.results.result import Result
from dispatcher.worker.pull_requests import forge_for, pull_request_urls

_FRESH_SECONDS = 120  # a forge limits its requests, and each result takes three


@dataclass(frozen=True)
class PullRequestLink:
    url: str
    state: str  # in words, such as "open" or "checks failing". Empty until it is known
    is_trouble: bool = False


class PullRequestLinks:
    def __init__(self, session: Session) -> None:
        self.version = 0
        self._session = session
        self._links: dict[str, PullRequestLink] = {}
        self._asked: dict[str, tuple[str | None, float]] = {}  # for which commit, and when
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="forge")

    def of(self, result: Result, other_url: str | None = None) -> PullRequestLink | None:
        """Return the result's pull request as it was last seen. `other_url` is one that `accept` opened."""
        urls = [*([] if result.as_mission else pull_request_urls(result.runs)), *filter(None, [other_url])]
        if not (urls and urls[-1].startswith(("https://", "http://"))):
            return None
        url = urls[-1]
        commit, at = self._asked.get(url, (None, None))
        if at is None or commit != result.commit or time.monotonic() - at > _FRESH_SECONDS:
            self._asked[url] = result.commit, time.monotonic()
            self._thread.submit(self._refresh, url, result.record)
        return self._links.get(url, PullRequestLink(url, ""))

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    def _refresh(self, url: str, record: RunRecord) -> None:
        try:
            with self._session.open() as context:
                link = self._fetch(context, url, record)
        except DispatcherError:
            link = PullRequestLink(url, "not answering", is_trouble=True)
        if self._links.get(url) != link:
            self._links[url] = link
            self.version += 1

    def _fetch(self, context: Context, url: str, record: RunRecord) -> PullRequestLink:
        project = context.project_of(record)
        if not project.pull_requests or ConstraintChecker.for_run(context, record).why_pull_request_denied():
            return PullRequestLink(url, "")
        forge = forge_for(context, record.plan.project, project)
        pull = forge.get(url)
        if pull.state is not PullRequestState.OPEN:
            return PullRequestLink(url, pull.state)
        if forge.failed_checks(pull.head):
            return PullRequestLink(url, "checks failing", is_trouble=True)
        if any(
            review.asks_for_changes and review.commit in (None, pull.head) for review in forge.reviews(pull)
        ):
            return PullRequestLink(url, "changes requested", is_trouble=True)
        return PullRequestLink(url, "draft" if pull.is_draft else "open")
