"""A project in a folder of its repository."""

import pytest

from tests.support.app import commit


@pytest.fixture
def app(app):
    """The top's answer is right already, so a gate that started there would always pass."""
    commit(app.repo, {"answer.txt": "42\n", "api/answer.txt": "41\n"})
    app.project["workdir"] = "api"
    return app


@pytest.mark.parametrize("spelling", ["api", "./api/"])
def test_setup_and_the_gate_start_in_the_folder(app, spelling):
    app.project.update(workdir=spelling, setup="cp answer.txt copy.txt", gate="grep -x 42 copy.txt")
    app.agent('cd "$(git rev-parse --show-toplevel)"; echo 42 > api/answer.txt; finish done Fixed')
    record = app.run()
    assert record["disposition"] == "done"


def test_code_that_breaks_the_folder_is_not_done(app):
    commit(app.repo, {"api/answer.txt": "42\n"})
    app.agent('cd "$(git rev-parse --show-toplevel)"; echo 43 > api/answer.txt; finish done Broke')
    assert app.run(exits=20)["disposition"] == "failed"


def test_work_that_deletes_the_folder_is_red(app):
    app.project["gate"] = "true"
    app.agent('cd "$(git rev-parse --show-toplevel)"; rm -r api; finish done Deleted', max_nudges=0)
    assert app.run(exits=20)["disposition"] == "failed"
    assert "there is no folder api" in app.comment


@pytest.mark.parametrize(("name", "problem"), [("apo", "there is no folder apo"), ("out", "a symbolic link")])
def test_a_folder_that_the_base_lacks_blames_no_item(app, name, problem):
    (app.repo / "out").symlink_to(app.root)
    app.git("add", "out")
    app.git("commit", "--message", "Link")
    app.project["workdir"] = name
    record = app.run(exits=1)
    assert record["disposition"] == "infra"
    assert problem in record["summary"]
