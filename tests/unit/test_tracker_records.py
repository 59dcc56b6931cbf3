"""What the records of Agent GTD, GitHub and Gitea mean."""

from datetime import date

import pytest

from dispatcher.dates import start_of
from dispatcher.domain.item import ProjectDefaults, Status
from dispatcher.trackers.agent_gtd.records import ItemRecord, ProjectRecord, our_status, their_status
from dispatcher.trackers.issues import Issue

CREATED = {"title": "Title", "created_at": "2030-01-01T00:00:00Z"}


def gtd_item(**fields):
    empty = dict.fromkeys(("project_id", "description", "due_date", "assigned_to"))
    usual = {"id": "a", "status": "ready", "priority": "normal", "labels": [], "version": 1}
    return ItemRecord(**CREATED | empty | usual | fields)


def issue(**fields):
    return Issue(**CREATED | {"id": 9, "number": 1, "state": "open"} | fields)


@pytest.mark.parametrize("status", Status)
def test_each_status_reads_back_from_both_apis_of_agent_gtd(status):
    assert our_status(their_status(status, older=False)) is status
    labels = ["dispatcher:review"] if status is Status.REVIEW else []
    assert gtd_item(status=their_status(status, older=True), labels=labels).our_status() is status


@pytest.mark.parametrize(
    ("fields", "status", "is_deferred"),
    [
        ({"status": "inbox"}, Status.INBOX, False),
        ({"status": "new"}, Status.INBOX, True),
        ({"status": "someday_maybe", "assigned_to": "night (active)"}, Status.SOMEDAY, False),
        ({"status": "scheduled", "due_date": "2030-01-01"}, Status.READY, False),
        ({"status": "scheduled", "due_date": "next week"}, Status.SOMEDAY, False),
        ({"status": "scheduled"}, Status.SOMEDAY, False),
        ({"status": "ready", "labels": ["dispatcher:review"]}, Status.READY, False),
        ({"status": "ready", "assigned_to": "night"}, Status.READY, False),
        ({"status": "ready", "assigned_to": "night (active)"}, Status.ACTIVE, False),
        ({"status": "done", "assigned_to": "night (active)"}, Status.DONE, False),
    ],
)
def test_a_status_comes_from_the_word_the_label_and_the_assignee(fields, status, is_deferred):
    record = gtd_item(**fields)
    assert (record.our_status(), record.is_deferred) == (status, is_deferred)


@pytest.mark.parametrize(
    ("text", "due"),
    [
        (" 2030-01-02 ", start_of(date(2030, 1, 2))),
        ("2030-01-02T00:00:00+13:00", start_of(date(2030, 1, 2))),
        ("1971-01-01T03:00:00+02:00", 365 * 86_400 + 3600),
        (None, None),
        ("", None),
        ("next week", None),
        ("0001-01-01T00:00:00+14:00", None),
    ],
)
def test_a_due_date_may_be_any_text(text, due):
    assert gtd_item(due_date=text).due == due


def test_a_file_to_modify_is_text_with_its_path_first_whatever_its_shape():
    entries = [
        {"change": "Stop earlier", "path": "a.py"},
        {"path": "b.py", "change": ""},
        "c.py",
        {"file": "d.py"},
    ]
    assert gtd_item(files_to_modify=entries).files == ("a.py: Stop earlier", "b.py", "c.py", "d.py")


def test_a_projects_timeout_is_in_minutes_and_an_empty_origin_is_none():
    record = ProjectRecord(
        id="p", name="Quiz", git_origin="", dispatch_max_turns=9, dispatch_timeout_minutes=2
    )
    assert record.defaults == ProjectDefaults(None, None, 9, 120)


@pytest.mark.parametrize(
    ("fields", "status"),
    [
        ({"state_reason": "reopened", "labels": [{"name": "dispatcher:cancelled"}]}, None),
        ({"state": "closed"}, Status.DONE),
        ({"state": "closed", "state_reason": "completed"}, Status.DONE),
        ({"state": "closed", "state_reason": "not_planned"}, Status.CANCELLED),
        ({"state": "closed", "state_reason": "duplicate"}, Status.CANCELLED),
        ({"state": "closed", "labels": [{"name": "dispatcher:cancelled"}]}, Status.CANCELLED),
    ],
)
def test_an_issue_is_cancelled_by_githubs_reason_or_giteas_label(fields, status):
    assert issue(**fields).closed_as is status


def test_an_issue_is_read_with_its_nested_fields_or_without_them():
    full = issue(
        user={"login": "ann"},
        labels=[{"name": "Lane: gpu"}, "bug"],
        milestone={"due_on": "2030-01-02T23:59:59-11:00"},
        issue_dependencies_summary={"blocked_by": 1, "total_blocked_by": 2},
    )
    bare = issue(user=None, milestone={"due_on": None}, assignees=None)
    assert (full.user, full.labelled("lane:"), full.milestone_due) == (
        "ann",
        ["gpu"],
        start_of(date(2030, 1, 2)),
    )
    assert (full.blocked_by, full.total_blocked_by) == (1, 2)
    assert (bare.user, bare.milestone_due, bare.blocked_by) == (None, None, None)
