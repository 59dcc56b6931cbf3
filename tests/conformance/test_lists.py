"""Someday, defer, due and contexts, on every tracker."""

import json
import time
from contextlib import closing
from dataclasses import replace
from datetime import date

import pytest

from dispatcher.dates import start_of
from dispatcher.domain.item import Priority, Status, Task
from dispatcher.errors import UsageError
from dispatcher.trackers import open_tracker
from dispatcher.trackers.contract import Tracker, UnknownItem
from tests.support.app import BREAK, eventually
from tests.support.tracker_drivers import OUTSIDE, SERVERS, with_trackers

IDEA = Task(title="An idea", project="quiz")


def day(text):
    return start_of(date.fromisoformat(text))


@pytest.fixture
def tracker(app, driver):
    with app.context() as context:
        yield context.tracker


@pytest.fixture(params=["EAST-13", "WEST+11"])
def far_from_utc(request):
    with pytest.MonkeyPatch.context() as patched:
        patched.setenv("TZ", request.param)
        time.tzset()
        yield
    time.tzset()


def edit(tracker, item_id, **changes):
    tracker.update(item_id, replace(tracker.get(item_id).task, **changes), ())
    return tracker.get(item_id)


@with_trackers()
def test_a_new_item_keeps_its_list_context_priority_and_dates(driver, tracker):
    assert set(tracker.keeps) == {"someday", "due", "defer"}
    dates = {"due": day("2091-04-01"), "defer": day("2091-03-01")}
    task = replace(IDEA, labels=("@night",), priority=Priority.HIGH, **dates)
    ways = {Status.READY: tracker.add, Status.INBOX: tracker.capture, Status.SOMEDAY: tracker.add_someday}
    for status, create in ways.items():
        item_id = create(task, ())
        (listed,) = tracker.items(status)
        for item in (listed, tracker.get(item_id)):
            assert (item.id, item.status, item.priority) == (item_id, status, "high")
            assert (item.due, item.defer, item.is_deferred, item.skip) == (*dates.values(), False, None)
            assert "@night" in item.labels


@with_trackers("agent-gtd", "github", "gitea", "taskwarrior")
def test_each_date_changes_alone_and_keeps_its_day_in_any_time_zone(far_from_utc, driver, tracker):
    item_id = tracker.capture(IDEA, ())
    dates = {"due": None, "defer": None}
    for change in (
        {"due": day("2091-07-01"), "defer": day("2091-03-01")},
        {"defer": day("2091-02-01")},
        {"due": day("2091-12-31")},
        {"due": None},
        {"defer": None},
    ):
        dates |= change
        item = edit(tracker, item_id, **change)
        assert (item.due, item.defer, item.status) == (*dates.values(), "inbox")
    assert not [label for label in item.labels if "2091" in label]


@with_trackers(*OUTSIDE)
@pytest.mark.parametrize("far_from_utc", ["WEST+11"], indirect=True)
def test_the_dates_that_a_person_set_are_read_and_survive_edits_and_moves(far_from_utc, driver, tracker):
    driver.defer(item_id := driver.add(due="2091-04-01"), "2091-04-01")
    dates = (day("2091-04-01"),) * 2

    item = edit(tracker, item_id, title="New", labels=("@home",), priority=Priority.LOW)

    assert (item.due, item.defer, item.status) == (*dates, "ready") and "@home" in item.labels
    assert [(listed.due, listed.defer) for listed in tracker.items(Status.READY)] == [dates]
    for status in (Status.READY, Status.SOMEDAY, Status.READY):
        tracker.move(item_id, status)
        item = tracker.get(item_id)
        assert (item.due, item.defer, item.status) == (*dates, status)


@with_trackers()
def test_an_item_moves_to_someday_and_back_from_every_status(driver, tracker):
    item_id = tracker.add(IDEA, ())
    assert tracker.take(tracker.get(item_id))
    for status in (status for status in Status if status is not Status.ACTIVE):
        for step in (Status.SOMEDAY, status):
            tracker.move(item_id, step)
            listed = [(item.id, item.status, item.assignee) for item in tracker.items(*Status)]
            assert listed == [(item_id, step, None)]
    tracker.move(item_id, Status.SOMEDAY)
    assert tracker.get(item_id).status is Status.SOMEDAY


@with_trackers(*SERVERS)
def test_an_item_that_is_put_off_never_looks_startable_between_two_writes(driver, tracker):
    startable, later = [], replace(IDEA, defer=day("2091-03-01"))
    tracker.move(unlisted := tracker.add(IDEA, ()), Status.INBOX)

    def look(request):
        if request.method != "GET":
            items = other.items(Status.READY, Status.INBOX)
            startable.extend((item.id, item.status) for item in items if not item.defer)

    with closing(open_tracker(tracker.config, "other")) as other:
        driver.server.fail(look, "refused")  # it matches nothing, and looks before each write
        tracker.move(unlisted, Status.SOMEDAY)
        tracker.capture(later, ())
        edit(tracker, tracker.add(replace(later, defer=day("2091-03-02")), ()), defer=day("2091-03-03"))
        item_id = tracker.add_someday(IDEA, ())
        for status in (Status.WAITING, Status.SOMEDAY, Status.DONE, Status.SOMEDAY):
            tracker.move(item_id, status)
    assert set(startable) <= {(unlisted, Status.INBOX)}  # which is how it began


@with_trackers("agent-gtd", "github", "taskwarrior")
def test_work_leaves_what_is_put_off_and_runs_what_has_come_back(app, driver):
    app.settings["clarify"] = "propose"
    someday, later, back = driver.add(), driver.add(), driver.add()
    driver.someday(someday), driver.defer(later, "2091-03-01"), driver.defer(back, "2020-03-01")
    assert [run["item_id"] for run in app.json("work", "--drain")] == [back]


@with_trackers("agent-gtd", "github", "taskwarrior")
@pytest.mark.parametrize(("act", "status"), [(["someday"], "someday"), (["defer", "2091-03-01"], "ready")])
def test_a_person_who_puts_off_a_running_item_stops_its_run(app, driver, act, status):
    app.settings["poll_seconds"] = 0.2
    app.agent(f"{BREAK}; touch $ROOT/started; sleep 600")
    process = app.start("run", item_id := driver.add(), "--json")
    eventually((app.root / "started").exists)

    getattr(driver, act[0])(item_id, *act[1:])

    record, item = json.loads(app.wait(process, exits=130).stdout), app.item(item_id)
    assert (app.read(record["branch"]), item.status, item.assignee) == ("43", status, None)
    assert item.defer == (day(act[1]) if act[1:] else None)


@with_trackers("agent-gtd", "github")
def test_a_defer_label_with_no_date_holds_the_item_and_says_so(app, driver, tracker):
    item_id = tracker.add(replace(IDEA, labels=("Defer: friday",)), ())

    assert "its label 'Defer: friday' has no date" in app.cli("work", "--drain").stderr

    item = edit(tracker, item_id, labels=())
    assert item.status == "ready" and item.is_deferred_at(day("2091-03-01"))
    item = edit(tracker, item_id, defer=None)
    assert (item.defer, item.skip) == (None, None)


@with_trackers("github", "gitea")
def test_a_milestones_date_is_shown_until_the_issue_has_its_own_and_is_never_changed(driver, tracker):
    driver.milestone(item_id := driver.add(), "2091-04-01")
    assert edit(tracker, item_id, title="New").due == day("2091-04-01")
    with pytest.raises(UsageError, match="its due date is that of its milestone"):
        edit(tracker, item_id, due=None)
    assert edit(tracker, item_id, due=day("2091-05-01")).due == day("2091-05-01")
    assert edit(tracker, item_id, due=None).due == day("2091-04-01")


@with_trackers("github", "taskwarrior")
def test_a_label_that_cannot_be_stored_is_refused_before_the_item_is_made(driver, tracker):
    with pytest.raises(UsageError, match="'@far away"):
        tracker.capture(replace(IDEA, labels=("@far away" * 6,)), ())
    with pytest.raises(UnknownItem):
        tracker.get("1")


@with_trackers()
def test_an_item_says_when_it_was_closed_and_last_changed(driver, tracker):
    item_id, before = driver.add(), int(time.time()) - 1
    tracker.move(item_id, Status.DONE)
    (item,) = tracker.items(Status.DONE)
    assert before <= item.moved_at <= time.time() + 1 and before <= item.changed_at <= time.time() + 1


@with_trackers("builtin", "github")
def test_a_tracker_with_no_add_someday_of_its_own_captures_and_moves(driver, tracker):
    assert tracker.get(Tracker.add_someday(tracker, IDEA, ())).status is Status.SOMEDAY
