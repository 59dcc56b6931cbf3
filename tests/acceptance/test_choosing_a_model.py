"""What `init` proposes as a lane, and what `doctor` finds out about one."""

import shutil
import tomllib

import pytest

from tests.scripted_model import error, finish, forever, say


def init(shop, *programs):
    """Run `init` with only git and these programs installed. Return what it said, and its one lane."""
    folder = shop.root / "bin"
    folder.mkdir()
    (folder / "git").symlink_to(shutil.which("git"))
    for program in programs:
        (folder / program).touch(mode=0o755)
    shop.env["PATH"] = str(folder)
    said = shop.cli("init", "--gate", "true", cwd=shop.repo).stdout
    (lane,) = tomllib.loads((shop.repo / "dispatcher.toml").read_text())["lanes"].values()
    return said, lane


def test_init_takes_a_current_model_from_the_list_and_responses_for_openai(shop):
    names = "text-embedding-9", "new-mini", "retired", "current", "older"
    listed = [{"id": name, "created": 100 - age} for age, name in enumerate(names)]
    listed[2]["shutdown_date"] = "2001-01-01"
    shop.model.pages["/v1/models"] = {"data": listed}
    shop.env.update(OPENAI_API_KEY="sk-dummy-key", OPENAI_BASE_URL=shop.model.url)

    said, lane = init(shop, "claude")

    assert (lane["api"], lane["model"]) == ("responses", "current")
    assert "older, new-mini." in said and "claude-code is installed" in said


@pytest.mark.parametrize(("program", "engine"), [("claude", "claude-code"), ("codex", "codex")])
def test_init_without_a_key_proposes_an_installed_agent(shop, program, engine):
    assert init(shop, program)[1] == {"engine": engine}


def test_init_invents_no_model_and_nothing_runs_until_there_is_one(shop):
    said, lane = init(shop)
    assert lane["model"] == "" and "set `model`" in said
    shop.cli("add", "Fix it", cwd=shop.repo)
    assert "model is empty" in shop.cli("run", "1", cwd=shop.repo, exits=2).stderr


def lane_check(shop, *flags):
    checks = shop.json("doctor", *flags, exits=(0, 1))["checks"]
    return next((check["level"], check["detail"]) for check in checks if check["check"] == "lane local")


@pytest.mark.parametrize(
    ("entry", "level"),
    [
        ({"id": "scripted:latest"}, "ok"),
        ({"id": "file.gguf", "owned_by": "llamacpp"}, "ok"),
        ({"id": "scripted-mini"}, "fail"),
        ({"id": "scripted", "lifecycle": "retired"}, "fail"),
        ({"id": "scripted", "shutdown_date": "2001-01-01"}, "fail"),
    ],
)
def test_doctor_wants_the_very_model_to_be_listed_and_calls_none_when_quick(shop, entry, level):
    shop.model.pages["/v1/models"] = {"data": [entry]}
    assert (lane_check(shop, "--quick")[0], shop.model.requests) == (level, [])


def test_doctor_reads_every_page_of_the_list(shop):
    shop.model.pages["/v1/models"] = {"data": [{"id": "other"}], "has_more": True, "last_id": "other"}
    shop.model.pages["/v1/models?after_id=other"] = {"data": [{"id": "scripted"}], "has_more": False}
    assert lane_check(shop, "--quick")[0] == "ok"


@pytest.mark.parametrize(
    ("step", "level", "words"),
    [
        (finish(), "ok", "made a tool call"),
        (say("Hello!"), "fail", "made none. It said: Hello!"),
        (error(400, "scripted does not support tools"), "fail", "does not support tools"),
    ],
)
def test_doctor_makes_one_real_tool_call(shop, step, level, words):
    shop.model.script(forever(step))
    found, detail = lane_check(shop)
    assert (found, words in detail, len(shop.model.requests)) == (level, True, 1)
