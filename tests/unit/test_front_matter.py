from datetime import date

import pytest

from dispatcher.dates import start_of
from dispatcher.domain.item import Priority, Task
from dispatcher.errors import UsageError
from dispatcher.intake.add import combine
from dispatcher.task_files import ClosedTask, parse_proposal, parse_task, read_body, read_task

BACKLOG = """\
---
id: task-7
title: 'Paging: fix the last row'
status: To Do
assignee: @kim
labels: [bug, @night]
priority: High
due_date: 2031-04-01
---

## Description

<!-- SECTION:DESCRIPTION:BEGIN -->
Page 2 repeats a row, as in #12.
<!-- SECTION:DESCRIPTION:END -->

## Acceptance Criteria
<!-- AC:BEGIN -->
- [ ] #1 No row appears twice
- [x] #2 The count is shown
<!-- AC:END -->
"""


@pytest.mark.parametrize("text", [BACKLOG, "\ufeff\n" + BACKLOG.replace("\n", " \r\n")])
def test_a_backlog_task_gives_its_fields_without_markers_or_numbers(text):
    task = parse_task(text)
    assert (task.title, task.labels) == ("Paging: fix the last row", ("bug", "@night"))
    assert (task.priority, task.due) == (Priority.HIGH, start_of(date(2031, 4, 1)))
    assert task.criteria == ("No row appears twice", "The count is shown")
    assert "as in #12." in task.description
    assert "<!--" not in task.wording.text
    assert "#1 " not in task.wording.text


@pytest.mark.parametrize(
    ("text", "task"),
    [
        ("---\ndescription: Why\n---\n\n# Fix\nHow", Task(title="Fix", description="How\n\nWhy")),
        ("---\ntitle: Fix\n---\n# WP01: Fix\nHow", Task(title="Fix", description="How")),
        (
            "---\ntitle: >-\n  Fix\n  it\nlane: planned\ndue: null\n---\nHow",
            Task(title="Fix it", description="How"),
        ),
        (
            "---\nTitle: 1.10\ntags: a, b\ncontexts:\n- home\n---",
            Task(title="1.10", labels=("a", "b", "@home")),
        ),
        ("---\ntitle: Fix\npinned: true\n---\n# Gate\n`make`", Task(title="Fix", gate="make")),
        (
            "---\ntitle: Fix\nacceptance_criteria:\n  - A, b\n---",
            Task(title="Fix", criteria=("A, b",)),
        ),
    ],
)
def test_front_matter_and_the_text_below_it_make_one_task(text, task):
    assert parse_task(text) == task


@pytest.mark.parametrize("field", ["status: Done", "status: Won't Do", "state: CANCELED", 'lane: "done"'])
def test_a_task_that_is_over_is_refused_with_an_error_of_its_own(tmp_path, field):
    path = tmp_path / "task.md"
    path.write_text(f"---\ntitle: Fix\n{field}\n---\nGate: all is well")
    with pytest.raises(ClosedTask, match=r"task\.md: its status is"):
        read_task(path)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("---\ntitle: Fix", "has no end"),
        ("---\nid: 1\n---\n## Description\nText", "no title"),
        ("---\ntitle: Fix: it\n---", "title .* not valid YAML"),
        ("---\ntitle: Fix\nlabels: {a: b}\n---", "text or a list"),
        ("---\ntitle: Fix\ndue: 03/04\n---", "ambiguous"),
        ("---\ntitle: Fix\npriority: soonish\n---", "'soonish' is not known"),
        ("---\ntitle: Fix\npins: [a.py]\n---", "pins is not read"),
        ("---\ntitle: Fix\n---\nGate: all tests pass", "line 4"),
    ],
)
def test_front_matter_that_is_unclear_is_refused_with_its_cause(text, cause):
    with pytest.raises(UsageError, match=cause):
        parse_task(text)


def test_flags_add_to_the_labels_and_override_the_priority_and_dates():
    from_file = parse_task(BACKLOG)
    assert combine(from_file, Task(title=""), None) == from_file
    task = combine(from_file, Task(title="", labels=("bug", "ui"), due=5e9), Priority.NORMAL)
    assert (task.labels, task.priority, task.due) == (("bug", "@night", "ui"), Priority.NORMAL, 5e9)


def test_front_matter_sets_nothing_in_a_trackers_description_or_a_proposal():
    text = "---\ntitle: Fix\nlabels: [lane:dear]\nlane: dear\ngate: make\n---\n# Fix\nNo gate: it is prose."
    body = read_body(text)
    assert (body.labels, body.wanted_lane, body.gate) == ((), None, None)
    with pytest.raises(UsageError, match="front matter is not read"):
        parse_proposal(text)
