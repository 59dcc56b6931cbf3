"""The lessons in a retry, and the form that any lesson's text must have."""

from collections.abc import Sequence

from dispatcher.config import Project
from dispatcher.context import Context
from dispatcher.domain.feedback import Feedback
from dispatcher.domain.item import Item
from dispatcher.domain.lesson import LONGEST_LESSON, Anchor
from dispatcher.domain.text import strip_controls
from dispatcher.errors import UsageError
from dispatcher.system.redact import Redactor
from dispatcher.worker.lessons import anchor_in


def to_remember(
    context: Context, item: Item, note: str | None, comments: Sequence[Feedback]
) -> dict[str, tuple[Anchor, ...]]:
    """Return the lessons in a retry: its note or, if it has none, each line comment with its file."""
    project, latest = context.config.project_for(item), context.ledger.runs.latest(item.id)
    if note and note.strip():
        return {checked_text(context, project, note): ()}
    if not (comments and latest and latest.ending):
        raise UsageError("there is nothing to remember. Give a note, or a comment on a line")
    mirror, work = context.mirror_for(latest), latest.ending.commit or latest.plan.base
    anchors = (anchor_in(mirror, work, each.path or "") for each in comments)
    return {
        checked_text(context, project, each.text): (anchor,) if anchor else ()
        for each, anchor in zip(comments, anchors, strict=True)
    }


def checked_text(context: Context, project: str, text: str) -> str:
    text = " ".join(strip_controls(text).split())
    if not 0 < len(text) <= LONGEST_LESSON:
        raise UsageError(
            f"a lesson is a sentence or two, of 1 to {LONGEST_LESSON} characters, and this has {len(text):,}"
        )
    return Redactor.of(context.config.projects.get(project, Project()), *context.config.lanes.values())(text)
