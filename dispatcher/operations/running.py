"""`run` and `clarify`: one item, now."""

from dataclasses import dataclass

from dispatcher.decisions.seen import Outdated
from dispatcher.domain.item import Status
from dispatcher.domain.proposal import Proposal
from dispatcher.domain.record import RunRecord
from dispatcher.domain.run import RunKind
from dispatcher.operations.session import Session
from dispatcher.service.queue import kind_of_run
from dispatcher.worker.deliver import comment_text, proposal_of
from dispatcher.worker.dispatch import dispatch
from dispatcher.worker.prepare import RunOptions
from dispatcher.worker.recorder import StatusCallback


@dataclass(frozen=True)
class RunOutcome:
    record: RunRecord
    comment: str  # as the item has it
    proposal: Proposal | None


def run(
    session: Session,
    item_id: str,
    on_status: StatusCallback,
    *,
    kind: RunKind | None = RunKind.WORK,
    lane: str | None = None,
    note: str | None = None,
    fresh: bool = False,
) -> RunOutcome:
    """Run an item and deliver the result. With no `kind`, it must be queued, and is run as `work` would."""
    with session.open() as context, context.state_dir.in_foreground():
        item = context.tracker.get(item_id)
        if not kind and item.status not in (Status.READY, Status.INBOX, Status.ACTIVE):
            raise Outdated(item_id)
        options = RunOptions(lane, note, fresh, kind=kind or kind_of_run(item))
        if not fresh and any(project.pull_requests for project in context.config.projects.values()):
            from dispatcher.service.follow import add_to_queued_revision  # slow to import

            add_to_queued_revision(context, item, session.stop)
        record = dispatch(context, item, options, session.stop, on_status)
        return RunOutcome(record, comment_text(context, record), proposal_of(context, record))
