"""Asking the worker to clarify an item, without waiting for that."""

from dispatcher.domain.item import Comment, Status
from dispatcher.errors import UsageError
from dispatcher.operations.retrying import retry
from dispatcher.operations.session import Session
from dispatcher.policy.admission import why_not_startable
from dispatcher.policy.clarifying import unapproved_run
from dispatcher.policy.obstacle import ObstacleKind
from dispatcher.worker.noticed import touch


def ask_to_clarify(session: Session, item_id: str, note: str | None) -> str:
    """Queue a captured item, or one that has been clarified before. Return its full id."""
    with session.open() as context:
        item = context.tracker.get(item_id)
        if deferral := next(why_not_startable(context, item, ObstacleKind.DEFERRED), None):
            raise UsageError(f"item {item.id} cannot be clarified: {deferral.reason}")
        if unapproved_run(context.ledger, item):
            retry(session, item.id, note=note)
        elif item.status is Status.INBOX and not (item.every or context.ledger.runs.latest(item.id)):
            context.config.clarify_lane_for(item)  # raises if it has no project or no lane
            if note:
                context.tracker.comment(item.id, Comment(note))
            touch(context.tracker, item)
            context.ledger.agent_requests.ask_to_clarify(item.id)
        else:
            raise UsageError(f"item {item.id} is {item.status}. Only a captured item can be clarified")
    return item.id
