"""The worker as systemd sees it."""

import json
import os
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from tests.shipped_units import shipped
from tests.support.app import DISPATCHER, FIX, WIP, eventually, needs

HONEST = f"{FIX}; finish done ok"


def analyze(*arguments):
    done = subprocess.run(["systemd-analyze", *arguments], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    return done.stdout


def test_the_units_in_the_repository_are_those_that_install_writes():
    assert {file: file.read_text() for file in shipped()} == shipped(), "run `make docs`"


@needs("systemd-analyze")
@pytest.mark.parametrize("kind", ["--user", "--system"])
def test_systemd_accepts_the_units_whatever_is_in_their_paths(app, kind):
    odd = app.root / 'a "100%" $odd place'
    odd.mkdir()
    app.config, app.project["repo"], app.settings["window"] = odd / "d.toml", app.repo, "23:15-06:00"
    app.cli("service", "install", kind, "--dir", "units", "--config", app.config)

    files = sorted((app.root / "units").iterdir())
    analyze("verify", "--recursive-errors=no", *files)
    nightly, timer, service = (file.read_text() for file in files)
    quoted = f'{app.root}/a \\"100%%\\" $$odd place/d.toml'
    assert f'ExecStart={DISPATCHER} work --config "{quoted}"\n' in service
    assert ("--drain" in nightly, "23:15:00" in timer) == (True, True)
    if kind == "--system":
        assert f"ReadWritePaths=-{app.repo}\n" in service and '$odd place/state"\n' in service
        for file in files[::2]:
            analyze("security", "--offline=true", "--threshold=30", file)


def test_install_says_that_a_service_needs_its_own_login_over_ssh(app):
    assert "SSH" not in app.cli("service", "install", "--dir", "units").stderr
    app.project["repo"] = "git@example.org:acme/quiz.git"
    assert "SSH_AUTH_SOCK" in app.cli("service", "install", "--dir", "units").stderr


def test_install_puts_the_units_where_systemd_looks_and_leaves_a_place_for_keys_but_no_key(app):
    app.lane["api_key_env"], app.env["MODEL_KEY"] = "MODEL_KEY", "sk-dummy-0123456789"
    app.cli("service", "install")
    keys = Path.home() / ".config/dispatcher/env"
    assert (keys.read_text(), keys.stat().st_mode & 0o777) == ("# MODEL_KEY=\n", 0o600)
    assert (
        f"EnvironmentFile=-{keys}\n" in (Path.home() / ".config/systemd/user/dispatcher.service").read_text()
    )

    keys.write_text("MODEL_KEY=mine\n")
    app.cli("service", "install")
    assert keys.read_text() == "MODEL_KEY=mine\n"


@pytest.fixture
def systemd(app):
    """Its end of the notification socket. Returns what has arrived up to a message."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind("")
        listener.settimeout(60)
        app.env |= {"NOTIFY_SOCKET": "@" + listener.getsockname()[1:].decode(), "WATCHDOG_USEC": "400000"}

        def until(wanted):
            heard = [listener.recv(4096).decode()]
            while not heard[-1].startswith(wanted):
                heard.append(listener.recv(4096).decode())
            return heard

        until.listener = listener
        yield until


def test_systemd_hears_of_the_start_a_reload_and_the_stop(app, systemd):
    app.agent(f"env > $ROOT/env; {FIX}; touch $ROOT/started; sleep 600")
    app.add(), app.add()
    service = app.start("work")
    assert systemd("READY=1") == ["READY=1"]
    systemd("STATUS=running: 1")
    eventually((app.root / "started").exists)
    systemd("WATCHDOG=1"), systemd("WATCHDOG=1")

    service.send_signal(signal.SIGHUP)
    systemd("RELOADING=1"), systemd("READY=1")
    service.terminate()
    systemd("STOPPING=1")

    app.wait(service)
    assert ([app.item(n).status for n in "12"], app.branches()) == (["ready", "ready"], {WIP})
    assert "NOTIFY_SOCKET" not in (app.root / "env").read_text()


def test_the_watchdog_goes_hungry_when_the_poll_loop_is_stuck(app, systemd):
    app.add()
    service = app.start("work")
    systemd("WATCHDOG=1")
    app.config.unlink()
    os.mkfifo(app.config)  # reading this never ends
    service.send_signal(signal.SIGHUP)
    systemd("RELOADING=1")
    systemd.listener.settimeout(1)
    with pytest.raises(TimeoutError):
        systemd("WATCHDOG=1")


def test_a_reload_applies_to_new_runs_and_a_bad_config_leaves_the_last_good_one(app):
    app.settings["poll_seconds"] = 0.1
    app.agent(f"touch $ROOT/started; until [ -e $ROOT/go ]; do sleep 0.05; done; {FIX}; finish done old")
    service = app.start("work")
    app.add()
    eventually((app.root / "started").exists)

    def reload(expected):
        service.send_signal(signal.SIGHUP)
        assert any(expected in line for line in service.stderr)

    app.settings["concurrency"] = 2
    app.agent(f"{FIX}; finish done new")
    app.save()
    reload("reloaded")
    app.config.write_text("concurrency = ")
    reload("the last good config stays in use")
    app.add()
    eventually(lambda: app.item("2").status == "review")
    (app.root / "go").touch()
    eventually(lambda: app.item("1").status == "review")

    assert [app.json("show", n)["runs"][0]["summary"] for n in "12"] == ["old", "new"]


def test_logs_can_be_json_with_the_item_and_the_run(app):
    app.settings["log_format"] = "json"
    app.agent(HONEST)
    app.add()
    done = app.cli("work", "--drain", "--json")
    (record,), lines = json.loads(done.stdout), [json.loads(line) for line in done.stderr.splitlines()]
    assert {(line["item_id"], line["run_id"], line["level"]) for line in lines} == {
        ("1", record["run_id"], "info")
    }
    assert lines[-1]["message"] == f"pushed {record['branch']}"


def test_the_journal_gets_priorities_and_no_times(app):
    app.agent(HONEST)
    app.add(lane="retired"), app.add()
    with (app.root / "journal").open("w+") as journal:
        stream = os.fstat(journal.fileno())
        app.env["JOURNAL_STREAM"] = f"{stream.st_dev}:{stream.st_ino}"
        assert app.start("work", "--drain", stderr=journal).wait() == 2
        journal.seek(0)
        first, second, *_ = journal
    assert first.startswith("<3>error: item 1: unknown lane") and second.startswith("<6>item 2 run 20")
