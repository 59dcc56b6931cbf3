"""Fetching for a person who is waiting, and for whom the mirror as it was last fetched will do."""

import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime

from dispatcher.domain.text import counted, one_line
from dispatcher.repository.git import GitError
from dispatcher.repository.mirror import Mirror
from dispatcher.system.process import ShouldStop, with_deadline
from engines.contract import Interrupted

ANSWER_SECONDS = 5
_WHOLE_SECONDS = 12
_UNITS = {"day": 24 * 3600, "hour": 3600, "minute": 60}


@dataclass(frozen=True)
class FailedFetch:
    project: str
    reason: str
    fetched_at: float | None  # the last fetch that succeeded, if that is known

    @property
    def when_fetched(self) -> str:
        """The mirror's age in words, such as "3 hours ago, at 2026-03-01 04:10"."""
        if self.fetched_at is None:
            return "at an unknown time"
        seconds = time.time() - self.fetched_at
        ages = (counted(int(seconds // size), unit) for unit, size in _UNITS.items() if seconds >= size)
        return f"{next(ages, 'under a minute')} ago, at {datetime.fromtimestamp(self.fetched_at):%F %H:%M}"

    def __str__(self) -> str:
        return (
            f"The repository of {self.project} cannot be reached, so this is what was last fetched, "
            f"{self.when_fetched} ({one_line(self.reason)})."
        )


def quick_fetch(mirrors: Iterable[Mirror], stop: ShouldStop) -> dict[str, FailedFetch]:
    """Fetch the mirrors at the same time, for a few seconds at most. Return the failures, by project."""
    by_name = {mirror.name: mirror for mirror in mirrors}
    with ThreadPoolExecutor(max(len(by_name), 1)) as threads:
        failures = threads.map(lambda mirror: _try_fetch(mirror, stop), by_name.values())
        return {failure.project: failure for failure in failures if failure}


def _try_fetch(mirror: Mirror, stop: ShouldStop) -> FailedFetch | None:
    # A first fetch has nothing to fall back on, so it may take its time once the repository has answered.
    give_up = with_deadline(stop, _WHOLE_SECONDS) if mirror.fetched_at else stop
    try:
        mirror.fetch(give_up, answer_seconds=ANSWER_SECONDS)
    except GitError as error:
        return FailedFetch(mirror.name, str(error), mirror.fetched_at)
    except Interrupted:
        if stop():
            raise
        return FailedFetch(mirror.name, f"the fetch took over {_WHOLE_SECONDS} s", mirror.fetched_at)
    return None
