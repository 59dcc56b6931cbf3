"""The worker's own rules for following a pull request. No forge changes them, so one is enough."""

import time

from tests.forges.steps import brief, drain
from tests.support.app import BRANCH, BREAK
from tests.support.forge_drivers import with_forges

pytestmark = with_forges("github")


def test_revisions_stop_at_the_limit_until_a_person_retries(app, forge, opened):
    forge.settings["max_follow_ups"] = 1
    for expected in (1, 0, 0):
        forge.set_status(forge.pull["head"]["sha"], "flaky", "failure")
        assert len(drain(app)) == expected
    assert ["max_follow_ups" in reply for reply in forge.replies()] == [False, True]

    app.cli("retry", "1")
    assert len(drain(app)) == 1 and "flaky" in brief(app)
    forge.review("Once more.")
    assert len(drain(app)) == 1


def test_a_revision_waits_for_the_window(app, forge, opened):
    forge.review("Change it.")
    hour = time.localtime().tm_hour
    app.settings["window"] = f"{(hour + 2) % 24:02}:00-{(hour + 3) % 24:02}:00"
    assert drain(app) == []
    del app.settings["window"]
    assert len(drain(app)) == 1 and "Change it." in brief(app)


def test_a_revision_that_fails_pushes_nothing_there_and_says_so_once(app, forge, opened):
    (app.root / "script").write_text(f"{BREAK}; exit")
    forge.review("Change it.")

    (failed,) = drain(app)

    assert (
        forge.pull["head"]["sha"] == opened["commit"] and forge.read(failed["branch"], "answer.txt") == "43"
    )
    assert drain(app) == [] and ["nothing was pushed here" in reply for reply in forge.replies()] == [True]

    (app.root / "script").unlink()
    forge.review("Try again.")
    (revision,) = drain(app)
    assert forge.pull["head"]["sha"] == revision["commit"] and "Change it." in brief(app)


def test_without_follow_nothing_on_the_forge_is_acted_on(app, forge, opened):
    forge.settings["follow"] = False
    forge.review("Change it.")
    forge.server.requests.clear()
    assert (drain(app), forge.server.requests) == ([], [])


def test_a_conflict_between_entries_of_the_changelog_is_resolved_with_no_engine(app, forge):
    forge.push("main", {"CHANGELOG.md": "- Old\n"})
    (app.root / "script").write_text("sed -i '1i - Ours' CHANGELOG.md")
    app.add()
    drain(app)
    forge.push("main", {"CHANGELOG.md": "- Theirs\n- Old\n"})

    (revision,) = drain(app)

    assert (revision["disposition"], revision["iterations"], revision["warnings"]) == ("done", 0, [])
    assert forge.read(BRANCH, "CHANGELOG.md") == "- Theirs\n- Ours\n- Old"
    assert app.git("log", "-1", "--format=%s", revision["commit"]).startswith("Merge main into")
    assert forge.pull["body"].count("Summary 1.") == 1 and drain(app) == []
