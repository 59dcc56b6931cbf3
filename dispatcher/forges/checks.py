"""What the checks of GitHub and Gitea have in common: commit statuses, and downloading a job's log."""

import functools
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any
from urllib.parse import urljoin, urlsplit

import requests
from loguru import logger

from dispatcher.domain.feedback import Feedback, FeedbackKind
from dispatcher.trackers.contract import TrackerError
from dispatcher.trackers.github_api import Repository
from dispatcher.trackers.http import HttpStatusError

FAILED_STATUSES = "failure", "error"
_CHUNK_BYTES = 65_536
_TIMEOUT_SECONDS = 20
_DOWNLOAD_SECONDS = 120


class Checks(ABC):
    """One look at one commit's checks."""

    def __init__(self, repo: Repository, commit: str) -> None:
        self._repo = repo
        self._commit = commit

    @abstractmethod
    def failed(self) -> list[Feedback]: ...

    @abstractmethod
    def job_log(self, job: str) -> str: ...

    def _download_log(self, job_id: object) -> Iterator[bytes]:
        """GitHub redirects to a signed address on another host, and Gitea answers with the log itself."""
        try:
            response = self._repo.get(f"/actions/jobs/{job_id}/logs", stream=True)
        except HttpStatusError as error:
            if error.status != 302:
                raise
            return download_without_token(urljoin(self._repo.http.url, error.headers.get("Location")))
        return _chunks(response)


def failed_check(name: str, *lines: str | None, job: str = "") -> Feedback:
    return Feedback(FeedbackKind.FAILED_CHECK, "\n".join(filter(None, lines)), name, job=job)


def failed_status(record: Any, job: str = "") -> Feedback:
    """Return a commit status as feedback. A status has no output but its description and its address."""
    return failed_check(record["context"], record.get("description"), record.get("target_url"), job=job)


@functools.cache
def warn_once(message: str) -> None:
    """Log a warning once in the life of the process, although each poll meets its cause again."""
    logger.warning("{}", message)


def download_without_token(url: str) -> Iterator[bytes]:
    """An error names only the host, since a signed address is a secret, and a refusal may repeat it."""
    host = urlsplit(url).hostname
    try:
        response = requests.get(
            url,
            stream=True,
            timeout=_TIMEOUT_SECONDS,
            allow_redirects=False,
            auth=lambda request: request,  # or ~/.netrc could supply the token
        )
    except requests.RequestException as error:
        raise TrackerError(f"no answer from {host} ({type(error).__name__})") from None
    if response.status_code != 200:
        response.close()
        raise TrackerError(f"{host} answered {response.status_code}")
    return _chunks(response)


def _chunks(response: requests.Response) -> Iterator[bytes]:
    deadline = time.monotonic() + _DOWNLOAD_SECONDS
    with response:
        try:
            for chunk in response.iter_content(_CHUNK_BYTES):
                if time.monotonic() > deadline:
                    raise TrackerError(f"the download took more than {_DOWNLOAD_SECONDS} seconds")
                yield chunk
        except requests.RequestException as error:
            raise TrackerError(f"the download broke off ({type(error).__name__})") from None
