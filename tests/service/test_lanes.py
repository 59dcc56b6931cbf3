"""Choosing a lane, sharing one, climbing to the next, and pausing those that share an account."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.app import BRANCH, BREAK, FIX, WIP
from tests.support.scripted_model import bash, error, finish, forever

HONEST = f"{FIX}; finish done ok"


def lanes(app, **scripts):
    """Lanes that run these shell scripts. The first is the default."""
    tables = {
        name: {"engine": "command", "command": ["sh", "-c", script], "env": {"ROOT": app.root}}
        for name, script in scripts.items()
    }
    app.settings.update(lanes=tables, default_lane=next(iter(tables)))
    return tables.values()


def path(records):
    return [(r["lane"], r["attempt"], r["failure_mode"] or r["disposition"]) for r in records]


def test_a_lane_comes_from_the_item_then_its_label_then_its_project(app):
    lanes(app, default=HONEST, named=HONEST, labelled=HONEST, usual=HONEST)
    app.project["lane"] = "usual"
    app.add(lane="named", labels=("lane:labelled",))
    app.cli("add", "Task", "--label", "bug", "--label", "Lane: labelled")
    app.add(labels=("bug",))
    assert [record["lane"] for record in app.json("work", "--drain")] == ["named", "labelled", "usual"]


def test_a_full_lane_holds_up_no_other_and_its_limit_spans_workers(app):
    app.settings["concurrency"] = 2
    alone = (
        "mkdir $ROOT/gpu || exit 9; until [ -e $ROOT/other ]; do sleep 0.05; done; sleep 0.3; rmdir $ROOT/gpu"
    )
    gpu, _ = lanes(app, gpu=f"{alone}; {HONEST}", cloud=f"touch $ROOT/other; {HONEST}")
    gpu.update(concurrency=1, wall_clock_seconds=30)
    app.add(), app.add(), app.add(), app.add(lane="cloud")

    for process in [app.start("work", "--drain"), app.start("run", "3")]:
        process.communicate(timeout=100)
    app.cli("work", "--drain")

    assert [path(app.json("show", item)["runs"]) for item in "123"] == [[("gpu", 1, "done")]] * 3


def test_a_failure_climbs_with_its_tree_and_a_brief_of_what_happened(app):
    small, medium, _ = lanes(
        app,
        small=f"echo draft > notes.txt; {BREAK}; finish failed 'I tried 43.'",
        medium="finish failed 'No idea.'",
        large=f"cat > $ROOT/brief; {HONEST}",
    )
    small["escalate_to"], medium["escalate_to"] = "medium", "large"
    app.add(lane="small")

    records = app.json("work", "--drain")

    assert path(records) == [("small", 1, "GaveUp"), ("medium", 2, "GaveUp"), ("large", 3, "done")]
    assert app.changed(records[-1]) == {"answer.txt", "notes.txt"}
    assert app.branches() == {WIP, "wip/1-fix-the-answer-2", BRANCH}
    brief = (app.root / "brief").read_text()
    for told in (
        "on lane small",
        "I tried 43.",
        "on lane medium",
        "GaveUp",
        "notes.txt",
        "expected 42, got 43",
    ):
        assert told in brief
    assert "goes on to lane medium" in app.item().comments[0].text


@pytest.mark.parametrize(
    ("script", "settings", "command", "climbs"),
    [
        (FIX, {}, ["work", "--drain"], False),
        (FIX, {"escalate_unclaimed": True}, ["work", "--drain"], True),
        ("finish failed no", {}, ["run", "1"], False),
    ],
    ids=["green and unclaimed", "unless the lane says so", "run"],
)
def test_what_is_for_the_maintainer_does_not_climb(app, script, settings, command, climbs):
    small, _ = lanes(app, small=script, large=HONEST)
    small.update(escalate_to="large", **settings)
    app.add()
    app.cli(*command, exits=20 if "run" in command else 0)
    assert app.item().status == ("review" if climbs else "waiting")


def test_an_interruption_keeps_an_item_on_the_lane_that_it_climbed_to_and_a_person_starts_it_afresh(app):
    small, _ = lanes(app, small="finish failed no", large="mkdir $ROOT/once && exit 75; finish failed no")
    small["escalate_to"] = "large"
    app.add()

    assert path(app.json("work", "--drain")) == [("small", 1, "GaveUp"), ("large", 2, "infra")]
    assert path([app.run(exits=20)]) == [("large", 2, "GaveUp")]
    assert path([app.run(exits=20)]) == [("small", 3, "GaveUp")]


def test_a_limit_pauses_every_lane_on_the_account_across_restarts_and_no_other(app):
    app.env |= {"TEAM_KEY": "dummy-team", "OWN_KEY": "dummy-own"}
    tables = app.settings["lanes"] = {
        "first": {**app.lane, "api_key_env": "TEAM_KEY", "max_retries": 0},
        "sibling": {**app.lane, "api_key_env": "TEAM_KEY", "api": "anthropic", "model": "another"},
        "stranger": {**app.lane, "api_key_env": "OWN_KEY"},
    }
    for name in tables:
        app.add(lane=name)
    app.model.script(bash(FIX), error(429, Retry_After=7200), forever(bash(FIX) + finish()))

    assert path(app.json("work", "--drain")) == [("first", 1, "infra"), ("stranger", 1, "done")]
    tables["sibling"]["max_iterations"] = 9  # an edit does not lift a limit
    assert "is on hold until" in app.cli("work", "--drain").stderr
    assert len(app.model.requests) == 3

    app.env["TEAM_KEY"] = "dummy-new"
    app.model.script(finish(), bash(FIX) + finish())
    assert path(app.json("work", "--drain")) == [("first", 1, "done"), ("sibling", 1, "done")]


def test_lanes_can_be_told_that_they_share_an_account(app):
    for table in lanes(app, first="exit 75", second=HONEST):
        table["account"] = "team"
    app.add(), app.add(lane="second")
    assert path(app.json("work", "--drain")) == [("first", 1, "infra")]


@pytest.mark.parametrize("engine", ["claude-code", "codex", "acp", "talos"])
def test_a_missing_program_is_one_message_before_any_item_is_taken(app, engine):
    app.settings["lanes"] = {"local": {"engine": engine, "command": ["no-such-agent"]}}
    app.add(), app.add()
    assert app.cli("work", "--drain", exits=2).stderr.count("'no-such-agent' is not an executable") == 1
    assert [app.item(item).status for item in "12"] == ["ready", "ready"]


def test_the_example_of_an_engine_from_another_package_installs_and_runs(app):
    source = shutil.copytree(Path(__file__).parents[2] / "examples" / "engine-plugin", app.root / "plugin")
    install = "install", "--no-index", "--no-build-isolation", "--target", app.root / "site", source
    subprocess.run([sys.executable, "-m", "pip", *install], check=True, capture_output=True)
    app.add()
    app.env["PYTHONPATH"] = str(app.root / "site")
    app.settings["lanes"] = {"local": {"engine": "codemod", "fixers": [BREAK, FIX, "never run"]}}

    record = app.run()

    assert (record["iterations"], record["summary"]) == (2, f"Ran {FIX}.")
