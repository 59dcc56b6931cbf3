"""What the page's status line reports: the latest request, which is also the only one that it can undo."""

from dataclasses import dataclass

from dispatcher.domain.decision import Notice
from dispatcher.ledger.queued_decisions import QueuedDecision
from dispatcher.operations.notices import recent_notices
from dispatcher.operations.session import Session


@dataclass(frozen=True)
class StatusLine:
    notice: Notice | None = None
    queued: QueuedDecision | None = None  # the newest, if no notice is newer
    other_refusals: tuple[Notice, ...] = ()


def status_line(session: Session) -> StatusLine:
    with session.open() as context:
        queued = max(context.ledger.queued_decisions.all().values(), key=lambda each: each.at, default=None)
    notices = list(recent_notices(session).values())
    latest = notices[0] if notices else None
    if latest and queued and latest.at < queued.at:
        latest = None
    refusals = tuple(each for each in notices if each.is_refusal and each.item_id and each is not latest)
    return StatusLine(latest, None if latest else queued, refusals)
