"""`backup`, and the steps of docs/how-to/back-up-and-restore.md, with work done in between."""

import shutil
import stat
import subprocess
import tarfile

import pytest

from tests.support.app import FIX, eventually, git
from tests.support.clarifying import TEST, approved


def makes(name):
    return f"echo {name} >> $ROOT/ran; touch {name}; finish done ok"


def restore(app, *flags):
    """Unpack the backup, and return what `doctor` says of the work that has been done since."""
    app.state.mkdir(exist_ok=True)
    subprocess.run(["tar", "-xf", app.root / "backup", "-C", app.state, *flags], check=True)
    assert "is from a backup" in app.cli("work", "--drain", exits=1).stderr
    checks = app.json("doctor", "--quick", "--accept-lost-runs")["checks"]
    return " ".join(check["detail"] for check in checks if check["check"] == "lost runs")


def tips(app):
    return app.git("for-each-ref", "refs/heads")


def statuses(app, count):
    return [app.item(str(number + 1)).status for number in range(count)]


@pytest.mark.parametrize("lost", ["*", "ledger.sqlite3*", "tracker.sqlite3*"])
def test_nothing_that_was_done_since_the_backup_is_lost_or_done_twice(app, lost):
    app.project["gate"] = "true"
    app.night(makes("a"))
    app.add("Make b", description=makes("b"))
    app.cli("backup", "backup")
    app.add("Make c", description=makes("c")), app.add("Make d", description=makes("d"))
    app.cli("work", "--drain"), app.cli("accept", "1", "3")
    before = tips(app)

    for path in app.state.glob(lost):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    said = restore(app, "--skip-old-files")

    assert app.json("work", "--drain") == [] and tips(app) == before
    listed = [row["id"] for row in app.json("review")]
    assert listed == (["2", "4"] if lost.startswith("tracker") else [])
    undecided = "review" if lost.startswith("ledger") else "waiting"
    assert statuses(app, 4) == ["done", undecided, "done", undecided]
    assert ("Its work is on dispatch/4-make-d" in said) == (lost == "*") and "Make d" in app.item("4").title

    assert app.add("Make e", description=makes("e")) == "5"
    (
        app.cli("move", "2", "ready"),
        app.cli("doctor", "--quick", "--accept-lost-runs"),
        app.cli("work", "--drain"),
    )
    assert (app.root / "ran").read_text().split() == list("abcdbe")
    assert lost.startswith("tracker") or set(before.split("\n")) < set(tips(app).split("\n"))


def test_a_mission_does_not_get_the_id_of_one_that_was_lost(app):
    app.project["gate"] = "true"
    app.obey_descriptions()
    app.add(description=makes("a"))
    app.cli("backup", "backup")
    app.cli("mission", "create", "Lost", "1"), app.cli("work", "--drain")
    assert "mission/m1-lost" in app.branches()

    shutil.rmtree(app.state)
    restore(app)

    assert [app.json("mission", "create", "New", app.add())["id"] for _ in range(2)] == ["m2", "m3"]


@pytest.mark.parametrize("has_finished", [False, True])
def test_a_backup_is_made_during_a_run(app, has_finished):
    app.agent(f"{FIX}; touch $ROOT/started; until test -e $ROOT/go; do sleep 0.1; done; finish done ok")
    app.add()
    worker = app.start("work", "--drain")
    eventually((app.root / "started").exists)
    app.cli("backup", "backup")
    if has_finished:
        (app.root / "go").touch()
    else:
        worker.kill()
    app.wait(worker, exits=(0, -9)), (app.root / "go").touch()

    app.state.rename(app.root / "lost")
    restore(app)
    app.cli("work", "--drain")

    assert app.branches() == {"dispatch/1-fix-the-answer"}
    assert app.item().status == ("waiting" if has_finished else "review")


def test_a_backup_has_what_only_the_mirror_has_but_no_secret_and_is_replaced_only_by_a_whole_one(app):
    approved(app)
    (app.state / "web-token").write_text("secret")
    file = app.root / "backup"
    file.write_text("older")
    assert app.json("backup", "backup") == {"file": str(file), "bytes": file.stat().st_size}
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    with tarfile.open(file) as tar:
        assert not {"web-token", "trees", "locks", "environments"} & {n.split("/")[0] for n in tar.getnames()}

    whole = file.read_bytes()
    (app.state / "mirrors/quiz.git/HEAD").write_text("damaged")
    app.cli("backup", "backup", exits=1)
    for place in ("state/ledger.sqlite3", "repo", "absent/backup"):
        app.cli("backup", place, exits=2)
    assert file.read_bytes() == whole and not list(app.root.glob(".dispatcher-backup-*"))

    shutil.rmtree(app.state)
    assert restore(app) == ""
    git(app.state / "mirrors/quiz.git", "fsck", "--strict")
    assert app.json("logs", "1")
    record = app.json("run", "1")
    assert (record["evidence"], record["approved_tests"]["paths"]) == ("proven", [TEST])
