"""Which lessons a brief has, and what an engine suggests."""

import pytest

from dispatcher.domain.lesson import (
    BRIEF_BUDGET,
    LONGEST_LESSON,
    Anchor,
    Lesson,
    crowded_out,
    suggestions_in,
    within_budget,
    without_suggestions,
)


def lesson(number, *paths, size=10):
    return Lesson(number, "quiz", "x" * size, tuple(map(Anchor, paths)), 0, None, True)


def ids(lessons):
    return [each.id for each in lessons]


@pytest.mark.parametrize(
    ("anchor", "words", "changed", "applies"),
    [
        ("src/pager.py", "Fix src/pager.py.", [], True),
        ("src/pager.py", "Fix `./src/pager.py`", [], True),
        ("src/pager.py", "Fix pager.py", [], True),
        ("src/pager.py", "Fix test_pager.py", [], False),
        ("src/pager.py", "Fix other/pager.py", [], False),
        ("src/pager.py", "Fix pager.pyi and pager.py.bak", [], False),
        ("src/pager.py", "", ["src/pager.py"], True),
        ("src/web", "Fix the web page", [], False),
        ("src/web", "Fix src/web/app.py", [], True),
        ("src/web", "", ["src/web/app.py"], True),
        ("src/web", "", ["src/website.py"], False),
    ],
)
def test_a_lesson_applies_where_its_file_is_named_or_changed(anchor, words, changed, applies):
    assert lesson(1, anchor).applies_to(words, changed) == applies
    assert lesson(2).applies_to(words, changed)


@pytest.mark.parametrize(
    ("content", "is_rewritten"),
    [(b"  d\r\n\n c\nb\na\nnew\n", False), (b"a\nb\n", False), (b"a\nx\ny\nz\n", True), (b"", True)],
)
def test_a_file_is_rewritten_once_under_half_of_its_lines_are_left(content, is_rewritten):
    assert Anchor.of("file", b"a\nb\nc\nd\n").is_rewritten_as(content) == is_rewritten


def test_anchored_lessons_come_before_general_ones_and_new_before_old_as_far_as_they_fit():
    large = BRIEF_BUDGET * 2 // 5
    lessons = [lesson(1), lesson(2, "a", size=large), lesson(3, size=large), lesson(4, size=large)]
    assert ids(within_budget(lessons)) == [2, 4, 1]


def test_a_lesson_is_crowded_out_only_if_no_brief_has_room_for_it():
    large = BRIEF_BUDGET * 3 // 5
    lessons = [lesson(number, *path, size=large) for number, path in enumerate(["", "", "a", "a", "b"])]
    assert ids(crowded_out(lessons)) == [0, 2]


@pytest.mark.parametrize(
    ("summary", "suggested"),
    [
        ("Done.\nLesson: Run  make first.", ["Run make first."]),
        ("- **Lesson:** One.\n> lesson: Two.\nLesson: Three.", ["One.", "Two."]),
        ("The lesson: none.", []),
        ("Lesson:\nOn the next line.", []),
        (f"Lesson: {'x' * (LONGEST_LESSON + 1)}", []),
    ],
    ids=["one", "at most two", "in a sentence", "empty", "too long"],
)
def test_a_suggestion_is_a_line_that_starts_with_the_word(summary, suggested):
    assert suggestions_in(summary) == suggested


def test_a_summary_loses_its_suggestions_unless_it_has_nothing_else():
    assert without_suggestions("Done.\nLesson: One.\nMore.") == "Done.\nMore."
    assert without_suggestions("Lesson: One.") == "Lesson: One."
