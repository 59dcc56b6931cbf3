"""`weekly`: the weekly review's lists, and a person's decision on one item. Nothing here starts a run."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace

from dispatcher.context import Context
from dispatcher.dates import date_text, optional_date
from dispatcher.decisions.seen import Outdated, Seen, fingerprint
from dispatcher.domain.item import Status
from dispatcher.domain.listing import ListedItem
from dispatcher.domain.noticed import has_label
from dispatcher.domain.record import RunRecord
from dispatcher.domain.weekly import (
    DAY_SECONDS,
    DONE_DAYS,
    Choice,
    Section,
    choices_for,
    listed_as,
    sort_into_sections,
)
from dispatcher.errors import UsageError
from dispatcher.intake.edit import Changes
from dispatcher.intake.projects import project_named
from dispatcher.operations import deciding, editing, items, retrying, undoing
from dispatcher.operations.clarifying import ask_to_clarify
from dispatcher.operations.listing import list_items, with_ledger
from dispatcher.operations.session import Session
from dispatcher.trackers.builtin import DamagedItem
from engines.contract import Usage

_DATES = {Choice.DEFER: "Deferred until", Choice.DUE: "Due"}  # each choice is named after its field
_STATUSES = {
    Choice.NEXT: Status.READY,
    Choice.INBOX: Status.INBOX,
    Choice.WAIT: Status.WAITING,
    Choice.SOMEDAY: Status.SOMEDAY,
    Choice.DONE: Status.DONE,
    Choice.DROP: Status.CANCELLED,
}


@dataclass(frozen=True)
class WeeklyReview:
    sections: Mapping[Section, Sequence[ListedItem]]
    at: float
    days: int  # how far back `Section.DONE` and `spent` reach
    spent: Usage  # by all the runs that ended in those days, whatever came of them
    costs: Mapping[str, Usage]  # of each item that is done, over all its runs
    damage: str | None


@dataclass(frozen=True)
class Shown:
    """An item in full, as a person is shown it for a decision."""

    listed: ListedItem
    choices: Sequence[Choice]
    seen: Seen


@dataclass(frozen=True)
class Decided:
    choice: Choice
    message: str
    before: Shown
    after: Shown


def weekly(session: Session, project: str | None = None, days: int = DONE_DAYS) -> WeeklyReview:
    """Return the lists. This changes nothing."""
    now = time.time()
    since = now - days * DAY_SECONDS
    statuses = [status for status in Status if status is not Status.CANCELLED]
    listing = list_items(session, statuses, project)
    with session.open() as context:
        runs = context.ledger.runs
        repairs = {mission.id for mission in context.ledger.missions.active()}
        real = (e for e in listing.items if not (isinstance(e.item, DamagedItem) or e.item.id in repairs))
        sections = sort_into_sections(real, now, since)
        costs = {each.item.id: _usage(runs.history(each.item.id)) for each in sections[Section.DONE]}
        project = project and project_named(context.config, context.tracker, project)
        spent = _usage(run for run in runs.between(since, now) if project in (None, run.plan.project))
    return WeeklyReview(sections, now, days, spent, costs, listing.damage)


def look_at(session: Session, item_id: str) -> Shown:
    with session.open() as context:
        return _look_at(context, item_id)


def look_again(session: Session, item_id: str, version: str, fingerprint: str | None = None) -> Shown:
    """Return an item that an earlier request has shown. Raises `Outdated` if it has changed since."""
    shown = look_at(session, item_id)
    if version != shown.listed.version or fingerprint not in (None, shown.seen.fingerprint):
        raise Outdated(item_id)
    return shown


def choices_of(session: Session, listed: Iterable[ListedItem]) -> dict[str, list[Choice]]:
    """Return the choices that fit each item, by its id. This asks nothing of the tracker."""
    with session.open() as context:
        return {each.item.id: _choices(context, each) for each in listed}


def choose(session: Session, shown: Shown, choice: Choice, text: str = "") -> Decided:
    """Carry out a choice. `text` is its date, its answer or what the item waits for.

    Raises `Outdated` if the item is no longer as it was shown.
    """
    item_id = shown.listed.item.id
    if choice not in shown.choices:
        raise UsageError(f"'{choice}' does not fit item {item_id} as it is now, so nothing was changed")
    with session.open() as context:
        with _unchanged(context, shown, choice):
            message = _carry_out(session, shown, choice, text)
        return Decided(choice, message, shown, _look_at(context, item_id))


def decide(session: Session, shown: Shown, choice: Choice, text: str = "") -> Decided:
    """Carry out a choice as `choose` does, and record that the item has been reviewed."""
    decided = choose(session, shown, choice, text)
    with session.open() as context:
        context.ledger.kept_items.store(shown.listed.item.id, time.time())
    return decided


def undo(session: Session, decided: Decided) -> None:
    """Take a decision back. Raises `Outdated` if the item has changed since."""
    choice, before = decided.choice, decided.before.listed
    item = before.item
    with session.open() as context, _unchanged(context, decided.after, choice):
        ledger = context.ledger
        if choice is Choice.ANSWER:
            raise UsageError(f"an answer stands. `dispatcher cancel {item.id}` keeps the item from running")
        if choice is Choice.CLARIFY:
            ledger.agent_requests.withdraw_clarify(item.id)
        elif _is_discard(before, choice):
            deciding.restore(session, item.id)
        if choice is not Choice.KEEP:
            way_back = undoing.way_back(context, before, decided.after.listed.item)
            undoing.move_back(context, item.id, way_back, is_held=has_label(item))
        if before.kept_at:
            ledger.kept_items.store(item.id, before.kept_at)
        else:
            ledger.kept_items.forget(item.id)


def _carry_out(session: Session, shown: Shown, choice: Choice, text: str) -> str:
    """Return what to say of it."""
    listed, item = shown.listed, shown.listed.item
    if choice is Choice.KEEP:
        return ""
    if choice is Choice.CLARIFY:
        ask_to_clarify(session, item.id, None)
        return "`dispatcher work` will clarify it."
    if choice is Choice.ANSWER:
        return retrying.retry(session, item.id, note=text, seen=shown.seen).message
    if _is_discard(listed, choice):
        outcome = deciding.discard(session, item.id, shown.seen)
        return " ".join((outcome.message, *outcome.details))
    if choice in _DATES:
        moment = None if text.lower() == "none" else optional_date(text, choice)
        editing.edit_fields(session, item.id, Changes({choice.value: moment}))
        return f"{_DATES[choice]} {date_text(moment)}." if moment else "The date is removed."
    status = listed_as(listed.result) if listed.result and choice is Choice.REVIEW else _STATUSES[choice]
    items.move(session, item.id, status, text or None, stays_listed=True)
    return f"{item.status} -> {status}"


def _is_discard(listed: ListedItem, choice: Choice) -> bool:
    return choice is Choice.DROP and listed.run is not None


def _usage(runs: Iterable[RunRecord]) -> Usage:
    return sum((run.progress.spend.usage for run in runs), Usage())


def _look_at(context: Context, item_id: str) -> Shown:
    item = context.tracker.get(item_id)
    (listed,) = with_ledger(context, [item])
    listed = replace(listed, run=context.ledger.runs.latest(item.id))  # even once it is closed
    run_id = listed.run.plan.run_id if listed.run else None
    seen = Seen(run_id, fingerprint(context.ledger, item, run_id, with_text=True))
    return Shown(listed, _choices(context, listed), seen)


def _choices(context: Context, listed: ListedItem) -> list[Choice]:
    unfit = {Choice.SOMEDAY, *_DATES}.difference(context.tracker.keeps)
    if listed.is_to_be_clarified:
        unfit.add(Choice.CLARIFY)
    return [choice for choice in choices_for(listed, time.time()) if choice not in unfit]


@contextmanager
def _unchanged(context: Context, shown: Shown, choice: Choice) -> Iterator[None]:
    """Raise `Outdated` if the item has changed, and else keep a run from starting on it within the block.

    `discard`, `restore` and `retry` take that lock themselves, and an item can be kept while it runs.
    """
    item = shown.listed.item
    needs_lock = not (choice in (Choice.KEEP, Choice.ANSWER) or _is_discard(shown.listed, choice))
    with context.lock_item(item.id) if needs_lock else nullcontext():
        present = _look_at(context, item.id)
        # These can move with no change to the item itself, as when another is put ahead of it.
        same = replace(present.listed.item, changed_at=item.changed_at, position=item.position)
        if (same, present.seen) != (item, shown.seen):
            raise Outdated(item.id)
        if choice is not Choice.KEEP and item.id in context.ledger.queued_decisions.all():
            raise UsageError(f"a decision on item {item.id} is queued already, so nothing was changed")
        yield
