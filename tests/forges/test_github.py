"""What is particular to GitHub's pull requests, against a stand-in."""

from tests.support.forge_drivers import with_forges

pytestmark = with_forges("github")


def test_a_checkout_fails_doctor_and_a_pull_request_that_failed_shows_in_review_and_status(app, forge):
    app.project["repo"] = "repo"
    (failure,) = (
        check for check in app.json("doctor", "--quick", exits=1)["checks"] if check["level"] == "fail"
    )
    assert "never on the forge" in failure["detail"]

    forge.server.fail(lambda request: request.method == "POST", 422)
    app.cli("run", app.add())

    assert "Its pull request failed" in app.cli("review").stdout
    assert "item 1: its pull request" in app.cli("status").stdout
    assert [run["item_id"] for run in app.json("status")["given_up"]] == ["1"]


def test_a_failed_revision_that_cannot_use_its_branch_leaves_the_pull_request_open_and_followed(app, forge):
    base = app.git("rev-parse", "main")
    forge.push("main", {"mistake.txt": ""})
    app.add()
    app.cli("work", "--drain")
    app.git("push", "--quiet", "--force", "origin", f"{base}:main")
    (app.root / "script").write_text("touch draft; exit")

    for text in ("Change it.", "Try again."):
        forge.review(text)
        assert [run["disposition"] for run in app.json("work", "--drain")] == ["failed"]
    assert forge.pull["state"] == "open"
