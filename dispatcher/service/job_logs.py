"""Adding the logs of failed jobs to a revision's feedback."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from loguru import logger

from dispatcher.domain.feedback import Feedback
from dispatcher.domain.text import one_line
from dispatcher.forges.contract import Forge
from dispatcher.trackers.contract import TrackerError

_MOST_LOGS = 5


def with_job_logs(forge: Forge, commit: str, feedback: Sequence[Feedback]) -> list[Feedback]:
    """Return the feedback, with the end of a failed job's log as its excerpt where that can be fetched."""
    logs = {check: _fetch(forge, commit, check) for check in _worth_fetching(feedback)}
    return [replace(each, excerpt=logs.get(each) or each.excerpt) for each in feedback]


def _worth_fetching(feedback: Sequence[Feedback]) -> list[Feedback]:
    """Choose a few jobs. Those of one matrix, such as "test (3.12)" and "test (3.13)", tend to fail alike."""
    counts: Counter[str] = Counter()
    position_in_matrix = {}
    for check in feedback:
        if check.job:
            matrix = check.source.partition(" (")[0]
            position_in_matrix[check] = counts[matrix]
            counts[matrix] += 1
    return sorted(position_in_matrix, key=position_in_matrix.__getitem__)[:_MOST_LOGS]


def _fetch(forge: Forge, commit: str, check: Feedback) -> str:
    try:
        return forge.job_log(commit, check.job)
    except TrackerError as error:
        logger.warning("its revision goes without the log of {}: {}", one_line(check.source), error)
        return ""
