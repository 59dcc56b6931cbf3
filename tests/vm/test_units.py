"""The system units under a live systemd: the timer, the watchdog, a reload and a stop."""

from tests.support.app import BRANCH, FIX
from tests.vm.installation import CONFIG, FINISH, NIGHTLY, SERVICE, STATE, TIMER, bash


def start_a_run_that_stalls(guest):
    """Return once the engine has fixed the answer, and is in a command that has started a daemon."""
    guest.add()
    guest.script(bash(f"{FIX}; setsid sleep 9001 & sleep 9002"))
    guest.run(f"systemctl start {SERVICE}")
    guest.wait_for("pgrep --exact --full 'sleep 9001' && pgrep --exact --full 'sleep 9002'")


def test_the_timer_starts_a_drain_at_night_that_delivers_an_item_and_ends(guest):
    guest.run("date --set 'tomorrow 12:00'")
    guest.add()
    guest.script(bash(FIX), FINISH)
    guest.shorten(TIMER, "AccuracySec=1")
    guest.run(f"systemctl enable --now {TIMER}")
    assert guest.unit(NIGHTLY)["ExecMainPID"] == "0"

    guest.run("date --set 21:59:58")

    (run,) = guest.wait_for_result()
    guest.wait_for(f"systemctl show --property MainPID {NIGHTLY} | grep -x MainPID=0")
    guest.wait_for(f"systemctl is-active {NIGHTLY} | grep -x -e inactive -e failed")
    nightly = guest.unit(NIGHTLY)
    assert (nightly["Result"], nightly["ExecMainStatus"], nightly["NRestarts"]) == ("success", "0", "0")
    assert (run["sandbox"], guest.git(f"show {BRANCH}:answer.txt")) == ("bubblewrap", "42")
    timer = guest.unit(TIMER)
    assert timer["SubState"] == "waiting" and " 22:00:" in timer["LastTriggerUSec"]
    assert guest.processes() == []


def test_the_watchdog_spares_a_busy_worker_and_restarts_a_stuck_one_whose_run_is_recovered(guest):
    guest.shorten(SERVICE, "WatchdogSec=30", "RestartSec=1")
    start_a_run_that_stalls(guest)
    guest.run("sleep 40")
    busy = guest.unit(SERVICE)
    assert (busy["ActiveState"], busy["NRestarts"]) == ("active", "0")

    guest.run(f"kill -STOP {busy['MainPID']}")

    guest.wait_for_log("Failed with result .watchdog.")
    guest.script(FINISH)
    stuck, resumed = guest.wait_for_result()
    restarted = guest.unit(SERVICE)
    assert (restarted["ActiveState"], restarted["NRestarts"]) == ("active", "1")
    assert (stuck["disposition"], stuck["cause"], resumed["attempt"]) == ("infra", "worker", 1)
    assert guest.git(f"show {BRANCH}:answer.txt") == "42"
    assert [process for process in guest.processes() if "sleep" in process] == []


def test_a_reload_applies_a_changed_config_and_survives_a_broken_one(guest):
    guest.run(f"systemctl start {SERVICE}")
    worker = guest.unit(SERVICE)["MainPID"]
    guest.lanes["local"]["model"] = "changed"
    guest.save_config()

    guest.run(f"systemctl reload {SERVICE}")
    guest.wait_for_log(f"reloaded {CONFIG}")
    guest.write(CONFIG, "not = [toml")
    guest.run(f"systemctl reload {SERVICE}")
    guest.wait_for_log("the last good config stays in use")

    guest.lanes["local"]["model"] = "never-loaded"
    guest.save_config()
    guest.script(bash(FIX), FINISH)
    guest.add()
    guest.wait_for_result()
    asked = [
        request["body"] for request in guest.requests("model") if request["path"].endswith("completions")
    ]
    assert {body["model"] for body in asked} == {"changed"}
    service = guest.unit(SERVICE)
    assert (service["ActiveState"], service["MainPID"]) == ("active", worker)


def test_a_stop_during_a_run_saves_the_tree_and_leaves_no_process(guest):
    start_a_run_that_stalls(guest)

    guest.run(f"systemctl stop {SERVICE}")

    service = guest.unit(SERVICE)
    assert (service["ActiveState"], service["Result"]) == ("inactive", "success")
    assert guest.processes() == []
    assert "Killing process" not in guest.run(f"journalctl --unit {SERVICE}")  # systemd found none to end
    shown = guest.json("show 1")
    (run,) = shown["runs"]
    assert (shown["item"]["status"], run["disposition"]) == ("ready", "canceled")
    assert guest.git(f"show {run['branch']}:answer.txt") == "42"
    assert guest.run(f"ls {STATE}/trees") == ""
