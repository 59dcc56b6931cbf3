"""Trouble is named, and stays with the item, project or file that has it."""

import json
import os
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.app import FIX, WIP, commit, eventually, needs


def failures(app, *flags):
    checks = app.json("doctor", *flags, exits=1)["checks"]
    return {check["check"]: check["detail"] for check in checks if check["level"] == "fail"}


def sql(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        return (
            database.executescript(statement) if ";" in statement else database.execute(statement).fetchall()
        )


@pytest.fixture
def with_result(app):
    app.night(f"{FIX} && finish done fixed")
    return app


def test_an_old_git_fails_one_item_and_doctor_says_why(app):
    wrapper = app.root / "bin" / "git"
    wrapper.parent.mkdir()
    wrapper.write_text(
        '#!/bin/sh\ncase "$*" in\n*--version) echo "git version 2.34.1"; exit;;\n'
        '*--write-tree*) echo "usage: git merge-tree <base-tree>" >&2; exit 129;;\nesac\n'
        f'exec {shutil.which("git")} "$@"\n'
    )
    wrapper.chmod(0o755)
    app.env["PATH"] = f"{wrapper.parent}:{os.environ['PATH']}"
    app.project["gate"] = "true"
    app.obey_descriptions()
    app.chain(a="", b="", c="ab", d="")

    done = app.cli("work", "--drain", "--json", exits=1)

    assert [record["item_id"] for record in json.loads(done.stdout)] == ["1", "2", "4"]
    assert re.search(r"item 3: .*2\.34\.1, and merging needs 2\.38", done.stderr)
    assert app.json("status")["ready"] == 1
    assert list(failures(app, "--quick")) == ["git"]


def test_a_project_whose_mirror_is_broken_keeps_no_other_from_being_checked_or_run(app):
    app.settings["projects"] = {"broken": dict(app.project), "quiz": app.project}
    app.agent(f"{FIX} && finish done fixed")
    app.add(project="broken"), app.add(project="quiz")
    (app.state / "mirrors" / "broken.git").write_text("")
    assert list(failures(app, "--quick")) == ["fetch broken"]
    assert [record["item_id"] for record in app.json("work", "--drain", exits=1)] == ["2"]


@needs("npm")
def test_doctor_shows_why_npm_ci_failed_and_keeps_only_the_latest_log(app):
    app.sandboxed()
    commit(app.repo, {"package.json": '{"name": "quiz"}'})
    app.project["setup"] = "npm ci --offline"

    failures(app)
    detail = failures(app)["setup quiz"]

    assert "can only install with an existing package-lock.json" in detail and "Usage" not in detail
    (log,) = map(Path, re.findall(r"/\S+\.log", detail))
    assert "Usage" in log.read_text() and list(app.state.rglob("*.log")) == [log]
    app.project.update(setup="true", gate="true")
    app.cli("doctor")
    assert not log.exists()


def test_doctor_fails_a_gate_whose_runner_is_missing(app):
    app.project["gate"] = "python3 -S -m pytest -q"
    app.add()
    assert "No module named pytest" in failures(app)["gate quiz"].splitlines()[0]


@pytest.mark.parametrize(("name", "table"), [("ledger", "runs"), ("tracker", "items")])
def test_a_zeroed_page_is_named_by_each_command_that_meets_it(with_result, name, table):
    app, path = with_result, with_result.state / f"{name}.sqlite3"
    ((page,),) = sql(path, f"SELECT rootpage FROM sqlite_master WHERE name = '{table}'")
    with path.open("r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(bytes(4096))

    assert f"{path} is damaged" in failures(app, "--quick")[name]
    for command in (["review"], ["show", "1"], ["work"]):
        (message,) = app.cli(*command, exits=1).stderr.splitlines()
        assert f"{path} is damaged" in message and "backup" in message


def test_a_run_whose_json_is_damaged_is_named(with_result):
    app, path = with_result, with_result.state / "ledger.sqlite3"
    sql(path, "DROP TRIGGER a_run_moves_by_the_rules; UPDATE runs SET plan = '{\"run_id'")
    assert "the JSON of run 2" in failures(app, "--quick")["ledger"]
    for command in (["review"], ["show", "1"]):
        assert f"{path} is damaged" in app.cli(*command, exits=1).stderr


def test_an_item_whose_json_is_damaged_keeps_no_other_from_running(app):
    app.agent(f"{FIX} && finish done fixed")
    app.add(), app.add()
    sql(app.state / "tracker.sqlite3", "UPDATE items SET task = '{' WHERE id = 1")

    assert "the JSON of item 1" in failures(app, "--quick")["tracker"]
    assert [record["item_id"] for record in app.json("work", "--drain", exits=1)] == ["2"]
    listing = app.cli("list", exits=1)
    assert "Fix the answer" in listing.stdout and "tracker.sqlite3 is damaged" in listing.stderr


def test_a_mission_whose_json_is_damaged_is_named_and_its_items_do_not_run_unconstrained(app):
    app.agent(f"{FIX} && finish done fixed")
    app.add()
    app.cli("mission", "create", "Whole", "1")
    path = app.state / "ledger.sqlite3"
    for (trigger,) in sql(
        path, "SELECT name FROM sqlite_master WHERE type = 'trigger' AND tbl_name = 'contracts'"
    ):
        sql(path, f"DROP TRIGGER {trigger}")
    sql(path, "UPDATE contracts SET body = '{'")

    assert "the JSON of mission m1" in failures(app, "--quick")["ledger"]
    done = app.cli("work", "--drain", "--json", exits=1)
    assert f"{path} is damaged" in done.stderr and json.loads(done.stdout) == []


@pytest.mark.parametrize("gone", [[], ["runs"], ["runs", "mirrors"]], ids=["logs", "mirror", "tracker"])
def test_any_trace_of_a_result_shows_that_an_empty_ledger_is_no_first_start(with_result, gone):
    app, path = with_result, with_result.state / "ledger.sqlite3"
    backup = path.read_bytes()
    path.write_bytes(b"")
    for folder in gone:
        shutil.rmtree(app.state / folder)
    assert f"{path} is empty" in app.cli("review", exits=1).stderr
    path.write_bytes(backup)
    assert len(app.json("show", "1")["runs"]) == 1


def test_an_older_ledger_is_refused_until_the_loss_is_accepted(app):
    app.add(description=f"{FIX} && finish done fixed")
    backup = (path := app.state / "ledger.sqlite3").read_bytes()
    app.night()
    path.write_bytes(backup)

    assert "--accept-lost-runs" in failures(app, "--quick")["ledger"]
    app.cli("doctor", "--quick", "--accept-lost-runs")
    assert len(app.json("list")) == 1


def test_a_deleted_task_list_is_not_replaced_by_an_empty_one(with_result):
    (path := with_result.state / "tracker.sqlite3").unlink()
    assert f"{path} is missing" in with_result.cli("add", "Task", exits=1).stderr


def test_a_first_start_that_was_killed_half_way_still_works(app):
    (app.state / "locks").mkdir(parents=True)
    (app.state / "ledger.sqlite3").touch(), (app.state / "tracker.sqlite3").touch()
    assert app.json("add", "Task") == {"id": "1"}


@pytest.mark.parametrize("is_running", [False, True])
def test_work_stops_with_an_error_when_its_state_directory_is_deleted(app, is_running):
    app.agent('touch "$ROOT/started"; sleep 600')
    if is_running:
        app.add()
    service = app.start("work")
    eventually(lambda: list(app.root.glob("started" if is_running else "state/locks/service-*")))
    shutil.rmtree(app.state, ignore_errors=True)
    assert "ledger.sqlite3 was deleted" in app.wait(service, exits=1).stderr.splitlines()[-1]


def test_a_run_keeps_its_work_when_the_ledger_is_deleted_under_it(app):
    app.agent(f'{FIX}; touch "$ROOT/started"; sleep 600')
    app.add()
    service = app.start("work")
    eventually((app.root / "started").exists)
    (app.state / "ledger.sqlite3").unlink()
    assert "ledger.sqlite3 was deleted" in app.wait(service, exits=1).stderr
    assert app.read(WIP) == "42"


@pytest.mark.parametrize("command", [["doctor"], ["run", "1"], ["init"]])
def test_a_machine_without_git_is_told_so(app, command):
    app.add()
    app.env["PATH"] = str(app.root / "empty")
    said = app.cli(*command, exits=(1, 2), cwd=app.repo if "init" in command else app.root)
    assert "git is not on PATH" in said.stdout + said.stderr
