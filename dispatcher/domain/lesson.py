"""A lesson is a sentence or two that a project's briefs repeat, so that a maintainer has to say it once."""

import re
import zlib
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from dispatcher.domain.text import join_names
from dispatcher.domain.workdir import without_folder

LONGEST_LESSON = 500  # characters
BRIEF_BUDGET = 2_000  # characters, for all the lessons of one brief
_SAMPLED_LINES = 100
_MOST_SUGGESTIONS = 2
_SUGGESTION = re.compile(r"^[ \t>*-]*Lesson\**:\**[ \t]*(\S.*)\n?", re.IGNORECASE | re.MULTILINE)


@dataclass(frozen=True)
class Anchor:
    """A file or a folder that a lesson is about. A sample of its lines shows if it is rewritten."""

    path: str
    line_hashes: tuple[int, ...] = ()

    @classmethod
    def of(cls, path: str, content: bytes) -> "Anchor":
        return cls(path, tuple(sorted(_line_hashes(content))[:_SAMPLED_LINES]))

    def is_rewritten_as(self, content: bytes) -> bool:
        """Return whether under half of the file's lines are left. Their order and indent do not count."""
        return 2 * len(_line_hashes(content).intersection(self.line_hashes)) < len(self.line_hashes)

    def is_in(self, words: str, paths: Collection[str], workdir: str) -> bool:
        """Return whether a text names it, by its path or a file's name, or it is one of these paths."""
        names = {self.path, self.path.rpartition("/")[2]} if "." in self.path else {self.path}
        names.add(without_folder(workdir, self.path))
        is_named = any(
            re.search(rf"(?<![\w/.-])(\./)?{re.escape(name)}(?![\w-]|\.\w)", words) for name in names
        )
        return is_named or any(f"{path}/".startswith(f"{self.path}/") for path in paths)


@dataclass(frozen=True)
class Lesson:
    id: int
    project: str
    text: str
    anchors: tuple[Anchor, ...]
    at: float
    item_id: str | None  # the item that it was learnt from
    is_approved: bool  # False for an engine's suggestion, until a person approves it

    @property
    def files(self) -> tuple[str, ...]:
        return tuple(anchor.path for anchor in self.anchors)

    def applies_to(self, words: str, paths: Collection[str], workdir: str = "") -> bool:
        """Return whether it is for an item that has this text and has changed these paths."""
        return not self.anchors or any(anchor.is_in(words, paths, workdir) for anchor in self.anchors)


@dataclass(frozen=True)
class GivenLesson:
    """A lesson as one run's brief had it."""

    id: int
    text: str
    files: tuple[str, ...]


def within_budget(lessons: Iterable[Lesson]) -> list[Lesson]:
    """Return those that fit in a brief: anchored ones before general ones, and new before old."""
    chosen, left = [], BRIEF_BUDGET
    for lesson in sorted(lessons, key=lambda each: (not each.anchors, -each.id)):
        if (size := len(lesson.text) + len(", ".join(lesson.files))) <= left:
            chosen.append(lesson)
            left -= size
    return chosen


def crowded_out(lessons: Sequence[Lesson]) -> list[Lesson]:
    """Return those of a project's lessons that fit in no brief.

    A lesson has the most room in the brief of an item that is about only one of its files, or about none.
    """
    subjects = [[], *([path] for lesson in lessons for path in lesson.files)]
    briefs = (within_budget(each for each in lessons if each.applies_to("", paths)) for paths in subjects)
    given = {lesson.id for brief in briefs for lesson in brief}
    return [lesson for lesson in lessons if lesson.id not in given]


def suggestions_in(summary: str) -> Sequence[str]:
    """Return the lessons that an engine suggests, each on a line that starts with "Lesson:"."""
    texts = (" ".join(text.split()) for text in _SUGGESTION.findall(summary))
    return [text for text in texts if len(text) <= LONGEST_LESSON][:_MOST_SUGGESTIONS]


def without_suggestions(summary: str) -> str:
    return _SUGGESTION.sub("", summary).strip() or summary


def _line_hashes(content: bytes) -> set[int]:
    return {zlib.crc32(line) for line in map(bytes.strip, content.splitlines()) if line}


def no_room_for(lessons: Sequence[Lesson]) -> str:
    """Return a sentence that names lessons which do not fit, and says how to make room."""
    numbers = join_names([str(lesson.id) for lesson in lessons])
    return (
        f"There is no room in the brief for lesson {numbers}, as lessons share {BRIEF_BUDGET:,} characters. "
        "Shorten or remove some, or move them to AGENTS.md with `dispatcher lessons --markdown`."
    )
