"""Every write is made to fail in every way. Afterwards nothing is there twice, and nothing is missing."""

import json
import os
import shutil
import signal

import pytest

from tests.conformance.desks import SERVERS, at
from tests.shop import FIX, eventually
from tests.stand_ins.github import GitHub

FAULTS = pytest.mark.parametrize("fault", ["refused", 500, 429, "lost", "killed"])


def drain_with(shop, server, matches, fault):
    """One worker meets the fault for as long as it lives. The next finds it gone."""
    process = shop.start("work", "--drain")
    order = server.fail(matches, process.kill if fault == "killed" else fault, headers={"Retry-After": "600"})
    _, log = process.communicate(timeout=100)
    assert order.hits and "Traceback" not in log
    assert (process.returncode == -signal.SIGKILL) == (fault == "killed")
    server.faults.clear()
    shop.cli("work", "--drain")


def assert_delivered_once(shop, item_id):
    with shop.worker() as worker:
        item, (record,) = worker.tracker.get(item_id), worker.ledger.runs.history(item_id)
    assert (item.status, item.assignee, shop.branches()) == ("review", None, {record.branch})
    assert [comment.key for comment in item.comments] == [record.plan.run_id]
    assert {effect.stage for effect in record.effects} == {"settled"}
    return item


@at(*SERVERS)
@pytest.mark.parametrize("write", ["take", "comment", "release"])
@FAULTS
def test_a_write_to_the_tracker(shop, desk, write, fault):
    item_id = desk.add()
    drain_with(shop, desk.server, lambda request: desk.write_of(request) == write, fault)
    assert_delivered_once(shop, item_id)


@at("github")
@FAULTS
def test_the_second_half_of_a_release_on_github(shop, desk, fault):
    item_id = desk.add()
    drain_with(shop, desk.server, lambda request: desk.write_of(request) == "unlabel", fault)
    assert_delivered_once(shop, item_id)


@at("builtin")
@FAULTS
def test_opening_a_pull_request(shop, desk, fault):
    with GitHub() as github:
        shop.project["pull_requests"] = {"url": github.url, "token_env": "LOGIN", "repo": "acme/quiz"}
        item_id = desk.add()
        drain_with(shop, github, lambda request: request.method == "POST", fault)
    (pull,) = github.pulls
    assert pull["html_url"] in assert_delivered_once(shop, item_id).comments[0].text


@at("taskwarrior")
@pytest.mark.parametrize("write", ["start:now", "annotate", "+review"])
@pytest.mark.parametrize("applied", [False, True])
def test_a_write_through_the_task_command(shop, desk, write, applied):
    real, wrapper = shutil.which("task"), shop.root / "bin" / "task"
    wrapper.parent.mkdir()
    failure = f'{real} "$@"; exit 2' if applied else "exit 2"
    wrapper.write_text(
        f'#!/bin/sh\ncase " $* " in *" {write} "*) touch {shop.root}/hit; {failure}; esac\nexec {real} "$@"\n'
    )
    wrapper.chmod(0o755)
    item_id = desk.add()

    shop.start(
        "work", "--drain", env={**os.environ, "PATH": f"{wrapper.parent}:{os.environ['PATH']}"}
    ).communicate()
    shop.cli("work", "--drain")

    assert (shop.root / "hit").exists()
    assert_delivered_once(shop, item_id)


@at(*SERVERS)
def test_an_outage_stops_no_engine_and_what_is_unknown_shows_until_it_ends(shop, desk):
    shop.settings["poll_seconds"] = 0.1
    shop.agent(f"touch $SHOP/started; until [ -e $SHOP/go ]; do sleep 0.05; done; {FIX}; finish done ok")
    item_id = desk.add()
    service = shop.start("work")
    eventually((shop.root / "started").exists)
    outage = desk.server.fail(lambda request: True, 503)
    eventually(lambda: outage.hits > 10)
    (shop.root / "go").touch()

    def effects():
        (record,) = json.loads(shop.cli("show", item_id, "--json").stdout)["runs"]
        return {effect["kind"]: effect["stage"] for effect in record["effects"]}

    eventually(lambda: effects() == {"push": "settled", "comment": "unknown", "release": "unknown"})
    assert "comment unknown, release unknown" in shop.cli("show", item_id).stdout

    desk.server.faults.clear()
    eventually(lambda: set(effects().values()) == {"settled"})
    service.terminate()
    shop.wait(service)
    assert_delivered_once(shop, item_id)
