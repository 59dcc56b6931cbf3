"""The weekly review as text and as JSON. The JSON is a public contract: add to it, rename nothing."""

from collections.abc import Iterator
from dataclasses import asdict

from dispatcher.dates import date_text
from dispatcher.domain.item import Status
from dispatcher.domain.text import counted, money, one_line
from dispatcher.domain.weekly import DUE_DAYS, STALE_DAYS, Choice, Section
from dispatcher.operations.weekly import Decided, Shown, WeeklyReview
from dispatcher.views.lists import age, headline, items_table, listed_json, remarks, wrapped
from dispatcher.views.runs import Json, spend
from engines.contract import Usage

HEADINGS = {
    Section.INBOX: "Inbox",
    Section.WAITING: "Waiting for",
    Section.STALE: f"Stale: untouched for {STALE_DAYS} days",
    Section.DUE: f"Due within {DUE_DAYS} days",
    Section.SOMEDAY: "Someday",
    Section.DEFERRED: "Deferred",
    Section.DONE: "Done",
}

_OUTCOMES = {
    Choice.KEEP: "is kept as it is",
    Choice.NEXT: "is a next action",
    Choice.INBOX: "is back among the captured items",
    Choice.CLARIFY: "is queued to be clarified",
    Choice.ANSWER: "has your answer, and is queued again",
    Choice.REVIEW: "awaits your decision again",
    Choice.WAIT: "is on the waiting list",
    Choice.SOMEDAY: "is on the someday list",
    Choice.DONE: "is done",
    Choice.DROP: "is dropped",
}


def outcome_sentence(decided: Decided) -> str:
    """Say what has become of an item, for a reader who no longer has it in view."""
    item = decided.after.listed.item
    dates = {
        Choice.DEFER: f"is deferred until {date_text(item.defer)}" if item.defer else "is no longer deferred",
        Choice.DUE: f"is due on {date_text(item.due)}" if item.due else "has no due date",
    }
    return f"Item {item.id} {(_OUTCOMES | dates)[decided.choice]}."


def weekly_json(review: WeeklyReview) -> Json:
    lists = {
        section.value: [listed_json(each, review.at) for each in items]
        for section, items in review.sections.items()
    }
    for row in lists[Section.DONE]:
        row["usage"] = asdict(review.costs[row["id"]])
    return {**lists, "days": review.days, "usage": asdict(review.spent)}


def weekly_page(review: WeeklyReview, width: int, *sections: Section) -> str:
    """Return those of the lists that have items, and what the week has cost."""
    parts = []
    for section in sections:
        if items := review.sections[section]:
            more = {"COST": list(map(_cost, review.costs.values()))} if section is Section.DONE else {}
            rows = items_table(items, review.at, width, **more)
            parts.append(f"{HEADINGS[section]} ({len(items)})\n{rows}")
    done = counted(len(review.sections[Section.DONE]), "item")
    total = f"In the last {counted(review.days, 'day')}: {done} done. All runs: {spend(review.spent)}."
    return "\n\n".join([*parts, wrapped(total, width)])


def card(shown: Shown, now: float, width: int, position: str) -> str:
    """Return all that a person needs to decide on an item."""
    title = wrapped(f"{position} Item {shown.listed.item.id}: {headline(shown.listed, 300)}", width)
    return "\n".join([title, *(wrapped(line, width, "  ") for line in _facts(shown, now))])


def _cost(usage: Usage) -> str:
    if usage.cost_usd is not None:
        return money(usage.cost_usd)
    tokens = usage.input_tokens + usage.output_tokens
    return counted(tokens, "token") if tokens else ""


def _facts(shown: Shown, now: float) -> Iterator[str]:
    listed, item = shown.listed, shown.listed.item
    facts = (
        item.status,
        item.project and f"in {one_line(item.project)}",
        item.created_at and f"{age(item.created_at, now)} old",
        item.due and f"due {date_text(item.due)}",
        item.every and f"recurs ({one_line(item.every)})",
    )
    yield ", ".join(fact for fact in facts if fact)
    yield from remarks(listed, now, 500)
    if listed.is_to_be_clarified:
        yield "queued to be clarified"
    if item.skip:
        yield f"skipped: {one_line(item.skip, 300)}"
    if listed.branch and item.status is not Status.SOMEDAY:
        yield f"has work on {listed.branch}"
    if item.description:
        yield f"| {one_line(item.description, 300)}"
    if listed.result:
        yield f"`dispatcher review {item.id}` shows its result."
