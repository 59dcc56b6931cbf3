"""What the worker can say of each review comment and thread that a revision was given."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from enum import StrEnum

from dispatcher.domain.feedback import Feedback, numbered_comments
from dispatcher.domain.lesson import without_suggestions
from dispatcher.domain.record import RunRecord
from dispatcher.domain.replies import replies_to
from dispatcher.repository import history
from dispatcher.repository.line_edits import REGULAR_FILES, parse_edits
from dispatcher.repository.mirror import Mirror


class Difference(StrEnum):
    """How what a comment is on differs in a later commit."""

    NONE = "none"
    LINES = "lines"
    OTHER_LINES = "other_lines"  # of the same file
    FILE = "file"  # in a way that cannot be told by lines
    FILE_GONE = "file_gone"


@dataclass(frozen=True)
class ThreadReport:
    comment: Feedback  # the first that the revision was given from the thread
    difference: Difference | None  # None if nothing was pushed, or the commented commit is gone
    answers: tuple[str, ...]  # the engine's own words


def thread_reports(mirror: Mirror, record: RunRecord) -> dict[str, ThreadReport]:
    """Return a report for each thread. An unfinished run has none, as the next is given them again."""
    if not (record.ending and (record.is_done or record.progress.is_answer)):
        return {}
    summary = without_suggestions(record.ending.summary)
    pushed = record.ending.commit if record.is_done and not record.left_branch_unchanged else None
    first: dict[str, Feedback] = {}
    answers: dict[str, list[str]] = defaultdict(list)
    for number, comment in numbered_comments(record.plan.feedback):
        if comment.thread:
            first.setdefault(comment.thread, comment)
            answers[comment.thread] += replies_to(number, summary)
    return {
        thread: ThreadReport(
            comment,
            difference_at(mirror, pushed, comment) if pushed else None,
            tuple(dict.fromkeys(answers[thread])),
        )
        for thread, comment in first.items()
    }


def answers_to_reviewers(record: RunRecord, without: Collection[str]) -> list[tuple[Feedback, str]]:
    """Return each comment from the pull request that has an answer, with that, `without` these threads."""
    assert record.ending
    summary = without_suggestions(record.ending.summary)
    return [
        (comment, "\n\n".join(answers))
        for number, comment in numbered_comments(record.plan.feedback)
        if comment.source and comment.thread not in without and (answers := replies_to(number, summary))
    ]


def by_difference(reports: Iterable[ThreadReport]) -> list[list[ThreadReport]]:
    """Group the reports of which the same is to be said. Those with no known difference are left out."""
    groups = defaultdict(list)
    for report in reports:
        if report.difference:
            groups[report.difference, report.comment.commit].append(report)
    return list(groups.values())


def difference_at(mirror: Mirror, commit: str, comment: Feedback) -> Difference | None:
    """Compare what a comment is on with the same in `commit`. Return None if its own commit is unknown."""
    if not (comment.path and comment.commit and mirror.has(comment.commit)):
        return None
    old, new = (mirror.objects.entry(each, comment.path) for each in (comment.commit, commit))
    if old == new:
        return Difference.NONE
    if not new:
        return Difference.FILE_GONE
    if not (old and comment.line and old.mode in REGULAR_FILES and new.mode in REGULAR_FILES):
        return Difference.FILE
    changes = parse_edits(history.patch_of_blobs(mirror.path, old.oid, new.oid))
    if not (changes and changes.edits):
        return Difference.FILE
    start, end = (comment.start_line or comment.line) - 1, comment.line
    is_touched = any(edit.start < end and start < edit.end for edit in changes.edits)
    return Difference.LINES if is_touched else Difference.OTHER_LINES
