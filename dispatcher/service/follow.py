"""Following pull requests: a request, a failed check or a conflict starts a revision. Closing is a decision.

Each event is stored in the decision that acts on it, in one write. So no event starts two runs.
A queued revision is withdrawn by a decision too: a restore that names its events.
"""

import contextlib
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import takewhile

from loguru import logger

from dispatcher.context import Context, ItemUnavailable
from dispatcher.decisions.decide import decision_on, discard, lock_for_decision
from dispatcher.decisions.seen import Seen
from dispatcher.domain.decision import Decision, DecisionKind, without_withdrawn
from dispatcher.domain.evidence import digest
from dispatcher.domain.feedback import Feedback
from dispatcher.domain.item import Comment, Item, Status
from dispatcher.domain.record import RunRecord
from dispatcher.domain.text import clip, join_names, one_line, strip_controls
from dispatcher.errors import DispatcherError
from dispatcher.forges.contract import Forge, PullRequest, PullRequestState
from dispatcher.messages.render import render
from dispatcher.policy.constraints import ConstraintChecker
from dispatcher.repository.mirror import Mirror
from dispatcher.service.job_logs import with_job_logs
from dispatcher.service.pull_request_events import Event, EventReader, Events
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


def follow_pull_requests(context: Context, stop: ShouldStop) -> None:
    """Act on what has happened to each followed pull request. An error on one holds up no other."""
    if not _followed_projects(context):
        return
    apply_pending(context, stop)
    mirrors: dict[str, Mirror] = {}
    errors = []
    for item in context.tracker.items(*_FOLLOWED):
        runs = context.ledger.runs.history(item.id)
        if not _is_followed(context, runs) or stop():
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


def add_to_queued_revision(context: Context, item: Item, stop: ShouldStop) -> None:
    """Give a queued revision what is new on its pull request, for a run that no poll comes before."""
    runs = context.ledger.runs.history(item.id)
    if item.status is not Status.READY or not _is_followed(context, runs):
        return
    with logger.contextualize(item=item.id):
        try:
            mirror = context.mirror_for(runs[-1])
            mirror.fetch(stop)
            _Follower(context, mirror, item, runs, stop).add_to_queued_revision()
        except DispatcherError as error:
            logger.warning("its run may lack what is new on its pull request: {}", error)


def _followed_projects(context: Context) -> set[str]:
    projects = context.config.projects.items()
    return {name for name, project in projects if project.pull_requests and project.pull_requests.follow}


def _is_followed(context: Context, runs: Sequence[RunRecord]) -> bool:
    """Return whether the item has a pull request to follow, and its last run has been delivered."""
    if not (pull_request_urls(runs) and runs[-1].ending and runs[-1].is_settled):
        return False
    if runs[-1].plan.project not in _followed_projects(context):
        return False
    return not ConstraintChecker.for_run(context, runs[-1]).why_pull_request_denied()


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

    def follow(self) -> None:
        """Act on all that can be read, and then raise an error for the rest."""
        pull = self._forge.get(pull_request_urls(self._runs)[-1])
        if pull.state is not PullRequestState.OPEN:
            self._close_item(pull)
            return
        events = self._read(pull)
        if events is None:
            return
        if not events.errors and self._is_queued_for_what_is_gone(events.found):
            self._withdraw()
        self._revise(pull, events.found)
        self._report_ignored(pull, events.ignored_authors)
        _raise_errors(events)

    def add_to_queued_revision(self) -> None:
        pull = self._forge.get(pull_request_urls(self._runs)[-1])
        if pull.state is PullRequestState.OPEN and (events := self._read(pull)):
            self._revise(pull, events.found)
            _raise_errors(events)

    @property
    def _queued(self) -> list[Decision]:
        """The decisions by which the pull request has asked for a revision that has not started."""
        return [
            decision
            for decision in without_withdrawn(self._decisions)
            if decision.run_id == self._runs[-1].plan.run_id
            and decision.verb is DecisionKind.RETRIED
            and decision.events
        ]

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

    def _read(self, pull: PullRequest) -> Events | None:
        """Return the events that no run has been given, or None if the item cannot take any now."""
        if not self._takes_feedback or pull.is_draft or not self._is_on_its_branch(pull):
            return None
        handled = set(_keys(without_withdrawn(self._decisions))).difference(_keys(self._queued))
        return EventReader(self._forge, self._mirror, pull, self._runs, handled).read()

    def _is_queued_for_what_is_gone(self, events: Sequence[Event]) -> bool:
        """A check may have passed since, or a review been withdrawn. What a person has queued stays."""
        is_gone = not {event.key for event in events}.issuperset(_keys(self._queued))
        is_automatic = self._context.ledger.decisions.next_run(self._item.id).is_follow_up
        return is_gone and is_automatic and self._item.status is Status.READY

    def _withdraw(self) -> None:
        """Take the revision out of the queue. Those of its events that remain then count as new."""
        queued = self._queued
        self._decide(DecisionKind.RESTORED, queued[0].was, events=_keys(queued))
        logger.info("its queued revision is withdrawn, since not all that it was for applies any more")

    def _revise(self, pull: PullRequest, events: Sequence[Event]) -> None:
        """Queue a revision if a new event starts one. One that is queued already takes any new event."""
        settings = self._mirror.project.pull_requests
        assert settings
        is_queued = self._item.status is Status.READY
        known = _keys(self._queued)
        room = _MOST_FEEDBACK - sum(len(decision.feedback) for decision in self._queued)
        events = _for_one_brief([event for event in events if event.key not in known], room)
        causes = [event.name for event in events if event.starts_revision or is_queued]
        if not causes:
            return
        if not is_queued and _follow_ups(self._decisions) >= settings.max_follow_ups:
            self._report_limit(pull, settings.max_follow_ups)
            return
        redact = Redactor.of(self._mirror.project)
        feedback = [each for event in events for each in event.feedback]
        feedback = [_storable(each, redact) for each in with_job_logs(self._forge, pull.head, feedback)]
        keys = tuple(event.key for event in events)
        self._decide(DecisionKind.RETRIED, Status.READY, events=keys, feedback=tuple(feedback))
        what = "its queued revision also gets" if is_queued else "a revision is queued for"
        logger.info("{} {}", what, join_names(list(dict.fromkeys(causes))))

    def _report_limit(self, pull: PullRequest, limit: int) -> None:
        text = (
            f"The pull request needs another revision, but it has had the {limit} that "
            "max_follow_ups allows. `dispatcher retry` starts one, and allows as many again."
        )
        comment = Comment(text, f"limit-{self._runs[-1].plan.run_id}")
        if self._mirror.project.upstream:  # nobody there can run that command
            self._context.tracker.comment(self._item.id, comment)
        else:
            self._forge.comment(pull, comment)

    def _report_ignored(self, pull: PullRequest, authors: Collection[str]) -> None:
        """Say once on the item who has been ignored. Their words stay out, since they may be anyone's."""
        if not authors:
            return
        tracker, item_id = self._context.tracker, self._item.id
        reported = {comment.key for comment in tracker.get(item_id).comments}
        for author in sorted(authors):
            if (key := f"ignored-{digest([pull.url, author])[:12]}") not in reported:
                text = render("ignored_review", author=author, url=pull.url, item_id=item_id)
                tracker.comment(item_id, Comment(text, key))
                logger.warning(
                    "the review by {} is ignored, since they are not known to have write access: {}",
                    one_line(author),
                    pull.url,
                )

    def _decide(self, verb: DecisionKind, becomes: Status, **details: object) -> None:
        """Raises `ItemUnavailable` if someone else has decided meanwhile."""
        context, decisions = self._context, self._context.ledger.decisions
        with lock_for_decision(
            context, self._item.id, _FOLLOWED, self._stop, Seen(self._runs[-1].plan.run_id)
        ) as item:
            if decisions.of_item(item.id) != self._decisions:
                raise ItemUnavailable(f"item {item.id} has just been decided on")
            decision = decision_on(context, item, verb, becomes, **details)
            apply_decision(context, decisions.intend(decision), decision, self._stop)
            self._item = replace(item, status=becomes)
            self._decisions = decisions.of_item(item.id)


def _keys(decisions: Iterable[Decision]) -> tuple[str, ...]:
    return tuple(key for decision in decisions for key in decision.events)


def _raise_errors(events: Events) -> None:
    if events.errors:
        raise DispatcherError("; ".join(events.errors))


def _for_one_brief(events: Sequence[Event], room: int) -> list[Event]:
    """Return as many events as a brief has room for, preferring requests. The rest wait for the next."""
    taken = set()
    for event in sorted(events, key=lambda event: not event.starts_revision):
        if room > 0:
            taken.add(event.key)
            room -= len(event.feedback)
    return [event for event in events if event.key in taken]


def _follow_ups(decisions: Sequence[Decision]) -> int:
    """Return how many revisions the pull request has started since a person last decided on the item."""
    decisions = without_withdrawn(decisions)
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
