"""Whom each kind of token trusts, and what is said when it lacks a permission."""

from contextlib import closing

import pytest
from loguru import logger

from dispatcher.domain.item import Comment, Status, Task
from dispatcher.forges.contract import ForgeAccess
from dispatcher.forges.gitea import GiteaForge
from dispatcher.forges.github import GitHubForge
from dispatcher.trackers.contract import TrackerError
from dispatcher.trackers.github_api import Repository
from tests.support.fakes.github import ACTIONS, APP, Classic, FineGrained, Installation
from tests.support.fakes.server import Answer
from tests.support.tracker_drivers import with_trackers

TOKENS = {"classic": Classic(), "fine-grained": FineGrained(), "app": Installation()}


@pytest.fixture
def tracker(app, driver):
    with app.context() as context:
        yield context.tracker


@pytest.fixture
def warnings():
    logged = []
    sink = logger.add(logged.append, level="WARNING", format="{message}")
    yield logged
    logger.remove(sink)


def skips(tracker):
    return [item.skip for item in tracker.items(Status.READY)]


def said(problems):
    return [("fail: " if problem.is_fatal else "warn: ") + problem.text for problem in problems]


def assert_each_has(lines, parts):
    assert len(lines) == len(parts) and all(map(str.__contains__, lines, parts)), lines


@with_trackers("github")
@pytest.mark.parametrize("token", TOKENS.values(), ids=TOKENS)
def test_an_item_that_the_worker_adds_is_run_with_its_gate_whatever_its_token(driver, tracker, token):
    driver.server.token = token
    number = tracker.add(Task(title="Fix it", gate="true"), [driver.add()])
    item = tracker.get(number)
    assert (item.skip, item.gate, tracker.take(item)) == (None, "true", True)

    for text in ("First.", "Second."):
        tracker.comment(number, Comment(text, "run"))
    tracker.release(number, Status.REVIEW)
    tracker.move(number, Status.DONE)

    item = tracker.get(number)
    assert (item.status, item.comments) == (Status.DONE, (Comment("Second.", "run"),))


@with_trackers("github")
def test_an_app_trusts_no_other_bot_and_takes_no_other_bots_comment_for_its_own(driver, tracker):
    server = driver.server
    server.token = Installation()
    for author in (APP, "other[bot]", "quiz-app", None):
        server.issue(author)
    server.say("1", "Planted.\n\n<!-- dispatcher:run -->", "other[bot]")

    tracker.comment("1", Comment("Done.", "run"))

    own, *others = skips(tracker)
    assert own is None
    assert_each_has(others, ["other[bot] has no write access", "quiz-app has no write", "has been deleted"])
    assert tracker.get("1").comments == (Comment("Done.", "run"),) and len(server.comments["1"]) == 2


@with_trackers("github")
def test_the_account_that_all_workflows_share_is_not_trusted_even_by_a_workflows_token(driver, tracker):
    driver.server.token = Installation(ACTIONS)
    driver.server.say(number := driver.server.issue(ACTIONS), "A stranger's words.", ACTIONS)
    for _ in range(2):
        tracker.comment(number, Comment("Done.", "run"))

    assert_each_has(skips(tracker), ["any workflow can write as github-actions[bot]"])
    assert tracker.get(number).comments == (Comment("Done.", "run"),)


@with_trackers("github")
def test_a_listing_asks_once_about_each_author_of_that_status_and_sees_access_end(driver, tracker):
    server = driver.server
    for author in ("maintainer", "maintainer", "other[bot]"):
        server.issue(author)
    server.issue("reader", labels=["dispatcher", "dispatcher:waiting"])

    assert skips(tracker)[0] is skips(tracker)[0] is None
    server.roles["maintainer"] = "read"
    assert "maintainer has no write access" in skips(tracker)[0]

    assert [r.status for r in server.requests if r.path.endswith("/permission")] == [200, 304, 200]


@with_trackers("github")
def test_a_refusal_to_say_who_can_write_is_the_items_reason_and_is_logged_once(driver, tracker, warnings):
    driver.server.roles["robot"] = "read"
    driver.add()
    for _ in range(2):
        assert_each_has(skips(tracker), ["the token may not ask whether maintainer has write access"])
    assert_each_has(warnings, ["GitHub tells only an account that has write access"])


@with_trackers("github")
def test_a_token_that_may_not_ask_who_can_write_still_knows_which_reviewers_can(driver, warnings):
    server = driver.server
    with closing(GitHubForge(ForgeAccess(server.url, "acme/quiz", "LOGIN", "token_env"))) as forge:
        pull = forge.open("fix", "main", "Fix", "", draft=False)
        server.roles["robot"] = "none"
        for author in ("maintainer", "reader", "other[bot]"):
            server.review("1", author, "CHANGES_REQUESTED", "Change it.", ())
        for author in ("robot", "stranger"):
            server.say("1", "Mind this.", author)
        sources = [each.source for review in forge.reviews(pull) for each in review.feedback]
        assert sources == ["maintainer", "robot"]
    assert_each_has(warnings, ["may not ask whether stranger can write"])
    assert [request.status for request in server.requests].count(403) == 1


@with_trackers("github")
def test_an_outage_while_asking_who_can_write_hides_no_item(driver, tracker):
    driver.add()
    driver.server.fail(lambda request: request.path.endswith("/permission"), 502)
    with pytest.raises(TrackerError, match="502"):
        tracker.items(Status.READY)


@with_trackers("github")
def test_github_enterprise_server_is_asked_for_an_apps_account_beside_its_rest_api(driver, monkeypatch):
    answers = {"/api/v3/user": Answer(403), "/api/graphql": Answer(200, {"data": {"viewer": {"login": APP}}})}
    driver.server.answer = lambda request: answers[request.path]
    repository = Repository(f"{driver.server.url}/api/v3", "acme/quiz", "LOGIN", "token_env", 0)
    with closing(repository.http):
        assert repository.account == APP


@with_trackers("github")
@pytest.mark.parametrize(
    ("token", "advice"),
    [
        (FineGrained(issues="read"), "permission `Issues: write`"),
        (Installation(issues=None), "permission `Issues: write`"),
        (Classic(scopes=("gist", "public_repo")), "scope `repo`"),
    ],
)
def test_a_refusal_during_a_run_names_what_to_add(driver, tracker, token, advice):
    driver.server.token = token
    with pytest.raises(TrackerError, match=advice):
        tracker.add(Task(title="Fix it"), ())


@with_trackers("github")
@pytest.mark.parametrize(
    ("token", "role", "expected"),
    [
        *((token, "write", []) for token in TOKENS.values()),
        (
            FineGrained(issues="read"),
            "write",
            ["fail: The token cannot write issues. Give it the permission"],
        ),
        (Classic(), "read", ["fail: The token cannot label issues", "warn: The token cannot see who has"]),
    ],
)
def test_what_a_trackers_token_cannot_do_is_found_without_a_change(driver, tracker, token, role, expected):
    driver.server.token, driver.server.roles["robot"] = token, role
    assert_each_has(said(tracker.access_problems()), expected)
    assert not driver.server.issues


@with_trackers("github")
@pytest.mark.parametrize(
    ("token", "follow", "expected"),
    [
        (Classic(), True, []),
        (Installation(), True, []),
        (Installation(checks=None), True, ["`Checks: read`"]),
        (FineGrained(statuses=None, actions=None), False, []),
        (
            FineGrained(statuses=None, actions=None),
            True,
            ["`Commit statuses: read`", "`Actions: read`", "Only a"],
        ),
        (
            FineGrained(pull_requests="read", contents=None),
            False,
            ["`Pull requests: write`", "`Contents: read`"],
        ),
    ],
)
def test_a_forges_token_is_checked_for_what_is_switched_on(driver, token, follow, expected):
    driver.server.token = token
    with closing(GitHubForge(ForgeAccess(driver.server.url, "acme/quiz", "LOGIN", "token_env"))) as forge:
        assert_each_has(said(forge.access_problems(follow=follow)), expected)
    assert not driver.server.pulls


@with_trackers("github")
def test_doctor_fails_for_what_the_worker_needs_and_warns_of_what_it_can_do_without(app, driver):
    app.git("clone", "--quiet", "--bare", ".", app.root / "remote.git")
    app.project.update(repo="remote.git", pull_requests={"repo": "acme/quiz", "follow": True})
    driver.server.token = FineGrained(issues="read")

    checks = app.json("doctor", "--quick", exits=1)["checks"]

    found = [f"{each['level']} {each['detail']}" for each in checks if "token" in each["check"]]
    assert_each_has(found, ["fail The token cannot write issues", "warn The token cannot see other apps'"])


@with_trackers("gitea")
def test_gitea_names_each_scope_that_a_token_lacks(app, driver, gitea):
    def problems(*scopes):
        driver.server.user = gitea.create_token("robot", *scopes)
        access = ForgeAccess(driver.server.url, driver.name, "LOGIN", "token_env")
        with app.context() as context, closing(GiteaForge(access)) as forge:
            return said([*context.tracker.access_problems(), *forge.access_problems(follow=False)])

    driver.call("POST", "/contents/README", {"content": "eA=="})
    assert problems("read:user", "write:repository", "write:issue") == []
    lacking = "`write:issue`", "`read:user`", "`write:repository`", "`write:issue`"
    assert_each_has(problems("read:repository", "read:issue"), lacking)
    assert driver.call("GET", "/issues") == [] and len(driver.call("GET", "/labels")) == 3


@with_trackers("gitea")
def test_only_an_owners_token_is_not_warned_about_the_logs_of_a_private_repository(driver):
    driver.call("PATCH", "", {"private": True, "has_actions": True})
    driver.call("POST", "/contents/README", {"content": "eA=="})
    with closing(GiteaForge(ForgeAccess(driver.server.url, driver.name, "LOGIN", "token_env"))) as forge:
        assert_each_has(said(forge.access_problems(follow=True)), ["warn: The token cannot see the logs"])
        driver.server.user = "maintainer"
        assert said(forge.access_problems(follow=True)) == []


@with_trackers("gitea")
def test_an_organisations_refusal_to_say_who_can_write_is_not_silent(driver, tracker, gitea, warnings):
    driver.add()
    organisation = driver.name.replace("/", "-")
    gitea.call("maintainer", "POST", "/orgs", {"username": organisation})
    driver.call("POST", "/transfer", {"new_owner": organisation})

    assert_each_has(skips(tracker), ["the token may not ask whether maintainer has write access"])
    assert_each_has(warnings, ["Gitea tells only an administrator"])
    assert_each_has(
        said(tracker.access_problems()), ["Change it in tracker.repo", "cannot see who has write access"]
    )
