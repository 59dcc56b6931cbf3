"""One digest when the night ends, and one alert when a lane or project is put on hold."""

import contextlib
import functools
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from filelock import Timeout
from loguru import logger

from dispatcher.config.settings import Notify
from dispatcher.config.window import Window, format_time
from dispatcher.context import Context
from dispatcher.decisions.inbox import open_inbox
from dispatcher.domain.evidence import Evidence
from dispatcher.domain.record import RunRecord
from dispatcher.domain.text import money, one_line
from dispatcher.errors import DispatcherError
from dispatcher.ledger.holds import Hold, HoldKind
from dispatcher.ledger.notifications import DIGEST
from dispatcher.policy.constraints import ConstraintChecker
from dispatcher.results.inbox import Inbox
from dispatcher.results.result import Group
from dispatcher.service.notifier import Message, Notifier
from dispatcher.service.status import service_status
from dispatcher.system.process import ShouldStop

_RETRY_SECONDS = 300
_LONGEST_HOLD_SECONDS = 8 * 24 * 3600  # a weekly limit
_ROWS = 10  # of each group; a phone shows little more


class NotificationSender:
    """Sends notifications for the poll loop. After a failure it waits before it tries again."""

    def __init__(self) -> None:
        self._not_before = 0.0

    def __call__(self, context: Context, stop: ShouldStop, *, drained: bool) -> None:
        """Send what is due. It is called after each poll, with `drained` set when a `work --drain` ends."""
        if not (settings := context.config.notify) or (time.monotonic() < self._not_before and not drained):
            return
        with contextlib.suppress(Timeout), context.state_dir.lock("notify", "").acquire(timeout=0):
            for topic, compose in _due(context, settings, stop, drained=drained):
                try:
                    now = time.time()
                    if not Notifier(settings).send(compose):
                        raise DispatcherError("no service took it")
                    context.ledger.notifications.mark_sent(topic, now)
                except DispatcherError as error:
                    logger.warning("a notification was not sent, and will be tried again: {}", error)
                    self._not_before = time.monotonic() + _RETRY_SECONDS


def _due(
    context: Context, settings: Notify, stop: ShouldStop, *, drained: bool
) -> Iterator[tuple[str, Callable[[str], Message | None]]]:
    """Yield the topic of each notification that is due, and a function that composes it for a host."""
    ledger = context.ledger
    ledger.notifications.forget_lifted_holds()
    for hold in context.lanes.holds_in_force():
        if hold.target.kind is not HoldKind.ITEM and ledger.notifications.sent_at(hold.subject) is None:
            yield hold.subject, partial(_alert, context, hold)

    last_digest = ledger.notifications.sent_at(DIGEST) or 0
    window = context.config.service.window
    digest_time = window.closes if window else settings.digest_at
    night_ended = time.time() if drained else Window(digest_time, digest_time).latest(time.time())[0]
    # Wait for the runs that the window's end stops. With no window, runs may never stop, so do not wait.
    is_winding_down = (
        window and not drained and window.latest(time.time())[1] <= time.time() and ledger.runs.running()
    )
    since = max(last_digest, night_ended - 24 * 3600)
    if (
        last_digest < night_ended
        and not is_winding_down
        and (runs := ledger.runs.between(last_digest, night_ended))
    ):
        inbox = functools.cache(partial(open_inbox, context, stop))
        yield DIGEST, partial(_digest, context, runs, inbox, since)


def _may_report_run(context: Context, host: str, record: RunRecord) -> bool:
    return ConstraintChecker.for_run(context, record).why_notification_denied(host) is None


def _may_report_hold(context: Context, host: str, hold: Hold) -> bool:
    """Return whether a hold may be reported to `host`.

    Its reason is the summary of the run that placed it, so that run's constraints decide.
    """
    runs = context.ledger.runs
    if hold.run_id:
        return _may_report_run(context, host, runs.record(hold.run_id))
    recent = runs.between(time.time() - _LONGEST_HOLD_SECONDS, time.time())  # any of these may have placed it
    return all(
        _may_report_run(context, host, record) for record in recent if record.ending and record.ending.cause
    )


def _alert(context: Context, hold: Hold, host: str) -> Message | None:
    body = f"{one_line(hold.reason, 500)}\n\nNo work is lost. It is tried again at {format_time(hold.until)}."
    return (f"dispatcher: {hold.subject} is paused", body) if _may_report_hold(context, host, hold) else None


def _digest(
    context: Context, runs: Sequence[RunRecord], inbox: Callable[[], Inbox], since: float, host: str
) -> Message | None:
    """Compose the digest for `host`, without the work whose constraints forbid telling that host.

    Return None if that is all of the night's work.
    """
    may_report = partial(_may_report_run, context, host)
    if not any(map(may_report, runs)):
        return None
    groups = Inbox([result for result in inbox().results if may_report(result.record)]).groups()
    status = service_status(context)
    lines = []
    for group, results in groups.items():
        lines.append(f"{group.heading} ({len(results)})")
        for result in results[:_ROWS]:
            is_quoted = group in (Group.QUESTION, Group.ANSWERED)
            words = f" - {one_line(result.ending.summary, 120)}" if is_quoted else ""
            flag = " (with warnings)" if result.warnings else ""
            unseen = ", by tests that no person saw" if result.has_unseen_tests else ""
            evidence = f"[{result.evidence}{unseen}] " if result.evidence else ""
            lines.append(f"  {evidence}{result.item.id}: {one_line(result.item.title, 60)}{flag}{words}")
        lines.append(f"  and {len(results) - _ROWS} more\n" if len(results) > _ROWS else "")
    lines += [
        f"On hold: {hold.subject}: {one_line(hold.reason, 120)}"
        for hold in status.holds
        if _may_report_hold(context, host, hold)
    ]
    lines += [
        f"Not delivered yet: item {record.plan.item_id}"
        for record in status.undelivered
        if may_report(record)
    ]
    spent = context.ledger.runs.usage_since(since)
    cost = "" if spent.cost_usd is None else f", {money(spent.cost_usd)}"
    lines.append(
        f"Spent: {spent.input_tokens + spent.output_tokens:,} tokens{cost}. Still ready: {status.ready}."
    )
    waiting = sum(map(len, groups.values()))
    verified = groups.get(Group.VERIFIED, ())
    proven = sum(result.evidence is Evidence.PROVEN for result in verified)
    of_them = f", {proven} of them proven" if verified else ""
    return f"dispatcher: {waiting} to review, {len(verified)} verified{of_them}", "\n".join(lines)
