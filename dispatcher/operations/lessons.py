"""Adding, changing and listing lessons, at a person's request."""

import posixpath
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from loguru import logger

from dispatcher.config import Project
from dispatcher.context import Context
from dispatcher.domain.feedback import Feedback
from dispatcher.domain.item import Item, Task
from dispatcher.domain.lesson import LONGEST_LESSON, Anchor, Lesson, crowded_out
from dispatcher.domain.text import strip_controls
from dispatcher.errors import DispatcherError, UsageError
from dispatcher.intake.projects import project_named
from dispatcher.operations.session import Session
from dispatcher.repository.mirror import Mirror
from dispatcher.repository.quick_fetch import quick_fetch
from dispatcher.system.process import ShouldStop
from dispatcher.system.redact import Redactor
from dispatcher.worker.lessons import anchor_in, why_stale

_MOST_FILES = 10


@dataclass(frozen=True)
class CheckedLesson:
    lesson: Lesson
    stale_because: str | None
    is_crowded_out: bool

    @property
    def state(self) -> str:
        if not self.lesson.is_approved:
            return "suggested"
        if self.stale_because:
            return "stale"
        return "no_room" if self.is_crowded_out else "active"


def add(session: Session, project: str | None, text: str, files: Sequence[str]) -> Lesson:
    with session.open() as context:
        project = context.config.project_for(Task(title="", project=project or session.project_here()))
        if not project:
            raise UsageError("name the lesson's project with --project")
        anchors = _anchors_in_base(context, project, files, session.stop)
        return context.ledger.lessons.add(project, _checked_text(context, project, text), anchors, None)


def edit(session: Session, lesson_id: str, text: str | None, files: Sequence[str] | None) -> Lesson:
    """Change a lesson, and anchor it to its files as they are now. So it is no longer stale."""
    with session.open() as context:
        lesson = _require(context, lesson_id)
        files = lesson.files if files is None else files
        anchors = _anchors_in_base(context, lesson.project, files, session.stop)
        text = lesson.text if text is None else _checked_text(context, lesson.project, text)
        context.ledger.lessons.update(lesson := replace(lesson, text=text, anchors=anchors))
    return lesson


def approve(session: Session, lesson_id: str) -> Lesson:
    with session.open() as context:
        context.ledger.lessons.update(lesson := replace(_require(context, lesson_id), is_approved=True))
    return lesson


def remove(session: Session, lesson_id: str) -> Lesson:
    with session.open() as context:
        context.ledger.lessons.remove(lesson := _require(context, lesson_id))
    return lesson


def list_lessons(session: Session, project: str | None) -> list[CheckedLesson]:
    with session.open() as context:
        wanted = project and project_named(context.config, context.tracker, project)
        return _with_states(context, wanted, session.stop)


def left_out_of_briefs(session: Session, project: str) -> list[Lesson]:
    with session.open() as context:
        return [each.lesson for each in _with_states(context, project, session.stop) if each.is_crowded_out]


def remember_from_retry(
    context: Context, item: Item, note: str | None, comments: Sequence[Feedback]
) -> list[Lesson]:
    """Add the lessons in a retry: its note or, if it has none, each line comment with its file."""
    project, latest = context.config.project_for(item), context.ledger.runs.latest(item.id)
    texts: dict[str, tuple[Anchor, ...]] = {}
    if note and note.strip():
        texts[_checked_text(context, project, note)] = ()
    elif comments and latest and latest.ending:
        mirror, work = context.mirror_for(latest), latest.ending.commit or latest.plan.base
        for comment in comments:
            anchor = anchor_in(mirror, work, comment.path or "")
            texts[_checked_text(context, project, comment.text)] = (anchor,) if anchor else ()
    else:
        raise UsageError("there is nothing to remember. Give a note, or a comment on a line")
    return [context.ledger.lessons.add(project, text, anchors, item.id) for text, anchors in texts.items()]


def _checked_text(context: Context, project: str, text: str) -> str:
    text = " ".join(strip_controls(text).split())
    if not 0 < len(text) <= LONGEST_LESSON:
        raise UsageError(
            f"a lesson is a sentence or two, of 1 to {LONGEST_LESSON} characters, and this has {len(text):,}"
        )
    return Redactor.of(context.config.projects.get(project, Project()), *context.config.lanes.values())(text)


def _require(context: Context, lesson_id: str) -> Lesson:
    if not (lesson := context.ledger.lessons.find(lesson_id)):
        raise UsageError(f"there is no lesson {lesson_id!r}. `dispatcher lessons` lists them")
    return lesson


def _with_states(context: Context, only_project: str | None, stop: ShouldStop) -> list[CheckedLesson]:
    """Return the lessons, each checked against its project's base if that can be had, and for room."""
    lessons = [each for each in context.ledger.lessons.all() if only_project in (None, each.project)]
    stale: dict[int, str | None] = {}
    for mirror in _fetched(context, {lesson.project for lesson in lessons if lesson.anchors}, stop):
        with suppress(DispatcherError):
            _, base = mirror.base()
            stale |= {
                each.id: why_stale(mirror, base, each) for each in lessons if each.project == mirror.name
            }
    usable = [lesson for lesson in lessons if lesson.is_approved and not stale.get(lesson.id)]
    left_out: list[Lesson] = []
    for project in {lesson.project for lesson in usable}:
        left_out += crowded_out([lesson for lesson in usable if lesson.project == project])
    return [CheckedLesson(lesson, stale.get(lesson.id), lesson in left_out) for lesson in lessons]


def _anchors_in_base(
    context: Context, project: str, files: Sequence[str], stop: ShouldStop
) -> tuple[Anchor, ...]:
    if len(files) > _MOST_FILES:
        raise UsageError(f"a lesson can be about {_MOST_FILES} files at most. Name their folder instead")
    if not files:
        return ()
    (mirror,) = _fetched(context, [project], stop)
    _, base = mirror.base()
    anchors = {path: anchor_in(mirror, base, path) for path in map(posixpath.normpath, files)}
    if missing := [path for path, anchor in anchors.items() if anchor is None]:
        raise UsageError(f"the base of {project} has no {missing[0]}. Give a path from the repository's root")
    return tuple(filter(None, anchors.values()))


def _fetched(context: Context, projects: Iterable[str], stop: ShouldStop) -> list[Mirror]:
    """Return the projects' mirrors. One whose `repo` comes from the tracker is fetched only by runs."""
    settings = context.config.projects
    mirrors = [Mirror(context.state_dir, name, settings.get(name, Project())) for name in projects]
    for failure in quick_fetch((mirror for mirror in mirrors if mirror.project.repo), stop).values():
        logger.warning("{}", failure)
    return mirrors
