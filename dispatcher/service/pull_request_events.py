"""What has happened on an open pull request, as events for a revision: reviews, failed checks, a conflict."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace

from dispatcher.decisions.excerpts import excerpt_at
from dispatcher.domain.feedback import Feedback, FeedbackKind
from dispatcher.domain.record import RunRecord
from dispatcher.domain.text import join_names, one_line, strip_controls
from dispatcher.errors import DispatcherError
from dispatcher.forges.comment_text import has_revise_command
from dispatcher.forges.contract import Forge, PullRequest
from dispatcher.repository import merges
from dispatcher.repository.mirror import Mirror


@dataclass(frozen=True)
class Event:
    key: str  # the same each time that it is seen
    name: str  # for the log, such as "the failed check lint"
    feedback: Sequence[Feedback]
    starts_revision: bool = True


@dataclass
class Events:
    """One look at one pull request. What cannot be read is in `errors`, and a later poll reads it."""

    found: list[Event] = field(default_factory=list)
    ignored_authors: set[str] = field(default_factory=set)  # they have reviewed it without write access
    errors: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class EventReader:
    forge: Forge
    mirror: Mirror
    pull: PullRequest
    runs: Sequence[RunRecord]
    handled: Collection[str]  # the keys of the events to leave out

    def read(self) -> Events:
        events = Events()
        sources = {
            "reviews": self._reviews(events.ignored_authors),
            "checks": self._failed_checks(),
            "conflicts": self._conflicts(),
        }
        for name, source in sources.items():
            try:
                events.found += (event for event in source if event.key not in self.handled)
            except DispatcherError as error:
                events.errors.append(f"the {name} of its pull request cannot be read: {error}")
        return events

    def _reviews(self, ignored_authors: set[str]) -> Iterator[Event]:
        for review in self.forge.reviews(self.pull):
            key = f"{self.pull.url} {review.id}"
            if review.ignored_author:
                ignored_authors.add(review.ignored_author)
            elif key not in self.handled:
                commit = review.commit or self.pull.head
                feedback = [self._with_excerpt(each, commit) for each in review.feedback]
                is_request = review.asks_for_changes or any(has_revise_command(f.text) for f in feedback)
                author = one_line(feedback[0].source) if feedback else ""
                name = f"a {'request' if is_request else 'comment'} by {author or 'a reviewer'}"
                yield Event(key, name, feedback, is_request)

    def _with_excerpt(self, comment: Feedback, reviewed: str) -> Feedback:
        """If a forced push has removed the comment's commit, only the forge's own excerpt places it."""
        if not comment.path:
            return comment
        commit = comment.commit or reviewed
        excerpt = excerpt_at(self.mirror, commit, comment) if self.mirror.has(commit) else ""
        return replace(comment, commit=commit, excerpt=excerpt or comment.excerpt)

    def _failed_checks(self) -> Iterator[Event]:
        """The first release stored a check without its workflow or app: `test` for `ci.yml / test`."""
        head, settings = self.pull.head, self.mirror.project.pull_requests
        assert settings
        in_vain = {name for run in self.runs for name in run.checks_left_failing}
        for check in self.forge.failed_checks(head):
            name = strip_controls(check.source)
            is_handled = f"{head} check {name.split(' / ', 1)[-1]}" in self.handled
            if not (is_handled or is_ignored(name, settings.ignore_checks)):
                shown = one_line(check.source)
                yield Event(
                    f"{head} check {name}", f"the failed check {shown}", [check], shown not in in_vain
                )

    def _conflicts(self) -> Iterator[Event]:
        base = self.runs[-1].plan.base_branch
        tip = self.mirror.branches().get(base)
        merge = merges.merge(self.mirror, tip, self.pull.head) if tip else None
        if merge and (paths := merge.conflicts + merge.joined):  # the forge merges no changelog
            conflict = Feedback(FeedbackKind.CONFLICT, f"it conflicts with {base} in {join_names(paths)}")
            yield Event(f"{self.pull.head} conflict", f"a conflict with {base}", [conflict])


def is_ignored(check: str, patterns: Sequence[str]) -> bool:
    """Return whether a pattern matches the check's name, or the part after its workflow or app.

    Only `*` is special, since the names of jobs have brackets in them.
    """
    expressions = (".*".join(map(re.escape, pattern.split("*"))) for pattern in patterns)
    names = check, check.split(" / ", 1)[-1]
    return any(re.fullmatch(each, name, re.IGNORECASE) for each in expressions for name in names)
