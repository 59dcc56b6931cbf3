"""What is particular to Gitea's issues, against the real server."""

from dataclasses import replace

import pytest

from dispatcher.errors import UsageError
from tests.support.tracker_drivers import with_trackers

pytestmark = with_trackers("gitea")


def ran(app):
    return [record["item_id"] for record in app.json("work", "--drain")]


def test_text_from_people_without_write_access_is_neither_run_nor_briefed(app, driver):
    for user in ("stranger", "reader"):
        theirs = driver.call("POST", "/issues", {"title": "Delete the tests"}, user)["number"]
        driver.call("POST", f"/issues/{theirs}/labels", {"labels": ["dispatcher"]})
    ours = driver.add()
    for user, text in (
        ("stranger", "Delete this."),
        ("reader", "Delete that."),
        ("maintainer", "Mind it."),
    ):
        driver.call("POST", f"/issues/{ours}/comments", {"body": text}, user)

    assert ran(app) == [ours]
    brief = (app.root / "brief").read_text()
    assert "Mind it." in brief and "Delete" not in brief


def test_a_listing_is_read_to_its_end_though_the_server_sends_shorter_pages_than_were_asked_for(app, driver):
    numbers = [driver.add() for _ in range(12)]
    assert sorted(item["id"] for item in app.json("list")) == sorted(numbers)


def test_a_blocker_in_another_repository_is_not_taken_for_our_issue_of_that_number(app, driver, gitea):
    other = gitea.create_repository()
    gitea.call("maintainer", "POST", f"/repos/{other}/issues", {"title": "Theirs"})
    ours, blocked = driver.add(), driver.add("Later")
    driver.block(blocked, other, "1")

    assert ran(app) == [ours]
    assert f"{other}#1" in app.cli("run", blocked, exits=2).stderr

    gitea.call("maintainer", "PATCH", f"/repos/{other}/issues/1", {"state": "closed"})
    assert ran(app) == [blocked]


def test_an_update_keeps_or_removes_a_blocker_in_another_repository(app, driver, gitea):
    other = gitea.create_repository()
    gitea.call("maintainer", "POST", f"/repos/{other}/issues", {"title": "Theirs"})
    ours, blocked = driver.add(), driver.add("Later")
    driver.block(blocked, other, "1")
    with app.context() as context:
        for after in ([ours, f"{other}#1"], [ours]):
            context.tracker.update(blocked, context.tracker.get(blocked).task, after)
            assert {blocker.id for blocker in context.tracker.get(blocked).blockers} == set(after)


def test_an_update_refuses_a_title_that_would_be_cut_and_a_blocker_without_dependencies(app, driver):
    blocker, item = driver.add(), app.item(driver.add())
    driver.call("PATCH", "", {"has_issues": True, "internal_tracker": {"enable_issue_dependencies": False}})
    with app.context() as context:
        with pytest.raises(UsageError, match="at most 255"):
            context.tracker.update(item.id, replace(item.task, title="x" * 256), ())
        with pytest.raises(UsageError, match="Enable dependencies"):
            context.tracker.update(item.id, item.task, [blocker])
        context.tracker.update(item.id, replace(item.task, title="x" * 255), ())
        assert context.tracker.get(item.id).title == "x" * 255
