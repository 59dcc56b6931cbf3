"""Checking lessons against the code, and choosing those for a brief."""

from collections.abc import Sequence

from dispatcher.domain.item import Item
from dispatcher.domain.lesson import Anchor, GivenLesson, Lesson, within_budget
from dispatcher.domain.record import RunRecord
from dispatcher.repository.mirror import Mirror
from dispatcher.repository.objects import FOLDER, GITLINK

_LARGEST_FILE_BYTES = 5_000_000  # a larger one is not read, and can only be seen to be removed


def anchor_in(mirror: Mirror, tree: str, path: str) -> Anchor | None:
    """Return an anchor to a path as it is in this tree, or None if it is not there."""
    content = _content(mirror, tree, path)
    return None if content is None else Anchor.of(path, content)


def why_stale(mirror: Mirror, tree: str, lesson: Lesson) -> str | None:
    for anchor in lesson.anchors:
        if (content := _content(mirror, tree, anchor.path)) is None:
            return f"{anchor.path} is not in the base"
        if anchor.is_rewritten_as(content):
            return f"{anchor.path} has been rewritten"
    return None


def lessons_for(
    mirror: Mirror, lessons: Sequence[Lesson], item: Item, base: str, start: str, history: Sequence[RunRecord]
) -> tuple[tuple[GivenLesson, ...], list[Lesson]]:
    """Return the lessons for an item's brief, and those that apply to it but do not fit.

    The general ones apply, and those about files that the item names or has touched.
    One that is stale on the base still counts if its files are in `start`, as when the item itself adds them.
    """
    if not lessons:
        return (), []
    comments = (comment.text for comment in item.comments if not comment.key)
    words = "\n".join([item.title, item.wording.text, *item.criteria, *item.files, *comments])
    touched = {
        change.path
        for run in history
        if run.ending and run.ending.commit and mirror.has(run.ending.commit)
        for change in mirror.changes(run.plan.base, run.ending.commit)
    }
    relevant = [
        lesson
        for lesson in lessons
        if lesson.applies_to(words, touched, mirror.project.workdir)
        and not (why_stale(mirror, base, lesson) and why_stale(mirror, start, lesson))
    ]
    fitting = within_budget(relevant)
    given = tuple(GivenLesson(lesson.id, lesson.text, lesson.files) for lesson in fitting)
    return given, [lesson for lesson in relevant if lesson not in fitting]


def _content(mirror: Mirror, tree: str, path: str) -> bytes | None:
    if not (entry := mirror.objects.entry(tree, path)):
        return None
    found = None if entry.mode in (FOLDER, GITLINK) else mirror.objects.find(entry.oid)
    return mirror.objects.read(entry.oid)[1] if found and found[1] <= _LARGEST_FILE_BYTES else b""
