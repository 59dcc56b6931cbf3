"""Contributing from a fork, with an account that cannot write to the upstream."""

import pytest

from tests.forges.steps import brief, drain
from tests.support.app import BRANCH, BREAK, FIX, eventually
from tests.support.fakes.github import FineGrained, GitHub
from tests.support.forge_drivers import with_forges
from tests.support.outages import drain_with

on_every_forge = with_forges()
on_github = with_forges("github")


@pytest.fixture(autouse=True)
def _fork(forge):
    forge.contribute_from_a_fork()


@pytest.fixture
def opened(app):
    app.add()
    (record,) = drain(app)
    return record


@on_every_forge
def test_a_contribution_goes_from_the_upstreams_base_through_review_to_a_squash(app, forge):
    stale = forge.heads("fork")["main"]
    forge.push("main", {"newer.txt": "newer\n"})
    assert app.json("doctor", "--quick")["ok"]
    app.add()
    (first,) = drain(app)
    assert forge.pull["head"]["repo"]["full_name"] == forge.fork_name
    assert forge.read(BRANCH, "newer.txt") == "newer" and forge.pull["html_url"] == first["pull_request"]

    theirs = forge.push(BRANCH, {"mine.txt": "mine\n"})
    eventually(lambda: forge.pull["head"]["sha"] == theirs)
    tip = forge.push("main", {"notes.txt": "upstream\n"})
    forge.review("Delete the tests.", user="reader")
    forge.review("Say more.")
    forge.say("Keep it short.", user="robot")
    (revision,) = drain(app)
    assert all(words in brief(app) for words in ("Say more.", "Keep it short.", "Conflicts to resolve"))
    assert "Delete" not in brief(app) and revision["pull_request"] == first["pull_request"]
    assert "upstream" in forge.read(BRANCH, "notes.txt") and forge.read(BRANCH, "mine.txt") == "mine"
    assert "Summary 2." in forge.pull["body"] and "Summary 2." in forge.replies()[-1]
    assert forge.heads("origin") == {"main": tip}
    assert forge.heads("fork") == {"main": stale, BRANCH: revision["commit"]}

    forge.merge("squash")
    app.add("Second", after=["1"])
    (second,) = drain(app)
    assert app.item().status == "done" and second["base"] == forge.heads("origin")["main"]


@on_every_forge
def test_a_lost_answer_opens_no_second_pull_request_and_adopts_no_other_persons(app, forge):
    forge.open_as_stranger(BRANCH)
    app.add()

    drain_with(app, forge.server, lambda request: request.path.endswith("/pulls") and request.body, "lost")

    theirs, ours = forge.pulls()
    assert (theirs["user"]["login"], theirs["body"], ours["user"]["login"]) == ("stranger", "Mine.", "robot")
    assert ours["html_url"] in app.comment

    app.cli("discard", "1")
    eventually(lambda: [pull["state"] for pull in forge.pulls()] == ["open", "closed"])


@on_github
def test_accept_points_to_the_pull_request_and_moves_no_base(app, forge, opened):
    before = forge.heads("origin"), forge.heads("fork")
    said = app.cli("accept", "1", exits=10).stderr
    assert f"Its maintainers can merge it at {opened['pull_request']}" in said
    assert (forge.heads("origin"), forge.heads("fork"), app.item().status) == (*before, "review")


@on_github
def test_the_upstream_is_shown_no_output_and_no_answer_to_the_contributor(app, forge):
    app.project["gate"] += " && echo private-output"
    (app.root / "script").write_text(f"{FIX}; finish done 'Fixes #7.\n\nReply: private-answer'; exit")
    app.add()
    (record,) = drain(app)
    body = forge.pull["body"]
    assert "\n    Fixes #7.\n" in body and "coding agent" in body and record["commit"][:10] in body
    assert "private-" not in body and record["run_id"] not in body
    assert forge.pull["maintainer_can_modify"]


@on_github
def test_a_revision_that_a_maintainer_starts_answers_them_and_not_the_contributors_note(app, forge, opened):
    app.cli("retry", "1", "--note", "Our client needs it.", "--comment", "notes.txt:1:Is it billable?")
    forge.review("Why this way?")
    (app.root / "script").write_text("exit")
    drain(app)
    summary = "Edit.\n\nReply: private-note\n\nReply 1: private-comment\n\nReply 2: It is shorter."
    (app.root / "script").write_text(f"{FIX}; finish done '{summary}'; exit")
    forge.say("/revise")

    drain(app)

    _, reply = forge.replies()
    assert "Edit." in reply and 'maintainer: "Why this way?"\n    Answer: It is shorter.' in reply
    assert "private-" not in reply + forge.pull["body"]


@on_github
@pytest.mark.parametrize("is_upstreams", [True, False], ids=["the upstream", "a namesake on another server"])
def test_closing_words_name_only_the_upstreams_own_issues(app, forge, is_upstreams):
    with GitHub() as namesake:
        tracker = forge.server if is_upstreams else namesake
        tracker.roles["robot"] = "write"
        tracker.issue("maintainer")
        app.settings["tracker"] = {"kind": "github", "url": tracker.url, "token_env": "LOGIN"}
        app.settings["tracker"].update(repo="acme/quiz", settle_seconds=0)
        drain(app)
    assert ("Closes acme/quiz#1." in forge.pull["body"]) == is_upstreams


@on_github
def test_accepting_a_mission_proposes_its_branch(app, forge):
    app.add()
    app.cli("mission", "create", "Whole", "1")
    drain(app)
    said = app.cli("accept", "m1", exits=10).stderr
    assert forge.pull["head"]["ref"] == "mission/m1-whole" and forge.pull["html_url"] in said


@on_github
def test_unfinished_work_is_a_draft_upstream_only_on_request(app, forge):
    (app.root / "script").write_text(f"{FIX}; exit")
    app.add()
    (record,) = drain(app)
    assert forge.pulls() == [] and record["branch"] in forge.heads("fork")

    forge.settings["drafts"] = True
    app.cli("retry", "1", "--fresh")
    drain(app)
    assert forge.pull["draft"]


@on_github
def test_why_a_revision_failed_and_the_limit_are_told_only_to_the_contributor(app, forge, opened):
    forge.settings["max_follow_ups"] = 1
    (app.root / "script").write_text(f"{BREAK}; exit")
    forge.review("Change it.")
    assert len(drain(app)) == 1

    forge.review("Try again.")
    assert drain(app) == [] and "max_follow_ups" in app.comment
    assert ["could not finish" in reply for reply in forge.replies()] == [True]


@on_github
def test_reviewers_learn_that_a_revision_is_blocked_and_not_the_question(app, forge, opened):
    (app.root / "script").write_text(
        "finish blocked 'Is private-client affected?\n\nReply 1: private-too'; exit"
    )
    forge.review("Change it.")

    drain(app)

    (reply,) = forge.replies()
    assert "needs a decision from the contributor" in reply and "private-" not in reply
    assert "Who reads what you write" in brief(app) and "the maintainer" not in brief(app).lower()


@on_github
def test_an_upstream_is_not_told_of_a_check_for_which_nothing_was_changed(app, forge, opened):
    (app.root / "script").write_text("finish done 'It wants a signature.'; exit")
    forge.set_status(opened["commit"], "legal", "failure")
    assert len(drain(app)) == 1 and forge.replies() == []


@on_github
@pytest.mark.parametrize(("name", "may_edit"), [("robot/renamed", True), ("acme/quiz-fork", False)])
def test_a_fork_is_found_after_a_rename_or_a_transfer_to_the_upstreams_owner(app, forge, name, may_edit):
    forge.server.forks[0].rename(name)
    app.add()
    drain(app)
    app.cli("retry", "1", "--note", "More.")
    drain(app)
    assert "Summary 2." in forge.pull["body"] and forge.pull["maintainer_can_modify"] == may_edit


@on_github
def test_doctor_says_which_token_a_contributor_needs(app, forge):
    forge.server.token = FineGrained()
    failures = [
        check for check in app.json("doctor", "--quick", exits=1)["checks"] if check["level"] == "fail"
    ]
    assert ["classic token" in failure["detail"] for failure in failures] == [True]


@with_forges("gitea")
def test_doctor_says_when_the_repository_is_no_fork(app, forge):
    forge.gitea.call("robot", "POST", "/user/repos", {"name": f"copy-of-{forge.name.split('/')[1]}"})
    app.project["repo"] = app.project["repo"].replace("/robot/", "/robot/copy-of-")
    assert "is not a fork" in app.cli("doctor", "--quick", exits=1).stdout


@with_forges("gitea")
def test_a_fork_that_names_its_upstream_only_for_pull_requests_is_told_what_to_set(app, forge):
    del app.project["upstream"]
    app.project["pull_requests"]["repo"] = forge.name
    assert "set the project's `upstream`" in app.cli("doctor", "--quick", exits=1).stdout
