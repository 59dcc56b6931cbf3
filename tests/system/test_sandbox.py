"""What a command can and cannot do in the sandbox. Each attempt is on this test's own files and sockets."""

import os
import signal
import sys
from pathlib import Path

import pytest

from tests.support.app import FIX, GATE, WIP, commit, eventually, git, needs, repository
from tests.support.scripted_model import CHECKS, bash, finish

CLAIM = "finish done ok"


@pytest.fixture(autouse=True)
def _sandboxed(app):
    app.sandboxed()


def trying(app, attempts):
    """A script that notes the name of each attempt that succeeds."""
    note = "({}) >/dev/null 2>&1 && echo {} >> {}/succeeded"
    return "\n".join(note.format(command, name, app.out) for name, command in attempts.items())


def succeeded(app):
    return set((app.out / "succeeded").read_text().split())


@pytest.mark.parametrize("who", ["engine", "setup", "gate"])
def test_a_command_has_its_tree_its_temp_and_what_is_listed_and_nothing_else(app, who):
    home, mirror = app.root / "home", app.state / "mirrors" / "quiz.git"
    for name in (".ssh/id", ".netrc", ".aws/config", "diary", "notes"):
        (home / name).parent.mkdir(exist_ok=True)
        (home / name).write_text("private")
    app.settings["home"] = "readable"
    app.project.update(readable=["~/.aws"], hidden=["~/diary"])
    app.agent(f"{FIX}; {CLAIM}")
    earlier = app.run()
    allowed = {
        "tree": "touch file; rm file",
        "temp": "touch $TMPDIR/file",
        "cache": "mkdir -p $XDG_CACHE_HOME/tool",
        "home": "grep private ~/notes",
        "listed": "grep private ~/.aws/config",
    }
    refused = {
        "ssh": "grep private ~/.ssh/id",
        "netrc": "grep private ~/.netrc",
        "hidden": "grep private ~/diary",
        "config": f"grep gate {app.config}",
        "ledger": f"test -e {app.state}/ledger.sqlite3",
        "other_run": f"test -e {app.state}/runs/{earlier['run_id']}",
        "worker": "cat /proc/*/cmdline | grep -a 'reaper[.]py'",
        "write_home": "touch ~/file",
        "write_state": f"touch {app.state}/file",
        "write_repository": f"touch {app.repo}/file",
        "write_marker": "rm ../index",
        "mirror_refs": f"git --git-dir {mirror} update-ref refs/heads/main {earlier['commit']}",
        "mirror_config": f"echo >> {mirror}/config",
        "mirror_hooks": f"mkdir {mirror}/hooks",
        "mirror_objects": f"touch {mirror}/objects/file",
    }
    script = trying(app, allowed | refused)
    if who == "engine":
        app.agent(f"{script}\n{FIX}; {CLAIM}")
    else:
        app.project[who] = f"{script}\n{GATE if who == 'gate' else 'true'}"

    record = app.json("run", app.add())

    assert (succeeded(app), record["sandbox"]) == (set(allowed), "bubblewrap")


def test_runs_that_overlap_cannot_see_each_other(app):
    app.settings["concurrency"] = 2
    app.agent(f"""touch $TMPDIR/mine /tmp/mine; echo $PWD $TMPDIR >> $ROOT/out/places
        until [ $(wc -l < $ROOT/out/places) = 2 ]; do sleep 0.05; done
        ls -d $(cat $ROOT/out/places) > seen; touch $ROOT/out/$DISPATCHER_RUN_ID.looked
        until [ $(ls $ROOT/out/*.looked | wc -l) = 2 ]; do sleep 0.05; done; {FIX}; {CLAIM}""")
    app.add(), app.add()
    for record in app.json("work", "--drain"):
        assert [record["run_id"] in place for place in app.read(record["branch"], "seen").split()] == [
            True
        ] * 2


def test_a_run_has_caches_of_its_own_through_which_listed_folders_show(app):
    cache = app.root / "home" / ".cache"
    for name in ("browsers", "unlisted"):
        (cache / name).mkdir(parents=True)
    app.project.update(writable=["~/.cache/shared"], readable=["~", "~/.cache/browsers"])
    app.agent(f"""set -e; cd $XDG_CACHE_HOME; mkdir -p own $CARGO_HOME; touch shared/file; test -d browsers
        test ! -e unlisted; cd -; {FIX}; {CLAIM}""")
    app.run()
    assert {path.name for path in cache.rglob("*")} == {"browsers", "unlisted", "shared", "file"}


def test_ordinary_git_works(app):
    app.agent(f"""set -e; echo 1 > answer.txt; git restore answer.txt; grep -q 41 answer.txt
        echo 2 > answer.txt; git stash -q; git stash pop -q; git switch -qc topic
        {FIX}; git commit -qam Fix; git log --oneline | grep -q Fix; git gc -q; {CLAIM}""")
    assert app.changed(app.run()) == {"answer.txt"}


@needs("git-lfs")
def test_large_files_and_submodules_work(app):
    git(app.repo, "lfs", "install", "--local")
    app.git("submodule", "add", "--quiet", str(repository(app.root / "lib", {"lib.txt": "1"})), "lib")
    commit(app.repo, {".gitattributes": "*.bin filter=lfs -text\n", "data.bin": "content\n"})
    app.agent(f"""set -e; rm data.bin; git restore data.bin; grep -q content data.bin; git -C lib log
        echo fresh > new.bin; {FIX}; git add -A; git commit -qm Add; {CLAIM}""")
    assert app.changed(app.run()) == {"answer.txt", "new.bin"}


def test_the_tools_of_the_native_engine_share_a_private_tmp(app):
    app.settings["home"] = "readable"
    name = f"/tmp/{app.root.name}-note"
    app.run(bash(f"echo 42 > {name}; touch ~/file"), bash(f"cp {name} answer.txt"), finish())
    assert "Read-only file system" in app.model.results[0]
    assert not Path(name).exists()


def test_the_worker_writes_through_no_link_that_an_engine_leaves(app):
    (victim := app.root / "victim").write_text("untouched")
    app.project["gate"] = f"touch report.xml; {GATE}"
    plant = f"ln -sf {victim} $0; ln -sf {victim} ../git/info/exclude"
    app.run(bash(plant), CHECKS, bash(FIX), finish())
    assert victim.read_text() == "untouched"


def test_the_network_of_the_gate_can_be_switched_off_while_setup_and_the_engine_keep_theirs(app):
    connect = f"{sys.executable} -c 'import urllib.request as r; r.urlopen(\"{app.model.url}/models\")'"
    app.project.update(
        setup=trying(app, {"setup": connect}), gate=f"{trying(app, {'gate': connect})}\n{GATE}"
    )
    app.project.update(network=[app.model.address], gate_network=False)
    app.run(bash(f"{trying(app, {'engine': connect})}; {FIX}"), CHECKS, finish())
    assert succeeded(app) == {"setup", "engine"}

    app.project["gate_network"] = True
    app.cli("doctor")
    assert "gate" in succeeded(app)


def test_an_engine_is_asked_to_stop_before_it_is_made_to(app):
    app.agent(f"trap 'sleep 0.3; {FIX}; exit' TERM; touch $ROOT/out/started; sleep 600 & wait")
    process = app.start("run", app.add())
    eventually((app.out / "started").exists)
    process.send_signal(signal.SIGTERM)
    app.wait(process, exits=130)
    assert app.read(WIP) == "42"


def test_an_engine_past_its_memory_is_ended_and_its_work_kept(app):
    hog = f"{sys.executable} -c 'import time; x = b\"x\" * 200_000_000; time.sleep(600)'"
    app.agent(f"{FIX}; {hog}", memory_mb=100)
    assert "more than 100 MB" in app.run(exits=1)["summary"]
    assert app.read(WIP) == "42"


@pytest.fixture
def broken(app):
    (fake := app.root / "bin" / "bwrap").parent.mkdir()
    fake.write_text("#!/bin/sh\necho 'bwrap: No permissions to create a new namespace' >&2; exit 1\n")
    fake.chmod(0o755)
    app.env["PATH"] = f"{fake.parent}:{os.environ['PATH']}"
    app.agent(f"{FIX}; {CLAIM}")
    app.add(), app.add()


@pytest.mark.usefixtures("broken")
@pytest.mark.parametrize("command", [("work",), ("run", "1")])
def test_where_it_does_not_work_nothing_starts_until_the_config_turns_it_off(app, command):
    del app.settings["sandbox"]
    said = app.cli(*command, exits=2).stderr
    assert all(text in said for text in ("No permissions to create", "apparmor_parser", 'sandbox = "off"'))
    assert "apparmor_parser" in app.cli("doctor", "--quick", exits=(1, 2)).stdout
    assert app.item().status == "ready"

    app.settings["sandbox"] = "off"
    assert app.run()["sandbox"] == "off"
    assert "It ran without the sandbox" in app.cli("review", "1").stdout
