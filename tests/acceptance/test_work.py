"""The queue: order, blockers, concurrency, and what a person sees meanwhile."""

import os
import pty
import re
import signal

import pytest

from dispatcher.domain.item import Priority, Status
from tests.scripted_model import CHECKS, HANG, bash
from tests.shop import FIX, GATE, WIP, eventually

HONEST = f"{FIX}; finish done ok"


def statuses(shop):
    return [item["status"] for item in shop.json("list")]


def test_items_run_by_priority_then_age_and_a_dependent_as_soon_as_its_blocker_is_verified(shop):
    shop.agent(f"echo step >> steps; {HONEST}")
    shop.add(priority=Priority.LOW), shop.add(), shop.add()
    shop.cli("add", "Pressing", "--priority", "URGENT")
    shop.cli("add", "Dependent", "--priority", "urgent", "--after", "2")

    assert "waits for 2 (ready)" in shop.cli("run", "5", exits=2).stderr
    assert [record["item_id"] for record in shop.json("work", "--drain")] == ["4", "2", "5", "3", "1"]
    assert statuses(shop) == ["review"] * 5


@pytest.mark.parametrize("status", [Status.ACTIVE, Status.REVIEW, Status.DONE, Status.CANCELLED])
def test_run_starts_nothing_on_an_item_that_is_active_in_review_or_closed(shop, status):
    shop.add()
    with shop.worker() as worker:
        worker.tracker.move("1", status)
    done = shop.cli("run", "1", "--json", exits=2)
    assert (done.stdout, status in done.stderr, shop.model.requests) == ("", True, [])


def test_runs_overlap_up_to_the_concurrency_while_gates_take_turns(shop):
    shop.settings["concurrency"] = 2
    shop.project["gate"] = (
        f"mkdir {shop.root}/database || exit 9; sleep 0.2; rmdir {shop.root}/database; {GATE}"
    )
    shop.agent(
        f"""mkdir -p $SHOP/running $SHOP/begun; touch $SHOP/running/$$ $SHOP/begun/$$
        until [ $(ls $SHOP/begun | wc -l) -ge 2 ]; do sleep 0.05; done; sleep 0.2
        ls $SHOP/running | wc -l >> $SHOP/counts; sleep 0.2; rm $SHOP/running/$$; {HONEST}""",
        wall_clock_seconds=30,
    )
    for _ in range(4):
        shop.add()

    records = shop.json("work", "--drain")

    assert [(record["disposition"], record["iterations"]) for record in records] == [("done", 1)] * 4
    assert max((shop.root / "counts").read_text().split()) == "2"


def test_several_workers_on_one_ledger_run_each_item_once(shop):
    shop.settings["concurrency"] = 3
    shop.agent(f"echo run >> $SHOP/runs; {HONEST}")
    for _ in range(8):
        shop.add()

    for process in [shop.start("work", "--drain") for _ in range(2)]:
        shop.wait(process)

    assert (statuses(shop), len(shop.branches())) == (["review"] * 8, 8)
    assert (shop.root / "runs").read_text().count("run") == 8


def test_a_run_with_a_living_owner_is_left_alone(shop):
    shop.agent(f"touch $SHOP/started; until [ -e $SHOP/go ]; do sleep 0.05; done; {HONEST}")
    process = shop.start("run", shop.add())
    eventually((shop.root / "started").exists)

    assert shop.json("work", "--drain") == []
    assert "another dispatcher" in shop.cli("run", "1", exits=2).stderr
    (shop.root / "go").touch()

    shop.wait(process)


def test_a_crash_backs_off_only_its_own_item(shop):
    shop.agent(f"grep -q Cursed && exit 9; {HONEST}")
    shop.add("Cursed"), shop.add()
    assert [record["disposition"] for record in shop.json("work", "--drain")] == ["infra", "done"]
    assert statuses(shop) == ["ready", "review"]


def test_an_item_that_cannot_start_stops_no_other(shop):
    shop.agent(HONEST)
    shop.add(lane="retired"), shop.add()
    assert shop.cli("work", "--drain", exits=2).stderr.count("unknown lane 'retired'") == 1
    assert statuses(shop) == ["ready", "review"]


def test_the_service_picks_up_new_items_and_a_stop_leaves_them_ready_with_their_work(shop):
    shop.settings["poll_seconds"] = 0.1
    shop.agent(f"{FIX}; touch $SHOP/started; sleep 600")
    service = shop.start("work")
    assert "polling" in service.stderr.readline()
    shop.add()
    eventually((shop.root / "started").exists)

    service.terminate()

    shop.wait(service)
    assert (shop.item().status, shop.read(WIP)) == ("ready", "42")


def test_logs_follows_a_run_from_before_it_starts_until_it_ends(shop):
    shop.agent(f"echo halfway; until [ -e $SHOP/go ]; do sleep 0.05; done; {HONEST}")
    follower = shop.start("logs", shop.add(), "--follow")
    assert "Waiting" in follower.stderr.readline()
    process = shop.start("run", "1")

    assert any(re.search(r"output +halfway", line) for line in follower.stdout)
    (shop.root / "go").touch()

    assert re.search(r"end +done: ok\n$", follower.stdout.read())
    shop.wait(follower), shop.wait(process)


@pytest.mark.parametrize("command", [("run", "1"), ("work", "--drain")])
def test_a_terminal_shows_the_iteration_the_gate_the_nudges_and_the_last_action(shop, command):
    shop.model.script(bash(FIX), *[CHECKS] * 4, HANG)
    shop.env |= {"TERM": "xterm", "COLUMNS": "120", "NO_COLOR": "1"}
    shop.add()
    ours, theirs = pty.openpty()
    process = shop.start(*command, stderr=theirs)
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
