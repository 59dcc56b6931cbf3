"""`accept`: choosing the verified results, landing them, and having a run put a refusal right."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace

from dispatcher.context import ItemUnavailable
from dispatcher.decisions.decide import DecisionOutcome
from dispatcher.decisions.inbox import open_inbox_for, open_inbox_to_accept
from dispatcher.decisions.seen import Outdated, Seen
from dispatcher.domain.evidence import Evidence
from dispatcher.domain.feedback import Feedback, FeedbackKind
from dispatcher.domain.summary import shortened
from dispatcher.domain.text import join_names
from dispatcher.errors import DispatcherError, UsageError
from dispatcher.merge_queue.accept import MergeQueue
from dispatcher.merge_queue.landing_commit import MessageOptions
from dispatcher.merge_queue.merge_chain import OnProgress
from dispatcher.merge_queue.queue_entry import Request
from dispatcher.operations.notices import store_notice
from dispatcher.operations.retrying import retry
from dispatcher.operations.running import run
from dispatcher.operations.session import Session
from dispatcher.policy.dependencies import sort_by_dependencies
from dispatcher.results.result import Group, Result
from dispatcher.worker.recorder import StatusCallback

Watching = Callable[[], AbstractContextManager[StatusCallback]]  # shows a run while it goes on


@dataclass(frozen=True)
class Choice:
    """The finished results, divided into those that may be accepted unread and the others."""

    clear: Sequence[Result]
    left: Sequence[Result]

    @property
    def requests(self) -> list[Request]:
        return [Request(result.item.id, result.commit, in_bulk=True) for result in self.clear]


def choose_verified(session: Session, least: Evidence, *, resolving: bool) -> Choice:
    with session.open() as context:
        inbox = open_inbox_to_accept(context, session.stop)
    clear = inbox.clear_to_accept(resolving=resolving, evidence=least)
    chosen = {result.item.id for result in clear}
    finished = (result for result in inbox.results if result.group in (Group.VERIFIED, Group.CHANGED))
    return Choice(clear, [result for result in finished if result.item.id not in chosen])


def accept(
    session: Session,
    requests: Sequence[Request],
    message_options: MessageOptions | None = None,
    *,
    on_progress: OnProgress,
    before_move: Callable[[Sequence[str]], None] = lambda _: None,
    resolve_with: Watching | None = None,
) -> Iterator[tuple[str, DecisionOutcome]]:
    """Land the results, and yield each request's item with its outcome. An error on one stops no other.

    With `resolve_with`, a result that conflicts, or fails once merged, is sent through a run.
    """
    with session.open() as context, context.state_dir.in_foreground():
        queue = MergeQueue(context, requests, session.stop, message_options, on_progress, before_move)
        for item_id in sort_by_dependencies(context.ledger, (request.item_id for request in requests)):
            try:
                outcome = queue.outcome(item_id)
                store_notice(context, outcome.item_id, outcome)
                if resolve_with and outcome.to_resolve:
                    queue.finish()  # the revision starts from a base that has all the others
                    with resolve_with() as on_status:
                        outcome = resolve(session, outcome, on_status)
            except DispatcherError as error:
                outcome = DecisionOutcome.of_error(item_id, error)
                if not isinstance(error, UsageError):  # a mistyped command says nothing of the result
                    store_notice(context, item_id, error)
            yield item_id, outcome


def resolve(session: Session, refusal: DecisionOutcome, on_status: StatusCallback) -> DecisionOutcome:
    """Run the item on its branch merged with the base, to put a refusal right. Nothing lands."""
    assert refusal.to_resolve
    item_id = refusal.item_id
    retry(session, item_id, feedback=[refusal.to_resolve])
    try:
        record = run(session, item_id, on_status).record
    except ItemUnavailable as error:
        return DecisionOutcome(
            item_id, f"Item {item_id} cannot be merged as it is, and is queued again: {error}."
        )
    assert record.ending
    if record.is_done:
        message = f"Item {item_id} could not be merged as it was, and has been revised. Nothing has landed."
        advice = (
            f"`dispatcher review {item_id}` shows the change, and `dispatcher accept {item_id}` lands it."
        )
    else:
        ending = record.ending.failure_mode or record.ending.disposition
        message = (
            f"Item {item_id} cannot be merged as it is, and the run to put that right ended as {ending}."
        )
        advice = f"`dispatcher review {item_id}` shows how far it got."
    return replace(
        refusal, message=message, details=[shortened(record.ending.summary)], advice=advice, revision=record
    )


def send_back_to_resolve(
    session: Session, item_id: str, seen: Seen, note: str = "", comments: Sequence[Feedback] = ()
) -> DecisionOutcome:
    """Queue a result that the inbox shows as conflicting or refused, and tell its next run why."""
    with session.open() as context:
        result = open_inbox_for(context, item_id, session.stop).find(item_id)
    if not (result and (result.standing.base_conflicts or result.standing.refusal)):
        raise Outdated(item_id)
    base = result.record.plan.base_branch
    if result.standing.refusal and not result.standing.base_conflicts:
        text = f"{result.standing.refusal.reason}\n{result.standing.refusal.output}"
        why = Feedback(FeedbackKind.FAILED_CHECK, text, f"the gate, once the work was merged with {base}")
    else:
        paths = join_names(result.standing.base_conflicts)
        why = Feedback(FeedbackKind.CONFLICT, f"it conflicts with {base} in {paths}")
    return retry(session, item_id, note=note, feedback=[why, *comments], seen=seen)
