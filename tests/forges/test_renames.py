"""A repository that is renamed or transferred while it has issues and open pull requests."""

from contextlib import closing

import pytest

from dispatcher.domain.item import Comment, Status
from dispatcher.errors import Impossible
from dispatcher.forges.contract import ForgeAccess
from dispatcher.forges.github import GitHubForge
from dispatcher.trackers.contract import TrackerError, UnknownItem
from tests.support.fakes.github import GitHub
from tests.support.forge_drivers import with_forges
from tests.support.tracker_drivers import with_trackers


def rename(app, driver):
    """Return the new name. On GitHub the owner changes too."""
    if isinstance(driver.server, GitHub):
        driver.server.rename("globex/trivia")
        return driver.server.name
    driver.name = driver.call("PATCH", "", {"name": f"new-{driver.name.partition('/')[2]}"})["full_name"]
    return driver.name


@with_forges()
def test_a_pull_request_is_revised_under_either_name_and_no_review_counts_twice(app, forge):
    def revisions():
        return [run["pull_request"] for run in app.json("work", "--drain")]

    app.add()
    (url,) = revisions()
    forge.review("Before the rename.")
    assert revisions() == [url]

    name = rename(app, forge)
    forge.review("With the old name in the config.")
    assert revisions() == [url]

    forge.settings["repo"] = name
    forge.review("With the new name.")
    assert revisions() == [url]

    assert (forge.pull["state"], len(forge.replies())) == ("open", 3) and name in forge.pull["html_url"]
    assert [len(decision["feedback"]) for decision in app.json("show", "1")["decisions"]] == [1, 1, 1]


@with_trackers("github", "gitea")
def test_issues_go_on_working_under_the_old_name_whichever_request_meets_the_rename(app, driver):
    blocker = driver.add()
    number = driver.add("Later", after=[blocker])
    name = rename(app, driver)

    with app.context() as context:
        context.tracker.comment(number, Comment("A write comes first."))
    with app.context() as context:
        tracker = context.tracker
        assert [item.skip for item in tracker.items(Status.READY)] == [None, None]
        item = tracker.get(number)
        assert ([each.id for each in item.blockers], len(item.comments)) == ([blocker], 1)
        assert tracker.take(tracker.get(blocker)) and tracker.closing_words(number) == f"Closes {name}#2."


@with_trackers("github")
@pytest.mark.parametrize("is_renamed", [False, True])
def test_a_transferred_issue_is_unknown_and_is_not_followed(app, driver, is_renamed):
    driver.server.transferred.add(number := driver.add())
    if is_renamed:
        rename(app, driver)
    with pytest.raises(UnknownItem):
        app.item(number)
    assert not [request for request in driver.server.requests if "other" in request.path]


@with_trackers("github")
def test_a_redirect_to_another_host_is_not_followed(app, driver):
    with GitHub() as elsewhere:
        driver.server.fail(lambda request: True, 301, headers={"Location": f"{elsewhere.url}/repositories/1"})
        with pytest.raises(TrackerError, match="where its token is not sent"):
            app.item(driver.add())
    assert not elsewhere.requests


@with_trackers("github")
@pytest.mark.parametrize("url", ["{}/other/repo/pull/1", "https://old.example/acme/quiz/pull/1", "{}/mr/1"])
def test_another_repositorys_pull_request_is_not_taken_for_ours_of_that_number(driver, url):
    with closing(GitHubForge(ForgeAccess(driver.server.url, "acme/quiz", "LOGIN", "token_env"))) as forge:
        forge.open("fix", "main", "Fix", "", draft=False)
        with pytest.raises(Impossible, match="is not a pull request of"):
            forge.get(url.format(driver.server.url))
