"""The weekly review: which of its lists an item is on, and what a person can decide about it there."""

from collections.abc import Iterable, Mapping, Sequence
from enum import StrEnum

from dispatcher.domain.item import Status
from dispatcher.domain.listing import ListedItem, WaitKind
from dispatcher.domain.record import RunRecord

DAY_SECONDS = 24 * 3600
STALE_DAYS = 14  # more than a week, so that an item that is kept is not stale at the next review
DUE_DAYS = 7
DONE_DAYS = 7


class Section(StrEnum):
    """The lists, in the order in which they are shown."""

    INBOX = "inbox"
    WAITING = "waiting"
    STALE = "stale"
    DUE = "due"
    SOMEDAY = "someday"
    DEFERRED = "deferred"
    DONE = "done"

    @property
    def needs_decisions(self) -> bool:
        return self not in (Section.DEFERRED, Section.DONE)


class Choice(StrEnum):
    KEEP = "keep"
    NEXT = "next"  # make it a next action
    INBOX = "inbox"  # put it back there
    CLARIFY = "clarify"
    ANSWER = "answer"
    REVIEW = "back to review"
    WAIT = "wait"
    SOMEDAY = "someday"
    DEFER = "defer"
    DUE = "due"
    DONE = "done"
    DROP = "drop"


def sort_into_sections(
    items: Iterable[ListedItem], now: float, done_since: float
) -> dict[Section, list[ListedItem]]:
    """Return every list, with what has been on it longest first. An item that is due is on another too."""
    sections: dict[Section, list[ListedItem]] = {section: [] for section in Section}
    for listed in items:
        if listed.item.status is Status.DONE and _closed_at(listed) >= done_since:
            sections[Section.DONE].append(listed)
        for section in _sections_of(listed, now):
            sections[section].append(listed)
    return {
        section: sorted(members, key=lambda listed: _entered_at(listed, section))
        for section, members in sections.items()
    }


def still_to_review(
    sections: Mapping[Section, Sequence[ListedItem]], since: float
) -> dict[Section, list[ListedItem]]:
    """Return the items that need a decision and have had none since that moment, each on its first list."""
    left: dict[Section, list[ListedItem]] = {}
    seen: set[str] = set()
    for section, items in sections.items():
        if section.needs_decisions:
            left[section] = [
                each for each in items if each.item.id not in seen and (each.kept_at or 0) < since
            ]
            seen.update(each.item.id for each in items)
    return left


def _sections_of(listed: ListedItem, now: float) -> list[Section]:
    """Return the lists that an open item is on. A next action that is in good order is on none."""
    item = listed.item
    if not listed.is_open:
        return []
    found = [Section.DUE] if item.due is not None and item.due <= now + DUE_DAYS * DAY_SECONDS else []
    if item.is_deferred_at(now):
        found.append(Section.DEFERRED)
    elif item.status is Status.SOMEDAY:
        found.append(Section.SOMEDAY)
    elif item.status is Status.INBOX:
        if not item.is_deferred:
            found.append(Section.INBOX)
    elif listed.wait:
        found.append(Section.WAITING)
    elif now - listed.touched_at >= STALE_DAYS * DAY_SECONDS:
        found.append(Section.STALE)
    return found


def choices_for(listed: ListedItem, now: float) -> list[Choice]:
    """Return the decisions that fit the item.

    Work is done only once it is accepted, and a result that awaits a yes or a no is not simply run again.
    """
    item, wait, result = listed.item, listed.wait, listed.result
    awaits_verdict = bool(result and (result.is_done or result.proposal_receipt))
    is_question = bool(wait and wait.kind is WaitKind.QUESTION)
    is_new = item.status is Status.INBOX and not (listed.run or item.every or listed.has_unapproved_gate)
    fits = {
        Choice.NEXT: item.status not in (Status.READY, Status.ACTIVE) and not (awaits_verdict or is_question),
        Choice.INBOX: item.status is not Status.INBOX and not (listed.run or item.every),
        Choice.CLARIFY: is_new and not item.is_deferred_at(now),
        Choice.ANSWER: is_question,
        Choice.REVIEW: result is not None and item.status not in (Status.WAITING, listed_as(result)),
        Choice.WAIT: not result,
        Choice.SOMEDAY: item.status is not Status.SOMEDAY,
        Choice.DEFER: listed.is_open,
        Choice.DUE: listed.is_open,
        Choice.DONE: not listed.branch and item.status is not Status.DONE,
        Choice.DROP: listed.is_open,
    }
    return [choice for choice in Choice if fits.get(choice, True)]


def listed_as(result: RunRecord) -> Status:
    """Return the status that an item needs for `review` to list this result."""
    if result.plan.is_clarifying:
        return Status.INBOX
    return Status.REVIEW if result.is_done else Status.WAITING


def _closed_at(listed: ListedItem) -> float:
    return listed.moved_at or listed.item.changed_at or 0


def _entered_at(listed: ListedItem, section: Section) -> float:
    item = listed.item
    moments = {
        Section.WAITING: listed.moved_at,
        Section.STALE: listed.touched_at,
        Section.DUE: item.due,
        Section.DEFERRED: item.defer,
        Section.DONE: _closed_at(listed),
    }
    return moments.get(section) or item.created_at
