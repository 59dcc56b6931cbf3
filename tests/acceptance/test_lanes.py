"""Choosing a lane, sharing one, climbing to the next, and pausing those that share an account."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.scripted_model import bash, error, finish, forever
from tests.shop import BRANCH, BREAK, FIX, WIP

HONEST = f"{FIX}; finish done ok"


def lanes(shop, **scripts):
    """Lanes that run these shell scripts. The first is the default."""
    tables = {
        name: {"engine": "command", "command": ["sh", "-c", script], "env": {"SHOP": shop.root}}
        for name, script in scripts.items()
    }
    shop.settings.update(lanes=tables, default_lane=next(iter(tables)))
    return tables.values()


def path(records):
    return [(r["lane"], r["attempt"], r["failure_mode"] or r["disposition"]) for r in records]


def test_a_lane_comes_from_the_item_then_its_label_then_its_project(shop):
    lanes(shop, default=HONEST, named=HONEST, labelled=HONEST, usual=HONEST)
    shop.project["lane"] = "usual"
    shop.add(lane="named", labels=("lane:labelled",))
    shop.cli("add", "Task", "--label", "bug", "--label", "Lane: labelled")
    shop.add(labels=("bug",))
    assert [record["lane"] for record in shop.json("work", "--drain")] == ["named", "labelled", "usual"]


def test_a_full_lane_holds_up_no_other_and_its_limit_spans_workers(shop):
    shop.settings["concurrency"] = 2
    alone = (
        "mkdir $SHOP/gpu || exit 9; until [ -e $SHOP/other ]; do sleep 0.05; done; sleep 0.3; rmdir $SHOP/gpu"
    )
    gpu, _ = lanes(shop, gpu=f"{alone}; {HONEST}", cloud=f"touch $SHOP/other; {HONEST}")
    gpu.update(concurrency=1, wall_clock_seconds=30)
    shop.add(), shop.add(), shop.add(), shop.add(lane="cloud")

    for process in [shop.start("work", "--drain"), shop.start("run", "3")]:
        process.communicate(timeout=100)
    shop.cli("work", "--drain")

    assert [path(shop.json("show", item)["runs"]) for item in "123"] == [[("gpu", 1, "done")]] * 3


def test_a_failure_climbs_with_its_tree_and_a_brief_of_what_happened(shop):
    small, medium, _ = lanes(
        shop,
        small=f"echo draft > notes.txt; {BREAK}; finish failed 'I tried 43.'",
        medium="finish failed 'No idea.'",
        large=f"cat > $SHOP/brief; {HONEST}",
    )
    small["escalate_to"], medium["escalate_to"] = "medium", "large"
    shop.add(lane="small")

    records = shop.json("work", "--drain")

    assert path(records) == [("small", 1, "GaveUp"), ("medium", 2, "GaveUp"), ("large", 3, "done")]
    assert shop.changed(records[-1]) == {"answer.txt", "notes.txt"}
    assert shop.branches() == {WIP, "wip/1-fix-the-answer-2", BRANCH}
    brief = (shop.root / "brief").read_text()
    for told in (
        "on lane small",
        "I tried 43.",
        "on lane medium",
        "GaveUp",
        "notes.txt",
        "expected 42, got 43",
    ):
        assert told in brief
    assert "goes on to lane medium" in shop.item().comments[0].text


@pytest.mark.parametrize(
    ("script", "settings", "command", "climbs"),
    [
        (FIX, {}, ["work", "--drain"], False),
        (FIX, {"escalate_unclaimed": True}, ["work", "--drain"], True),
        ("finish blocked Which?", {}, ["work", "--drain"], False),
        ("finish failed no", {}, ["run", "1"], False),
    ],
    ids=["green and unclaimed", "unless the lane says so", "a question", "run"],
)
def test_what_is_for_the_maintainer_does_not_climb(shop, script, settings, command, climbs):
    small, _ = lanes(shop, small=script, large=HONEST)
    small.update(escalate_to="large", **settings)
    shop.add()
    shop.cli(*command, exits=20 if "run" in command else 0)
    assert shop.item().status == ("review" if climbs else "waiting")


def test_an_interruption_keeps_an_item_on_the_lane_that_it_climbed_to_and_a_person_starts_it_afresh(shop):
    small, _ = lanes(shop, small="finish failed no", large="mkdir $SHOP/once && exit 75; finish failed no")
    small["escalate_to"] = "large"
    shop.add()

    assert path(shop.json("work", "--drain")) == [("small", 1, "GaveUp"), ("large", 2, "infra")]
    assert path([shop.run(exits=20)]) == [("large", 2, "GaveUp")]
    assert path([shop.run(exits=20)]) == [("small", 3, "GaveUp")]


def test_a_limit_pauses_every_lane_on_the_account_across_restarts_and_no_other(shop):
    shop.env |= {"TEAM_KEY": "dummy-team", "OWN_KEY": "dummy-own"}
    tables = shop.settings["lanes"] = {
        "first": {**shop.lane, "api_key_env": "TEAM_KEY", "max_retries": 0},
        "sibling": {**shop.lane, "api_key_env": "TEAM_KEY", "api": "anthropic", "model": "another"},
        "stranger": {**shop.lane, "api_key_env": "OWN_KEY"},
    }
    for name in tables:
        shop.add(lane=name)
    shop.model.script(bash(FIX), error(429, Retry_After=7200), forever(bash(FIX) + finish()))

    assert path(shop.json("work", "--drain")) == [("first", 1, "infra"), ("stranger", 1, "done")]
    tables["sibling"]["max_iterations"] = 9  # an edit does not lift a limit
    assert "is on hold until" in shop.cli("work", "--drain").stderr
    assert len(shop.model.requests) == 3

    shop.env["TEAM_KEY"] = "dummy-new"
    shop.model.script(finish(), bash(FIX) + finish())
    assert path(shop.json("work", "--drain")) == [("first", 1, "done"), ("sibling", 1, "done")]


def test_lanes_can_be_told_that_they_share_an_account(shop):
    for table in lanes(shop, first="exit 75", second=HONEST):
        table["account"] = "team"
    shop.add(), shop.add(lane="second")
    assert path(shop.json("work", "--drain")) == [("first", 1, "infra")]


@pytest.mark.parametrize("engine", ["claude-code", "codex", "acp", "talos"])
def test_a_missing_program_is_one_message_before_any_item_is_taken(shop, engine):
    shop.settings["lanes"] = {"local": {"engine": engine, "command": ["no-such-agent"]}}
    shop.add(), shop.add()
    assert shop.cli("work", "--drain", exits=2).stderr.count("'no-such-agent' is not an executable") == 1
    assert [shop.item(item).status for item in "12"] == ["ready", "ready"]


def test_the_example_of_an_engine_from_another_package_installs_and_runs(shop):
    source = shutil.copytree(Path(__file__).parents[2] / "examples" / "engine-plugin", shop.root / "plugin")
    install = "install", "--no-index", "--no-build-isolation", "--target", shop.root / "site", source
    subprocess.run([sys.executable, "-m", "pip", *install], check=True, capture_output=True)
    shop.add()
    shop.env["PYTHONPATH"] = str(shop.root / "site")
    shop.settings["lanes"] = {"local": {"engine": "codemod", "fixers": [BREAK, FIX, "never run"]}}

    record = shop.run()

    assert (record["iterations"], record["summary"]) == (2, f"Ran {FIX}.")
