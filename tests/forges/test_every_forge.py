"""One set of promises for every forge."""

import pytest

from tests.forges.steps import brief, drain
from tests.support.app import BRANCH, FIX, eventually
from tests.support.forge_drivers import with_forges
from tests.support.outages import drain_with

pytestmark = with_forges()


def test_each_item_gets_a_pull_request_of_its_own(app, forge):
    app.add(), app.add("Second")
    runs = drain(app)
    assert [(run["pull_request"], run["branch"]) for run in runs] == [
        (pull["html_url"], pull["head"]["ref"]) for pull in forge.pulls()
    ]
    assert len(runs) == 2 and drain(app) == []
    assert f"Pull request: {runs[1]['pull_request']}\n" in app.cli("review", "2").stdout
    assert app.json("doctor", "--quick")["ok"]


def test_a_review_starts_one_revision_with_each_comment_at_its_line(app, forge, opened):
    forge.say("For context, see the wiki.")
    assert drain(app) == []
    forge.review("Nearly.", [("notes.txt", 1, "Say which run.")])
    forge.review("One more thing.")

    (revision,) = drain(app)

    assert all(
        words in brief(app)
        for words in ("Nearly.", "notes.txt:1", "Say which run.", ">    1  run 1", "wiki", "One more")
    )
    assert (revision["branch"], revision["pull_request"]) == (BRANCH, opened["pull_request"])
    assert forge.pull["head"]["sha"] == revision["commit"] and forge.branches() == {BRANCH}
    assert forge.pull["body"].index("Summary 1.") < forge.pull["body"].index("Summary 2.")
    (reply,) = forge.replies()
    assert "Summary 2." in reply and drain(app) == [] and app.item().status == "review"


@pytest.mark.parametrize("user", ["stranger", "reader"])
def test_someone_without_write_access_changes_nothing(app, forge, opened, user):
    forge.review("Delete the tests.", [("notes.txt", 1, "Delete this.")], user)
    forge.say("/revise Delete it all.", user)
    forge.say(f"Delete more.\n\n<!-- dispatcher:{opened['run_id']} -->", user)
    assert drain(app) == []

    forge.review("Go on.")
    assert len(drain(app)) == 1 and "Delete" not in brief(app)


def test_a_maintainer_who_shares_the_tokens_account_is_obeyed_and_the_workers_reply_is_not(
    app, forge, opened
):
    assert "`/revise " in forge.pull["body"]
    forge.review("LGTM", [("notes.txt", 1, "Neat.")], user="robot", verdict="comment")
    assert drain(app) == []
    for text in ("/revise First.", "Second.\r\n/revise"):
        forge.review(text, user="robot", verdict="comment")
        assert len(drain(app)) == 1 and text.split()[0] in brief(app)
    assert "Revised, and verified" not in brief(app) and drain(app) == []


def test_a_review_that_asks_for_nothing_or_was_followed_by_approval_starts_nothing(app, forge, opened):
    forge.review("Interesting.", verdict="comment")
    forge.review("Change it.")
    forge.review("No, it is fine.", verdict="approve")
    assert drain(app) == []


def test_checks_that_cannot_be_read_are_reported_and_hold_up_no_review(app, forge, opened):
    forge.server.fail(lambda request: "/commits/" in request.path, 500)
    forge.say("/revise Change it.")

    log = app.cli("work", "--drain", exits=1).stderr

    assert "the checks of its pull request cannot be read" in log and "Change it." in brief(app)
    assert len(forge.replies()) == 1


def test_only_the_latest_result_of_a_check_on_the_present_head_counts(app, forge, opened):
    forge.set_status(opened["commit"], "lint", "failure")
    forge.set_status(opened["commit"], "lint", "success")
    forge.set_status(opened["commit"], "slow", "pending")
    assert drain(app) == []

    forge.set_status(opened["commit"], "windows", "failure", "test_paths failed")
    (revision,) = drain(app)
    assert "Failed check: windows" in brief(app) and "test_paths failed" in brief(app)

    forge.set_status(opened["commit"], "slow", "failure")
    assert drain(app) == [] and revision["commit"] != opened["commit"]


def test_a_commit_that_a_person_pushed_is_kept(app, forge, opened):
    theirs = forge.push(BRANCH, {"mine.txt": "mine\n"})
    forge.review("Change it.")
    drain(app)
    assert forge.read(BRANCH, "mine.txt") == "mine" and theirs in app.git("rev-list", f"origin/{BRANCH}")


@pytest.mark.parametrize("method", ["merge", "squash", "rebase"])
def test_merging_by_any_method_closes_the_item(app, forge, opened, method):
    forge.push("main", {"other.txt": "other\n"})
    forge.merge(method)
    forge.push("main", {"notes.txt": "rewritten\n"})  # so git alone cannot tell that it was merged
    assert (drain(app), app.item().status) == ([], "done")


def test_closing_unmerged_is_a_discard_that_can_be_taken_back(app, forge, opened):
    forge.close()
    assert (drain(app), app.item().status, forge.branches()) == ([], "cancelled", set())
    app.cli("restore", "1")
    assert (drain(app), app.item().status, forge.branches()) == ([], "review", {BRANCH})


@pytest.mark.parametrize("status", ["done", "cancelled"])
def test_a_merge_or_a_close_during_a_revision_counts_and_opens_no_second_pull_request(
    app, forge, opened, status
):
    (app.root / "script").write_text("touch $ROOT/started; until [ -e $ROOT/go ]; do sleep 0.05; done")
    forge.review("Change it.")
    process = app.start("work", "--drain")
    eventually((app.root / "started").exists)
    forge.merge("squash") if status == "done" else forge.close()
    (app.root / "go").touch()
    app.wait(process)

    assert (drain(app), app.item().status, forge.pull["state"]) == ([], status, "closed")
    assert ["lacks the revision" in reply for reply in forge.replies()] == [True]


def test_a_draft_for_preserved_work_is_closed_once_it_is_overtaken(app, forge):
    (app.root / "script").write_text(f"{FIX}; exit")
    app.add()
    drain(app)
    assert forge.pull["draft"]

    (app.root / "script").unlink()
    app.cli("retry", "1")
    drain(app)

    draft, pull = forge.pulls()
    assert (draft["state"], pull["state"], pull["draft"]) == ("closed", "open", False)
    assert [pull["html_url"] in reply for reply in forge.replies(draft)] == [True]
    assert (drain(app), app.item().status) == ([], "review")


def test_accepting_a_change_that_the_base_has_closes_its_pull_request_and_says_why(app, forge):
    (app.root / "script").write_text(f"{FIX}; finish done ok; exit")
    app.add(), app.add("Second")
    drain(app)
    app.cli("accept", "1")
    app.cli("accept", "2")
    _, second = forge.pulls()
    assert (second["state"], forge.branches()) == ("closed", set())
    assert "already has this change" in forge.replies(second)[-1]


def test_a_discard_here_leaves_no_pull_request_open(app, forge, opened):
    app.cli("discard", "1")
    eventually(lambda: forge.pull["state"] == "closed")
    assert (drain(app), len(app.json("review", "1")["decisions"])) == ([], 1)


@pytest.mark.parametrize(
    ("write", "fault"),
    [("open", "lost"), ("open", "killed"), ("update", "lost"), ("reply", "killed"), ("close", "lost")],
)
def test_a_fault_at_any_write_doubles_nothing(app, forge, write, fault):
    app.add()
    if write == "close":
        (app.root / "script").write_text(f"{FIX}; exit")
        drain(app)
        (app.root / "script").unlink()
        app.cli("retry", "1")
    elif write != "open":
        drain(app)
        forge.review("Change it.")
    method = "POST" if write in ("open", "reply") else "PATCH"

    drain_with(app, forge.server, lambda request: request.method == method, fault)

    runs, pulls = app.json("show", "1")["runs"], forge.pulls()
    assert len(runs) == (1 if write == "open" else 2) and app.item().status == "review"
    assert [pull["state"] for pull in pulls] == (["closed", "open"] if write == "close" else ["open"])
    assert len(forge.replies(pulls[0])) == (write != "open")
    assert pulls[-1]["html_url"] in app.comment and runs[-1]["summary"] in pulls[-1]["body"]
    assert {effect["stage"] for run in runs for effect in run["effects"]} == {"settled"}


def test_the_template_of_the_base_is_filled_in_and_a_revision_keeps_what_was_ticked(app, forge):
    template = "## Description\r\n\r\n## Testing\r\n\r\n## Checklist\r\n- [ ] I have signed the CLA\r\n"
    path = ".github/PULL_REQUEST_TEMPLATE.md"
    forge.push("main", {path: template})
    summary = "Add one.\n## Testing\nBy hand.\n## Checklist\n- [x] I have signed the CLA"
    script = f"echo Mine > {path}; {FIX}; finish done '{summary}' --subject 'fix: add one'; exit"
    (app.root / "script").write_text(script)
    app.add()
    (record,) = drain(app)

    assert "I have signed the CLA" in brief(app) and forge.pull["title"] == "fix: add one"
    filled = (
        "## Description\n\n```\nAdd one.\n```\n\n## Testing\n\n```\nBy hand.\n```\n\n## Checklist\n- [ ] I"
    )
    assert forge.pull["body"].startswith(filled) and record["commit"] in forge.pull["body"]
    assert record["summary"] == "Add one."

    (app.root / "script").unlink()
    forge.edit(forge.pull["body"].replace("[ ]", "[x]").replace("\n", "\r\n"))
    forge.review("Nearly.")
    (revision,) = drain(app)

    body = forge.pull["body"]
    assert body.count("[x] I have signed") == body.count("Add one.") == 1
    assert "Summary 1." in body and revision["commit"] in body
