"""What an update writes to a tracker that keeps a task in a description and labels."""

from dataclasses import replace

import pytest

from dispatcher.domain.item import Item, Priority, Status, Task
from dispatcher.errors import UsageError
from dispatcher.task_files import read_body
from dispatcher.trackers.changes import new_body, new_labels

CURRENT = read_body("It skips a row.\n\n## Acceptance criteria\n- No gaps\n\n```gate\nmake paging\n```\n")


@pytest.mark.parametrize(
    ("present", "asked", "fields", "written"),
    [
        (["b", "a"], ["a", "c", "b"], {}, ["b", "a", "c"]),
        (["dispatcher", "bug"], [], {}, ["dispatcher"]),
        ([], ["dispatcher:review", " new\x1b ", ""], {}, ["new"]),
        (["Lane: GPU"], [], {"lane": "gpu"}, ["Lane: GPU"]),
        (["lane:gpu"], ["lane:gpu"], {"lane": "local"}, ["lane:local"]),
        (["lane:gpu"], ["lane:gpu"], {"lane": None}, []),
        (["lane:gpu", "lane:local"], ["lane:local"], {"lane": "local"}, ["lane:local"]),
        (["lane:gpu", "lane:local"], ["lane:gpu", "lane:local"], {"lane": "gpu"}, ["lane:gpu", "lane:local"]),
        (["priority:high"], ["priority:high"], {"priority": Priority.NORMAL}, []),
        (["priority:p1"], ["priority:p1"], {"priority": Priority.HIGH}, ["priority:p1", "priority:high"]),
    ],
)
def test_labels_change_only_as_far_as_the_task_does(present, asked, fields, written):
    item = Item(id="1", title="", status=Status.READY, created_at=0, labels=tuple(present))
    task = Task(title="", labels=tuple(asked))
    assert new_labels(item, task, lambda label: label.startswith("dispatcher"), fields) == written


def test_a_description_that_says_the_same_is_not_written():
    assert new_body(CURRENT, replace(CURRENT, title="Another", labels=("bug",))) is None


@pytest.mark.parametrize(
    "change",
    [
        {"gate": "make other"},
        {"gate": None},
        {"criteria": ("No gaps", "No repeats")},
        {"pins": ("tests/**",)},
    ],
)
def test_a_new_description_reads_back_as_the_task(change):
    task = replace(CURRENT, **change)
    assert read_body(new_body(CURRENT, task)) == task


def test_prose_that_would_become_a_field_is_refused():
    with pytest.raises(UsageError, match="criteria would not be read back"):
        new_body(CURRENT, Task(title="", description="Intro.\n\n## Acceptance criteria\n- Smuggled"))
