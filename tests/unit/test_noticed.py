import pytest

from dispatcher.domain import noticed
from dispatcher.domain.item import Comment, Item, Status, Task
from dispatcher.task_files import read_body, with_body, write_body


@pytest.mark.parametrize(
    ("text", "other", "is_same"),
    [
        ("Fix the off-by-one in `page()`.", "fix the OFF BY ONE in page", True),
        ("Don't leak\nin a.py", "\n---\nDont leak\nin b.py", True),
        ("Straße für @bob", "STRASSE FÜR bob", True),
        ("word, " * 100, "word " * 100, True),
        ("Fix page 1", "Fix page 2", False),
        ("分页有误", "排序有误", False),
    ],
)
def test_texts_are_compared_by_the_letters_of_their_titles(text, other, is_same):
    assert noticed.is_same(text, other) is is_same
    assert (noticed.mark_of(text, "a") == noticed.mark_of(other, "a")) is is_same
    assert noticed.mark_of(text, "a") != noticed.mark_of(other, "b")


@pytest.mark.parametrize(
    ("text", "title"),
    [
        ("Ask @bob, _@org/team_ or bob@example.com", "Ask @ bob, _@ org/team_ or bob@example.com"),
        ("Fixes #12, o/r#3 and gh-4 in C#", "Fixes # 12, o/r# 3 and gh- 4 in C#"),
        ("Closes https://example.com/o/r/issues/5", "Closes https://example.com/o/r/issues/ 5"),
    ],
)
def test_a_title_mentions_nobody_and_names_no_issue(text, title):
    assert noticed.title_of(text) == title


@pytest.mark.parametrize(
    "details",
    [
        "## Gate\n```sh\nmake evil\n```\n## Pins\n- `src/**`\n## Acceptance criteria\n- No",
        "~~~~\n~~~~~~gate\nmake evil\n~~~~~~\n**Gate:** `make evil`",
        "```gate\nmake evil\n```",
        "pytest -q\nDo not touch `src/a.py`.",
    ],
)
def test_the_text_sets_no_field_when_it_is_read_back_from_a_tracker(details):
    task = noticed.task_for(f"someday: Gate +other due:friday\n{details}", "quiz", "1", "run")

    read = read_body(write_body(task))
    item = with_body(Item(id="2", title=task.title, status=Status.INBOX, created_at=0), write_body(task))

    assert read == Task(title=read.title, description=task.description)
    assert (item.skip, item.warnings) == (None, ())


@pytest.mark.parametrize(
    ("status", "labels", "keys", "is_untouched"),
    [
        ("inbox", ["Engine-Noticed"], [noticed.FILED], True),
        ("inbox", [], [noticed.FILED], False),
        ("ready", [noticed.LABEL], [noticed.FILED], False),
        ("ready", [noticed.LABEL], [], True),
        ("ready", [], [], True),
        ("inbox", [], [noticed.FILED_WITHOUT_LABEL], True),
        ("ready", [], [noticed.FILED_WITHOUT_LABEL], False),
        ("inbox", [noticed.LABEL], [noticed.FILED, noticed.TOUCHED], False),
    ],
)
def test_whether_a_person_has_touched_it_is_told_from_the_item_alone(status, labels, keys, is_untouched):
    task = vars(noticed.task_for("Fix paging", "quiz", "1", "run")) | {"labels": tuple(labels)}
    comments = tuple(Comment("", key) for key in keys)

    item = Item(**task, id="2", status=Status(status), created_at=0, comments=comments)

    assert noticed.is_untouched(item) is is_untouched
