"""A maintainer says a thing once, and later briefs repeat it for as long as it holds."""

import pytest

from dispatcher.domain.lesson import Anchor, Lesson, crowded_out
from tests.support.app import FIX, commit

CODE = "".join(f"line {number}\n" for number in range(20))


@pytest.fixture
def app(app):
    commit(app.repo, {"src/pay.py": CODE, "src/repay.py": CODE})
    app.agent(f"cat > $ROOT/brief; {FIX}; finish done Fixed.")
    return app


def given(app, title="Fix the answer", item=None):
    """Run an item, and return the lessons that its record names. Its brief must have them."""
    texts = [lesson["text"] for lesson in app.json("run", item or app.add(title))["lessons"]]
    assert all(text in (app.root / "brief").read_text() for text in texts)
    return texts


def test_a_note_is_remembered_for_its_project_alone(app):
    given(app)
    app.cli("retry", "1", "--note", "Use tabs.\r\nAlways.", "--remember")
    app.settings["projects"]["other"] = app.project
    assert given(app, item=app.add(project="quiz")) == ["Use tabs. Always."]
    assert given(app, item=app.add(project="other")) == []


def test_a_retry_with_nothing_fit_to_remember_changes_nothing(app):
    given(app)
    assert "nothing to remember" in app.cli("retry", "1", "--remember", exits=2).stderr
    assert "500 characters" in app.cli("retry", "1", "--remember", "--note", "x" * 501, exits=2).stderr
    assert (app.item().status, app.json("lessons")) == ("review", [])


def test_an_anchored_lesson_goes_to_items_that_name_its_file_or_have_touched_it(app):
    app.cli("lessons", "add", "Money is in cents.", "--file", "./src/pay.py")
    assert given(app, "Round up in `pay.py`.") == ["Money is in cents."]
    assert given(app, "Tidy src/repay.py and pay.pyc") == []
    app.cli("retry", "2", "--comment", "answer.txt:1:One number to a line.", "--remember")
    assert given(app, item="2") == ["One number to a line."]
    assert "no src/absent" in app.cli("lessons", "add", "No.", "--file", "src/absent", exits=2).stderr


def test_a_lesson_is_stale_once_its_file_is_rewritten_or_removed(app):
    for name in ("pay", "repay"):
        app.cli("lessons", "add", f"About {name}.", "--file", f"src/{name}.py")
    commit(app.repo, {"src/pay.py": CODE.replace("line 3", "new").replace("\n", "\r\n") + "more\n" * 50})
    assert {lesson["state"] for lesson in app.json("lessons")} == {"active"}

    app.git("rm", "-q", "src/repay.py"), commit(app.repo, {"src/pay.py": CODE.upper()})
    assert [lesson["state"] for lesson in app.json("lessons")] == ["stale", "stale"]
    assert given(app, "Change pay.py and repay.py") == []

    app.cli("lessons", "edit", "1", "Still so.")
    assert app.cli("lessons", "--markdown").stdout == "## Lessons\n\n- `src/pay.py`: Still so.\n"
    app.cli("lessons", "remove", "2")
    assert "no lesson '2'" in app.cli("lessons", "remove", "2", exits=2).stderr


def test_a_brief_has_room_for_only_so_many_and_prefers_those_about_its_files(app):
    app.cli("lessons", "add", "a" * 450, "--file", "src")
    warnings = [app.cli("lessons", "add", letter * 450).stderr for letter in "bcdef"]
    assert warnings[:4] == [""] * 4 and "no room in the brief for lesson 2," in warnings[4]
    assert [lesson["state"] for lesson in app.json("lessons")] == ["active", "no_room", *["active"] * 4]
    assert "b" * 450 in app.cli("lessons", "--markdown").stdout

    assert [text[0] for text in given(app, "Look at src/pay.py")] == list("afed")
    assert "no room in the brief for lesson 2, 3," in app.cli("review").stdout
    assert app.json("review")[0]["warnings"] == []  # it is no reason to doubt the work


def test_a_lesson_is_crowded_out_only_by_those_that_every_brief_with_it_would_have():
    places = ["src/pay.py", "docs", *["src"] * 4]
    lessons = [Lesson(n, "quiz", "x" * 450, (Anchor(path),), 0, None, True) for n, path in enumerate(places)]
    assert [lesson.files for lesson in crowded_out(lessons)] == [("src/pay.py",)]


def test_an_engines_suggestion_counts_only_once_it_is_approved(app):
    app.agent(f"cat > $ROOT/brief; {FIX}; finish done 'Fixed.\n\n**Lesson:** Run make first.'")
    given(app)
    assert "Lesson" not in app.git("log", "-1", "dispatch/1-fix-the-answer") + app.comment
    assert "lessons approve 1" in app.cli("review").stdout
    assert given(app) == [] and [lesson["state"] for lesson in app.json("lessons")] == ["suggested"]
    app.cli("lessons", "approve", "1")
    assert given(app) == ["Run make first."]
