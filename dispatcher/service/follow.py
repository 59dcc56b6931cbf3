"""Following pull requests: a request, a failed check or a conflict starts a revision. Closing is a decision.

Each event is stored in the decision that acts on it, in one write. So no event starts two runs.
"""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

from loguru import logger

from dispatcher.context import Context, ItemUnavailable
from dispatcher.decisions.decide import decision_on, discard, lock_for_decision
from dispatcher.decisions.excerpts import excerpt_at
from dispatcher.decisions.seen import Seen
from dispatcher.domain.decision import Decision, DecisionKind
from dispatcher.domain.feedback import Feedback, FeedbackKind
from dispatcher.domain.item import Comment, Item, Status
from dispatcher.domain.record import RunRecord
from dispatcher.domain.text import clip, join_names, one_line, strip_controls
from dispatcher.errors import DispatcherError
from dispatcher.forges.comment_text import has_revise_command
from dispatcher.forges.contract import Forge, PullRequest, PullRequestState
from dispatcher.policy.constraints import ConstraintChecker
from dispatcher.repository import merges
from dispatcher.repository.mirror import Mirror
from dispatcher.service.job_logs import with_job_logs
from dispatcher.system.process import ShouldStop
from dispatcher.system.redact import Redactor
from dispatcher.worker.apply import apply_decision, apply_pending
from dispatcher.worker.pull_requests import forge_for, is_closing_decided, pull_request_urls

_FOLLOWED = Status.REVIEW, Status.WAITING, Status.READY
_TEXT_CHARACTERS = 8_000
_EARLIER_CHARACTERS = 2_000
_MOST_FEEDBACK = 100
_MOST_EARLIER = 6  # of a thread: its first comment, and the latest
_MOST_ERRORS = 5


@dataclass(frozen=True)
class _Event:
    key: str  # the same each time that it is seen
    feedback: Sequence[Feedback]
    starts_revision: bool = True


def follow_pull_requests(context: Context, stop: ShouldStop) -> None:
    """Act on what has happened to each followed pull request. An error on one holds up no other."""
    projects = context.config.projects.items()
    followed = {name for name, project in projects if project.pull_requests and project.pull_requests.follow}
    if not followed:
        return
    apply_pending(context, stop)
    mirrors: dict[str, Mirror] = {}
    errors = []
    for item in context.tracker.items(*_FOLLOWED):
        runs = context.ledger.runs.history(item.id)
        if not (pull_request_urls(runs) and runs[-1].plan.project in followed and runs[-1].ending):
            continue
        if (
            stop()
            or not runs[-1].is_settled
            or ConstraintChecker.for_run(context, runs[-1]).why_pull_request_denied()
        ):
            continue
        try:
            if (project := runs[-1].plan.project) not in mirrors:
                mirror = context.mirror_for(runs[-1])
                mirror.fetch(stop)
                mirrors[project] = mirror
            with contextlib.suppress(ItemUnavailable), logger.contextualize(item=item.id):
                _Follower(context, mirrors[project], item, runs, stop).follow()
        except DispatcherError as error:
            errors.append(f"item {item.id}: {error}")
    if errors:
        raise DispatcherError(join_names(errors, _MOST_ERRORS))


class _Follower:
    """One look at one item's pull request."""

    def __init__(
        self, context: Context, mirror: Mirror, item: Item, runs: Sequence[RunRecord], stop: ShouldStop
    ) -> None:
        self._context = context
        self._mirror = mirror
        self._item = item
        self._runs = runs
        self._stop = stop
        self._forge: Forge = forge_for(context, mirror.name, mirror.project)
        self._decisions = context.ledger.decisions.of_item(item.id)
        self._seen = {key for decision in self._decisions for key in decision.events}

    def follow(self) -> None:
        pull = self._forge.get(pull_request_urls(self._runs)[-1])
        if pull.state is not PullRequestState.OPEN:
            self._close_item(pull)
        elif self._takes_feedback and not pull.is_draft and self._is_on_its_branch(pull):
            self._act_on_events(pull)

    @property
    def _takes_feedback(self) -> bool:
        """Whether the item awaits a person, or a revision that has not started and can still be told more."""
        if self._item.status is not Status.READY:
            return True
        decisions = self._context.ledger.decisions
        current = decisions.current(self._item.id)
        return bool(
            current and current.verb is DecisionKind.RETRIED and not decisions.next_run(self._item.id).fresh
        )

    def _close_item(self, pull: PullRequest) -> None:
        """Close the item, unless the pull request ended by a decision here, or the item has been reopened."""
        key = f"{pull.url} {pull.state}"
        if is_closing_decided(self._context.ledger, self._runs, pull.url):
            return
        if pull.state is PullRequestState.MERGED:
            self._decide(
                DecisionKind.MERGED_BY_HAND,
                Status.DONE,
                events=(key,),
                commit=pull.head,
                claimant="maintainer",
            )
            logger.info("its pull request has been merged, so it is now done")
        else:
            discard(
                self._context, self._item.id, self._stop, seen=Seen(self._runs[-1].plan.run_id), events=[key]
            )
            logger.info("its pull request has been closed, so it is discarded")

    def _is_on_its_branch(self, pull: PullRequest) -> bool:
        """Return whether the next run would continue this pull request's work and the forge is up to date."""
        branch = next((run.branch for run in reversed(self._runs) if run.is_done), None)
        return bool(self._runs[-1].summaries) and self._mirror.branches().get(branch or "") == pull.head

    def _act_on_events(self, pull: PullRequest) -> None:
        """Act on all that can be read, and then raise an error for the rest, which a later poll reads."""
        sources = {"reviews": self._reviews, "checks": self._failed_checks, "conflicts": self._conflicts}
        events: list[_Event] = []
        errors = []
        for name, read in sources.items():
            try:
                events += (event for event in read(pull) if event.key not in self._seen)
            except DispatcherError as error:
                errors.append(f"the {name} of its pull request cannot be read: {error}")
        if any(event.starts_revision for event in events):
            self._revise(pull, _for_one_brief(events))
        if errors:
            raise DispatcherError("; ".join(errors))

    def _reviews(self, pull: PullRequest) -> Iterator[_Event]:
        for review in self._forge.reviews(pull):
            if (key := f"{pull.url} {review.id}") not in self._seen:
                feedback = [self._with_excerpt(each, review.commit or pull.head) for each in review.feedback]
                has_command = any(has_revise_command(each.text) for each in feedback)
                yield _Event(key, feedback, review.asks_for_changes or has_command)

    def _with_excerpt(self, comment: Feedback, reviewed: str) -> Feedback:
        """If a forced push has removed the comment's commit, only the forge's own excerpt places it."""
        if not comment.path:
            return comment
        commit = comment.commit or reviewed
        excerpt = excerpt_at(self._mirror, commit, comment) if self._mirror.has(commit) else ""
        return replace(comment, commit=commit, excerpt=excerpt or comment.excerpt)

    def _failed_checks(self, pull: PullRequest) -> Iterator[_Event]:
        """The first release stored a check without its workflow or app: `test` for `ci.yml / test`."""
        for check in self._forge.failed_checks(pull.head):
            name = strip_controls(check.source)
            if f"{pull.head} check {name.split(' / ', 1)[-1]}" not in self._seen:
                yield _Event(f"{pull.head} check {name}", [check])

    def _conflicts(self, pull: PullRequest) -> Iterator[_Event]:
        base = self._runs[-1].plan.base_branch
        tip = self._mirror.branches().get(base)
        merge = merges.merge(self._mirror, tip, pull.head) if tip else None
        if merge and (paths := merge.conflicts + merge.joined):  # the forge merges no changelog
            conflict = Feedback(FeedbackKind.CONFLICT, f"it conflicts with {base} in {join_names(paths)}")
            yield _Event(f"{pull.head} conflict", [conflict])

    def _revise(self, pull: PullRequest, events: Sequence[_Event]) -> None:
        settings = self._mirror.project.pull_requests
        assert settings
        if self._item.status is not Status.READY and _follow_ups(self._decisions) >= settings.max_follow_ups:
            text = (
                f"The pull request needs another revision, but it has had the {settings.max_follow_ups} that "
                "max_follow_ups allows. `dispatcher retry` starts one, and allows as many again."
            )
            comment = Comment(text, f"limit-{self._runs[-1].plan.run_id}")
            if self._mirror.project.upstream:  # nobody there can run that command
                self._context.tracker.comment(self._item.id, comment)
            else:
                self._forge.comment(pull, comment)
            return
        redact = Redactor.of(self._mirror.project)
        feedback = [each for event in events for each in event.feedback]
        feedback = [_storable(each, redact) for each in with_job_logs(self._forge, pull.head, feedback)]
        keys = tuple(event.key for event in events)
        self._decide(DecisionKind.RETRIED, Status.READY, events=keys, feedback=tuple(feedback))
        logger.info("its pull request asks for a revision: {}", one_line(feedback[0].text, 100))

    def _decide(self, verb: DecisionKind, becomes: Status, **details: object) -> None:
        context = self._context
        with lock_for_decision(
            context, self._item.id, _FOLLOWED, self._stop, Seen(self._runs[-1].plan.run_id)
        ) as item:
            if context.ledger.decisions.of_item(item.id) == self._decisions:  # else someone else was quicker
                decision = decision_on(context, item, verb, becomes, **details)
                apply_decision(context, context.ledger.decisions.intend(decision), decision, self._stop)


def _for_one_brief(events: Sequence[_Event]) -> list[_Event]:
    """Return as many events as a brief has room for, preferring requests. The rest wait for the next."""
    taken = set()
    room = _MOST_FEEDBACK
    for event in sorted(events, key=lambda event: not event.starts_revision):
        if room > 0:
            taken.add(event.key)
            room -= len(event.feedback)
    return [event for event in events if event.key in taken]


def _follow_ups(decisions: Sequence[Decision]) -> int:
    """Return how many revisions the pull request has started since a person last decided on the item."""
    automatic = takewhile(lambda decision: decision.events, reversed(decisions))
    revised = {decision.run_id for decision in automatic if decision.verb is DecisionKind.RETRIED}
    return len(revised - {decision.run_id for decision in decisions if not decision.events})


def _storable(feedback: Feedback, redact: Redactor) -> Feedback:
    def clean(text: str, limit: int) -> str:
        return clip(redact(strip_controls(text)), limit)

    earlier = (*feedback.earlier[:1], *feedback.earlier[1:][1 - _MOST_EARLIER :])
    return replace(
        feedback,
        text=clean(feedback.text, _TEXT_CHARACTERS),
        source=one_line(feedback.source),
        path=feedback.path and one_line(feedback.path, 1000),
        excerpt=clip(redact(feedback.excerpt), _TEXT_CHARACTERS),
        earlier=tuple(
            replace(each, author=one_line(each.author), text=clean(each.text, _EARLIER_CHARACTERS))
            for each in earlier
        ),
    )
