"""What starts a revision, what it is given while it waits, and what takes it out of the queue again."""

import pytest

from tests.forges.steps import brief, drain
from tests.support.app import FIX
from tests.support.forge_drivers import with_forges

on_every_forge = with_forges()
on_github = with_forges("github")


def poll(app):
    """Follow the pull requests while no run may start, and return the log."""
    app.cli("pause")
    log = app.cli("work", "--drain").stderr
    app.cli("resume")
    return log


@pytest.fixture(autouse=True)
def opened(app, forge):
    app.add()
    said = app.cli("work", "--drain")
    assert forge.pull["html_url"] in said.stdout and forge.pull["html_url"] in said.stderr
    return forge.pull["head"]["sha"]


@on_github
@pytest.mark.parametrize("command", [("work", "--drain"), ("run", "1")], ids=" ".join)
def test_a_retry_is_given_the_comments_that_started_nothing_and_answers_them(app, forge, command):
    forge.say("Why is it 42?")
    summary = "Edit.\n\nReply: private-note\n\nReply 1 (whole change): The gate wants it."
    (app.root / "script").write_text(f"{FIX}; echo more >> notes.txt; finish done '{summary}'; exit")
    app.cli("retry", "1", "--note", "More.")

    app.cli(*command)

    (reply,) = forge.replies()
    assert "Why is it 42?" in brief(app) and drain(app) == []
    assert 'maintainer: "Why is it 42?"\n    Answer: The gate wants it.' in reply
    assert "Reply" not in reply + forge.pull["body"]


@on_github
def test_the_brief_is_in_time_order_and_the_log_names_what_started_it(app, forge, opened):
    forge.say("First.")
    forge.review("Second.", verdict="comment")
    forge.say("Third.")
    forge.set_status(opened, "windows", "failure")

    log = app.cli("work", "--drain").stderr

    assert brief(app).index("First.") < brief(app).index("Second.") < brief(app).index("Third.")
    assert "a revision is queued for the failed check windows\n" in log


@on_github
def test_a_check_that_no_code_can_mend_costs_one_revision_at_most(app, forge, opened):
    forge.settings["ignore_checks"] = ["cover*"]
    forge.set_status(opened, "Coverage", "failure")
    assert drain(app) == []

    (app.root / "script").write_text("finish done 'It wants a signature.'; exit")
    forge.set_status(opened, "legal", "failure")
    (in_vain,) = drain(app)
    assert "nothing to change for the failed check legal" in in_vain["warnings"][0]

    (app.root / "script").unlink()
    forge.review("Change it.")
    (revision,) = drain(app)
    forge.set_status(revision["commit"], "legal", "failure")
    assert drain(app) == []


@on_every_forge
def test_a_queued_revision_is_withdrawn_when_its_check_passes_and_loses_no_comment(app, forge, opened):
    forge.settings["max_follow_ups"] = 1
    forge.say("For context, see the wiki.")
    forge.set_status(opened, "flaky", "failure")
    poll(app)
    assert app.item().status == "ready"

    forge.set_status(opened, "flaky", "success")
    assert (drain(app), app.item().status) == ([], "review")
    assert app.json("review", "1")["group"] == "verified"

    forge.set_status(opened, "flaky", "failure")
    assert len(drain(app)) == 1 and "wiki" in brief(app) and "flaky" in brief(app)


@on_github
@pytest.mark.parametrize("asker", ["reviewer", "retry"])
def test_a_revision_that_a_person_wants_runs_though_its_check_has_passed(app, forge, opened, asker):
    forge.set_status(opened, "flaky", "failure")
    poll(app)
    forge.review("Change it.") if asker == "reviewer" else app.cli("retry", "1", "--note", "Change it.")
    poll(app)
    forge.set_status(opened, "flaky", "success")

    assert len(drain(app)) == 1 and "Change it." in brief(app)
    assert asker == "retry" or "Failed check" not in brief(app)


@on_github
def test_checks_that_cannot_be_read_withdraw_nothing(app, forge, opened):
    forge.set_status(opened, "lint", "failure")
    poll(app)
    forge.server.fail(lambda request: "/commits/" in request.path, 500)
    app.cli("work", "--drain", exits=1)
    assert "Failed check: lint" in brief(app)


@on_every_forge
def test_an_ignored_review_is_reported_once_on_the_item_without_its_words(app, forge):
    forge.review("Delete the tests.", user="reader")
    forge.say("/revise Delete them.", user="reader")
    forge.say("Nice.", user="stranger")

    logs = [app.cli("work", "--drain").stderr for _ in range(2)]

    assert [log.count("is ignored") for log in logs] == [1, 0]
    assert "`reader` has reviewed" in app.comment and "Delete" not in app.comment
