"""The queue: order, blockers, concurrency, and what a person sees meanwhile."""

import os
import pty
import re
import signal

import pytest

from dispatcher.domain.item import Priority, Status
from tests.support.app import FIX, GATE, WIP, eventually
from tests.support.scripted_model import CHECKS, HANG, bash

HONEST = f"{FIX}; finish done ok"


def statuses(app):
    return [item["status"] for item in app.json("list")]


def test_items_run_by_priority_then_age_and_a_dependent_as_soon_as_its_blocker_is_verified(app):
    app.agent(f"echo step >> steps; {HONEST}")
    app.add(priority=Priority.LOW), app.add(), app.add()
    app.cli("add", "Pressing", "--priority", "URGENT")
    app.cli("add", "Dependent", "--priority", "urgent", "--after", "2")

    assert "waits for 2 (ready)" in app.cli("run", "5", exits=2).stderr
    assert [record["item_id"] for record in app.json("work", "--drain")] == ["4", "2", "5", "3", "1"]
    assert statuses(app) == ["review"] * 5


@pytest.mark.parametrize("status", [Status.ACTIVE, Status.REVIEW, Status.DONE, Status.CANCELLED])
def test_run_starts_nothing_on_an_item_that_is_active_in_review_or_closed(app, status):
    app.add()
    with app.context() as context:
        context.tracker.move("1", status)
    done = app.cli("run", "1", "--json", exits=2)
    assert (done.stdout, status in done.stderr, app.model.requests) == ("", True, [])


def test_runs_overlap_up_to_the_concurrency_while_gates_take_turns(app):
    app.settings["concurrency"] = 2
    app.project["gate"] = f"mkdir {app.root}/database || exit 9; sleep 0.2; rmdir {app.root}/database; {GATE}"
    app.agent(
        f"""mkdir -p $ROOT/running $ROOT/begun; touch $ROOT/running/$$ $ROOT/begun/$$
        until [ $(ls $ROOT/begun | wc -l) -ge 2 ]; do sleep 0.05; done; sleep 0.2
        ls $ROOT/running | wc -l >> $ROOT/counts; sleep 0.2; rm $ROOT/running/$$; {HONEST}""",
        wall_clock_seconds=30,
    )
    for _ in range(4):
        app.add()

    records = app.json("work", "--drain")

    assert [(record["disposition"], record["iterations"]) for record in records] == [("done", 1)] * 4
    assert max((app.root / "counts").read_text().split()) == "2"


def test_several_workers_on_one_ledger_run_each_item_once(app):
    app.settings["concurrency"] = 3
    app.agent(f"echo run >> $ROOT/runs; {HONEST}")
    for _ in range(8):
        app.add()

    for process in [app.start("work", "--drain") for _ in range(2)]:
        app.wait(process)

    assert (statuses(app), len(app.branches())) == (["review"] * 8, 8)
    assert (app.root / "runs").read_text().count("run") == 8


def test_a_run_with_a_living_owner_is_left_alone(app):
    app.agent(f"touch $ROOT/started; until [ -e $ROOT/go ]; do sleep 0.05; done; {HONEST}")
    process = app.start("run", app.add())
    eventually((app.root / "started").exists)

    assert app.json("work", "--drain") == []
    assert "another dispatcher" in app.cli("run", "1", exits=2).stderr
    (app.root / "go").touch()

    app.wait(process)


def test_a_crash_backs_off_only_its_own_item(app):
    app.agent(f"grep -q Cursed && exit 9; {HONEST}")
    app.add("Cursed"), app.add()
    assert [record["disposition"] for record in app.json("work", "--drain")] == ["infra", "done"]
    assert statuses(app) == ["ready", "review"]


def test_an_item_that_cannot_start_stops_no_other(app):
    app.agent(HONEST)
    app.add(lane="retired"), app.add()
    assert app.cli("work", "--drain", exits=2).stderr.count("unknown lane 'retired'") == 1
    assert statuses(app) == ["ready", "review"]


def test_the_service_picks_up_new_items_and_a_stop_leaves_them_ready_with_their_work(app):
    app.settings["poll_seconds"] = 0.1
    app.agent(f"{FIX}; touch $ROOT/started; sleep 600")
    service = app.start("work")
    assert "polling" in service.stderr.readline()
    app.add()
    eventually((app.root / "started").exists)

    service.terminate()

    app.wait(service)
    assert (app.item().status, app.read(WIP)) == ("ready", "42")


def test_logs_follows_a_run_from_before_it_starts_until_it_ends(app):
    app.agent(f"echo halfway; until [ -e $ROOT/go ]; do sleep 0.05; done; {HONEST}")
    follower = app.start("logs", app.add(), "--follow")
    assert "Waiting" in follower.stderr.readline()
    process = app.start("run", "1")

    assert any(re.search(r"output +halfway", line) for line in follower.stdout)
    (app.root / "go").touch()

    assert re.search(r"end +done: ok\n$", follower.stdout.read())
    app.wait(follower), app.wait(process)


@pytest.mark.parametrize("command", [("run", "1"), ("work", "--drain")])
def test_a_terminal_shows_the_iteration_the_gate_the_nudges_and_the_last_action(app, command):
    app.model.script(bash(FIX), *[CHECKS] * 4, HANG)
    app.env |= {"TERM": "xterm", "COLUMNS": "120", "NO_COLOR": "1"}
    app.add()
    ours, theirs = pty.openpty()
    process = app.start(*command, stderr=theirs)
    os.close(theirs)
    os.set_blocking(ours, False)
    screen = bytearray()

    def shows_the_run():
        try:
            screen.extend(os.read(ours, 65536))
        except BlockingIOError:
            return None
        return re.search(rb"1 Fix the answer +local +\d+:\d\d +5 +green +1 +run_checks", screen)

    eventually(shows_the_run)
    process.send_signal(signal.SIGINT)
    assert process.wait() == 130
    os.close(ours)
