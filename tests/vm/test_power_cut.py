"""Killing QEMU, which loses all that the guest has not written to its disk, and booting that disk again."""

import shlex

from tests.support.app import BRANCH, FIX
from tests.vm.installation import FINISH, MIRROR, REPO, SERVICE, STATE, bash


def start_the_service(guest):
    """From here on, only what the worker syncs reaches the disk, however slow the emulation is."""
    guest.add()
    guest.run(f"systemctl enable {SERVICE}; sync")
    guest.run("sysctl vm.dirty_writeback_centisecs=0")
    guest.run(f"systemctl start {SERVICE}")


def cut_power_and_boot(guest):
    guest.write("/root/unsynced", "text")
    guest.cut_power()
    guest.boot()
    guest.run("test ! -s /root/unsynced")  # or the cut has lost nothing, and shows nothing


def assert_all_is_sound(guest):
    service = guest.unit(SERVICE)
    assert (service["ActiveState"], service["NRestarts"]) == ("active", "0")
    for name in ("ledger", "tracker"):
        database = f"sqlite3.connect('{STATE}/{name}.sqlite3')"
        code = f"import sqlite3; print(*{database}.execute('PRAGMA integrity_check').fetchone())"
        assert guest.as_user(f"python3 -c {shlex.quote(code)}") == "ok"
    for repository in (MIRROR, REPO):
        guest.git("fsck --full --strict", repository)


def test_a_run_that_loses_power_resumes_from_its_work(guest):
    guest.script(bash(f"{FIX}; seq 20000 > numbers.txt"), bash("sleep 9001"))
    start_the_service(guest)
    guest.wait_for("pgrep --exact --full 'sleep 9001'")
    assert "/checkpoints/" in guest.git("for-each-ref", MIRROR)

    cut_power_and_boot(guest)

    guest.script(FINISH)
    cut, resumed = guest.wait_for_result()
    assert (cut["disposition"], cut["cause"], resumed["attempt"]) == ("infra", "worker", 1)
    assert guest.git(f"show {BRANCH}:answer.txt") == "42"
    assert guest.git(f"show {BRANCH}:numbers.txt") == guest.run("seq 20000")
    assert_all_is_sound(guest)


def test_a_branch_that_was_just_delivered_survives_and_the_next_item_runs(guest):
    guest.script(bash(FIX), FINISH)
    start_the_service(guest)
    (delivered,) = guest.wait_for_result()

    cut_power_and_boot(guest)

    assert guest.git(f"rev-parse {BRANCH}") == delivered["commit"]
    guest.script(bash(FIX), FINISH)
    guest.add()
    (following,) = guest.wait_for_result(item=2)
    assert guest.git(f"show {following['branch']}:answer.txt") == "42"
    assert_all_is_sound(guest)
