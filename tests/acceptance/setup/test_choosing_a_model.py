"""What `init` proposes as a lane, and what `doctor` finds out about one."""

import shutil
import tomllib

import pytest

from tests.support.scripted_model import error, finish, forever, say


def init(app, *programs):
    """Run `init` with only git and these programs installed. Return what it said, and its one lane."""
    folder = app.root / "bin"
    folder.mkdir()
    (folder / "git").symlink_to(shutil.which("git"))
    for program in programs:
        (folder / program).touch(mode=0o755)
    app.env["PATH"] = str(folder)
    said = app.cli("init", "--gate", "true", cwd=app.repo).stdout
    (lane,) = tomllib.loads((app.repo / "dispatcher.toml").read_text())["lanes"].values()
    return said, lane


def test_init_takes_a_current_model_from_the_list_and_responses_for_openai(app):
    names = "text-embedding-9", "new-mini", "retired", "current", "older"
    listed = [{"id": name, "created": 100 - age} for age, name in enumerate(names)]
    listed[2]["shutdown_date"] = "2001-01-01"
    app.model.pages["/v1/models"] = {"data": listed}
    app.env.update(OPENAI_API_KEY="sk-dummy-key", OPENAI_BASE_URL=app.model.url)

    said, lane = init(app, "claude")

    assert (lane["api"], lane["model"]) == ("responses", "current")
    assert "older, new-mini." in said and "claude-code is installed" in said


@pytest.mark.parametrize(("program", "engine"), [("claude", "claude-code"), ("codex", "codex")])
def test_init_without_a_key_proposes_an_installed_agent(app, program, engine):
    lane = init(app, program)[1]
    assert (lane.pop("network") != [], lane) == (True, {"engine": engine})


def test_init_invents_no_model_and_nothing_runs_until_there_is_one(app):
    said, lane = init(app)
    assert lane["model"] == "" and "set `model`" in said
    app.cli("add", "Fix it", cwd=app.repo)
    assert "model is empty" in app.cli("run", "1", cwd=app.repo, exits=2).stderr


def lane_check(app, *flags):
    checks = app.json("doctor", *flags, exits=(0, 1))["checks"]
    return next((check["level"], check["detail"]) for check in checks if check["check"] == "lane local")


@pytest.mark.parametrize(
    ("entry", "level"),
    [
        ({"id": "scripted:latest"}, "ok"),
        ({"id": "scripted-mini"}, "fail"),
        ({"id": "scripted", "lifecycle": "retired"}, "fail"),
    ],
)
def test_doctor_wants_the_very_model_to_be_listed_and_calls_none_when_quick(app, entry, level):
    app.model.pages["/v1/models"] = {"data": [entry]}
    assert (lane_check(app, "--quick")[0], app.model.requests) == (level, [])


def test_doctor_reads_every_page_of_the_list(app):
    app.model.pages["/v1/models"] = {"data": [{"id": "other"}], "has_more": True, "last_id": "other"}
    app.model.pages["/v1/models?after_id=other"] = {"data": [{"id": "scripted"}], "has_more": False}
    assert lane_check(app, "--quick")[0] == "ok"


@pytest.mark.parametrize(
    ("step", "level", "words"),
    [
        (finish(), "ok", "made a tool call"),
        (say("Hello!"), "fail", "made none. It said: Hello!"),
        (error(400, "scripted does not support tools"), "fail", "does not support tools"),
    ],
)
def test_doctor_makes_one_real_tool_call(app, step, level, words):
    app.model.script(forever(step))
    found, detail = lane_check(app)
    assert (found, words in detail, len(app.model.requests)) == (level, True, 1)
