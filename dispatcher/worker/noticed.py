"""Putting what an engine has noticed in the inbox, and recording that a person has touched it there."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from dispatcher.context import Context
from dispatcher.domain import noticed
from dispatcher.domain.item import Comment, Item, Status, Task
from dispatcher.domain.record import RunRecord
from dispatcher.errors import Impossible, UsageError
from dispatcher.messages.render import render
from dispatcher.trackers.contract import Tracker


def file_in_inbox(context: Context, record: RunRecord, text: str) -> str | None:
    """Make the text's item and return its id, or None if the list has had it already. It is safe to repeat.

    Raises `Impossible` if the tracker will not have it.
    """
    tracker, plan = context.tracker, record.plan
    task = noticed.task_for(text, plan.project, plan.item_id, plan.run_id)
    with context.state_dir.lock("capture", ""):  # or two runs could each find that it is not there yet
        earlier = context.ledger.outbox.captured(plan.project)
        if any(each.run_id != plan.run_id and noticed.is_same(text, each.text) for each in earlier):
            return None
        if _was_added_by_person(context, task):
            return None
        try:
            item_id = tracker.capture_once(task, noticed.mark_of(text, plan.project), record.started_at)
        except UsageError as error:
            raise Impossible(str(error)) from None
    item = tracker.get(item_id)
    if plan.run_id not in item.description:  # another worker's run has captured it
        return None
    if noticed.is_untouched(item) and not noticed.is_filed(item):
        if item.status is Status.READY:  # it was added, and the move that follows has failed
            tracker.move(item.id, Status.INBOX)
        has_label = noticed.has_label(item)
        comment = render("noticed_comment", id=item.id, label=noticed.LABEL if has_label else None)
        tracker.comment(
            item.id, Comment(comment, noticed.FILED if has_label else noticed.FILED_WITHOUT_LABEL)
        )
    return item.id


def touch(tracker: Tracker[Any], item: Item) -> Item:
    """Record that a person has acted on the item, if an engine captured it. Return it as it then is."""
    if not (noticed.has_label(item) or noticed.is_untouched(item)):
        return item
    item = tracker.get(item.id)
    labels = tuple(label for label in item.labels if label.lower() != noticed.LABEL)
    with suppress(UsageError):  # the tracker cannot change items
        tracker.update(item.id, replace(item.task, labels=labels), [blocker.id for blocker in item.blockers])
    if noticed.is_untouched(tracker.get(item.id)):
        tracker.comment(
            item.id, Comment("A person has touched this item, so it may be run.", noticed.TOUCHED)
        )
    return tracker.get(item.id)


def _was_added_by_person(context: Context, task: Task) -> bool:
    """Return whether a person has given the project an item with this title, which is not done."""
    statuses = (status for status in Status if status is not Status.DONE)
    for item in context.tracker.items(*statuses):
        if noticed.is_same(item.title, task.title):
            with suppress(UsageError):  # it is of no project, or has just been deleted
                is_of_project = context.config.project_for(item) == task.project
                if is_of_project and not noticed.is_noticed(context.tracker.get(item.id)):
                    return True
    return False
