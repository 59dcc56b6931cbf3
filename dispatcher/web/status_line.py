"""What the status line reports: one request, with the form that takes back that request alone."""

from dataclasses import dataclass
from functools import partial

from flask import Flask

from dispatcher.domain.decision import Notice
from dispatcher.ledger.queued_decisions import QueuedDecision
from dispatcher.operations.worker_state import worker_state
from dispatcher.web.state import AppState


@dataclass(frozen=True)
class StatusLine:
    notice: Notice | None = None
    queued: QueuedDecision | None = None  # the newest, if no notice is newer
    other_refusals: tuple[Notice, ...] = ()


def add_status_line(app: Flask, app_state: AppState) -> None:
    """Let the templates call `status_line()` and `worker_state()`."""
    app.add_template_global(partial(_status_line, app_state), "status_line")
    app.add_template_global(partial(worker_state, app_state.session), "worker_state")


def _status_line(app_state: AppState) -> StatusLine:
    queued = max(app_state.activity().queued.values(), key=lambda each: each.at, default=None)
    notices = list(app_state.notices().values())
    latest = notices[0] if notices else None
    if latest and queued and latest.at < queued.at:
        latest = None
    refusals = tuple(each for each in notices if each.is_refusal and each.item_id and each is not latest)
    return StatusLine(latest, None if latest else queued, refusals)
