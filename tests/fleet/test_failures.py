"""Hosts, coordinators and the server are killed or frozen. No pushed tree is lost; one result arrives."""

import re
import shutil
import signal
import time
from pathlib import Path

import pytest

from tests.support.app import BRANCH, FIX, eventually, git
from tests.support.fleet import FleetFixture, Temporal
from tests.support.scripted_model import HANG, bash, finish, forever

# It writes half of its work, and the rest once it finds that half and is let go.
AGENT = f"""
    [ -e half ] || echo "$HOST" > half
    touch "$ROOT/started-$HOST"
    until [ -e "$ROOT/go" ]; do sleep 0.1; done
    {FIX}; echo "$HOST" > finisher; finish done "by $HOST"
"""


@pytest.fixture
def working(fleet):
    """Host `first` is in the middle of the run, and its half is pushed. Returns it and the coordinator."""
    return begin(fleet)


def begin(fleet):
    fleet.settings["fleet"]["heartbeat_seconds"] = 1
    fleet.agent(AGENT, pass_env=["HOST"])
    fleet.add()
    processes = fleet.host("first", HOST="first"), fleet.start("work", "--drain")
    eventually(fleet.has_pushed_a_tree)
    return processes


def assert_delivered_once(fleet, finisher):
    shown = fleet.json("show", "1")
    (run,), (comment,) = shown["runs"], shown["item"]["comments"]
    assert (run["disposition"], shown["item"]["status"], fleet.branches()) == ("done", "review", {BRANCH})
    assert (fleet.read(BRANCH, "half"), fleet.read(BRANCH, "finisher")) == ("first", finisher)
    assert f"by {finisher}" in comment and fleet.parcels() == []


def kill(fleet, process):
    process.kill()
    fleet.wait(process, exits=-signal.SIGKILL)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_a_host_that_dies_or_leaves_is_replaced(fleet, working, how):
    host, coordinator = working
    host.send_signal(how)
    fleet.wait(host, exits=0 if how == signal.SIGTERM else -how)
    (fleet.root / "go").touch()
    fleet.host("second", HOST="second"), fleet.wait(coordinator)
    assert_delivered_once(fleet, "second")
    notes = [event["text"].split(" host")[0] for event in fleet.json("logs", "1") if event["kind"] == "note"]
    assert notes == ["on", "taken over by"]


def test_a_killed_host_that_comes_back_saves_its_tree_and_can_go_on(fleet, working):
    host, coordinator = working
    kill(fleet, host), (fleet.root / "go").touch()
    fleet.host("first", HOST="again"), fleet.wait(coordinator)
    assert_delivered_once(fleet, "again")
    assert "The last tree was not pushed" in fleet.log_of("first") and not fleet.worktrees()


@pytest.mark.parametrize("thawed", ["during", "after"])
def test_a_frozen_host_that_comes_back_delivers_and_overwrites_nothing(fleet, working, thawed):
    host, coordinator = working
    host.send_signal(signal.SIGSTOP)
    fleet.host("second", HOST="second")
    eventually((fleet.root / "started-second").exists)
    if thawed == "during":
        host.send_signal(signal.SIGCONT)
    (fleet.root / "go").touch()  # the first host's agent was never frozen, and claims too
    fleet.wait(coordinator)
    host.send_signal(signal.SIGCONT)
    eventually(lambda: "was not pushed" in fleet.log_of("first"))
    assert_delivered_once(fleet, "second")


def test_a_restarted_coordinator_picks_its_run_up_again(fleet, working):
    kill(fleet, working[1])
    assert "active" in fleet.cli("run", "1", exits=2).stderr
    (fleet.root / "go").touch()
    assert len(fleet.json("work", "--drain")) == 1
    assert_delivered_once(fleet, "first")
    assert [event["kind"] for event in fleet.json("logs", "1")].count("brief") == 1


def test_a_killed_server_costs_nothing_but_time(tmp_path, model):
    (tmp_path / "server").mkdir()
    with Temporal(tmp_path / "server") as server, FleetFixture(tmp_path, model, server) as fleet:
        _, coordinator = begin(fleet)
        server.kill(), (fleet.root / "go").touch()
        assert fleet.json("status")["unmanned"][0].endswith("cannot be reached: Connection refused")
        assert any(f"waiting: Temporal at {server.address}" in line for line in coordinator.stderr)
        server.start(), fleet.wait(coordinator)
        assert_delivered_once(fleet, "first")


def test_a_server_that_lost_its_database_frees_the_host_and_the_item_goes_on(tmp_path, model):
    (folder := tmp_path / "server").mkdir()
    with Temporal(folder) as server, FleetFixture(tmp_path, model, server) as fleet:
        _, coordinator = begin(fleet)
        server.kill()
        for file in folder.glob("temporal.db*"):
            file.unlink()
        server.start()
        eventually(lambda: "was not pushed" in fleet.log_of("first"))
        (fleet.root / "go").touch(), fleet.wait(coordinator)
        assert [run["cause"] for run in fleet.json("show", "1")["runs"]] == ["worker", None]
        assert fleet.read(BRANCH, "half") == "first"


def refuse_large_pushes(fleet):
    fleet.settings["fleet"]["heartbeat_seconds"] = 0.2
    fleet.git("config", "receive.maxInputSize", "500000")
    refused = 'grep -q "not pushed yet" "$ROOT/host.log"'
    return f"head -c 900000 /dev/urandom > big; until {refused}; do sleep 0.1; done"


def test_a_tree_that_the_repository_refused_holds_up_no_later_one(fleet):
    fleet.agent(f"{refuse_large_pushes(fleet)}; rm big; {FIX}; finish done ok")
    assert fleet.changed(fleet.run()) == {"answer.txt"}


def test_a_final_tree_that_the_repository_refuses_is_kept_on_its_host_and_named(fleet):
    fleet.agent(f"{refuse_large_pushes(fleet)}; finish blocked why")
    commit, mirror = re.search(r"It is (\w+), in (\S+)\.", fleet.run(exits=1)["summary"]).groups()
    assert git(mirror, "cat-file", "-s", f"{commit}:big") == "900000" and git(
        mirror, "for-each-ref", "--contains", commit
    )


def test_waiting_for_a_verifier_is_not_on_the_lanes_clock(fleet):
    fleet.agent(f"[ -e tried ] && {FIX}; touch tried; finish done ok", wall_clock_seconds=8)
    fleet.host("lane", "--lane", "local")
    running = fleet.start("run", fleet.add())
    eventually(lambda: [run["state"] for run in fleet.json("show", "1")["runs"]] == ["VERIFYING"])
    time.sleep(8)
    fleet.host("verifier", "--verify"), fleet.wait(running)


def test_a_verifier_that_dies_is_replaced(fleet):
    fleet.settings["fleet"]["heartbeat_seconds"] = 1
    fleet.project.update(
        gate=f'[ "$HOST" != doomed ] || {{ touch {fleet.out}; sleep 600; }}', pass_env=["HOST"]
    )
    fleet.agent(f"{FIX}; finish done ok")
    fleet.host("lane", "--lane", "local")
    doomed, running = fleet.host("doomed", "--verify", HOST="doomed"), fleet.start("run", fleet.add())
    eventually(fleet.out.exists)
    kill(fleet, doomed), fleet.host("next", "--verify"), fleet.wait(running)
    assert fleet.branches() == {BRANCH}


def test_the_budget_is_what_the_dead_host_left_of_it(fleet):
    fleet.settings["fleet"]["heartbeat_seconds"] = 1
    fleet.lane.update(max_requests=6)
    steps = [bash(f"echo {number} >> count") for number in range(9)]
    fleet.model.script(*steps[:3], HANG, *steps[3:], forever(finish()))
    host, running = fleet.host("first"), fleet.start("run", fleet.add(), "--json")
    eventually(lambda: len(fleet.model.requests) == 4)
    kill(fleet, host), fleet.host("second"), fleet.wait(running, exits=20)
    (run,) = fleet.json("show", "1")["runs"]
    assert (run["failure_mode"], run["requests"], run["iterations"]) == ("BudgetExhausted", 6, 5)
    assert len(fleet.model.requests) == 6 and run["usage"]["input_tokens"] == 500


@pytest.mark.parametrize("dead", ["nobody", "coordinator", "host"])
def test_cancel_reaches_the_run_and_keeps_its_tree(fleet, working, dead):
    host, coordinator = working
    if dead != "nobody":
        kill(fleet, host if dead == "host" else coordinator)
    cancelled = fleet.json("cancel", "1")
    assert (cancelled["status"], fleet.read(cancelled["branch"], "half")) == ("waiting", "first")
    assert fleet.json("show", "1")["runs"][0]["disposition"] == "canceled" and fleet.parcels() == []


def test_after_a_pause_another_host_goes_on_from_the_tree(fleet, working):
    host, coordinator = working
    fleet.cli("pause"), fleet.wait(coordinator), host.terminate(), fleet.wait(host)
    fleet.cli("resume"), (fleet.root / "go").touch(), fleet.host("second", HOST="second")
    assert fleet.json("work", "--drain")[0]["disposition"] == "done" and fleet.read(BRANCH, "half") == "first"


def test_a_host_refuses_the_job_of_another_version_and_the_item_is_not_blamed(fleet, tmp_path_factory):
    release = tmp_path_factory.mktemp("release")
    project = Path(__file__).parents[2]
    git(project, "-c", f"safe.directory={project}", "archive", "--output", release / "code.zip", "ee91f3d")
    shutil.unpack_archive(release / "code.zip", release)
    fleet.agent(f"{FIX}; finish done ok")
    fleet.host("host")
    fleet.env["PYTHONPATH"] = str(release)
    fleet.cli("add", "Fix the answer")

    run = fleet.json("run", "1", exits=1)

    assert "run different versions" in run["summary"]
    assert fleet.json("list")[0]["status"] == "ready" and fleet.json("status")["holds"]
