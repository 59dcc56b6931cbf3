"""A killed worker, a power cut and a full disk. `make soak` does the first of these hundreds of times."""

import json
import os
import shlex
import signal
import subprocess
import time

import psutil

from tests.support.app import BRANCH, DISPATCHER, FIX, WIP, commit, eventually, git, is_alive, needs
from tests.support.scripted_model import HANG, bash

CLAIM = "finish done ok"


def killed_when(app, condition, *, and_its_reapers=False):
    process = app.start("run", app.add())
    eventually(condition)
    family = psutil.Process(process.pid).children(recursive=True)
    reapers = [p for p in family if and_its_reapers and any("reaper.py" in word for word in p.cmdline())]
    for victim in (*reapers, process):
        victim.send_signal(signal.SIGSTOP)
    for victim in (*reapers, process):
        victim.kill()
    app.wait(process, exits=-signal.SIGKILL)


def test_an_engine_that_survives_is_ended_before_its_tree_is_salvaged(app):
    app.env["TMPDIR"] = str(temp := app.root / "tmp")
    temp.mkdir()
    app.agent(f"""test -e $ROOT/pid && exec {CLAIM}; echo $$ > $ROOT/new; mv $ROOT/new $ROOT/pid
        until [ -e $ROOT/go ]; do sleep 0.05; done; {FIX}; touch $ROOT/edited; sleep 600""")
    killed_when(app, (app.root / "pid").exists, and_its_reapers=True)
    (app.root / "go").touch()
    eventually((app.root / "edited").exists)
    assert [run["item_id"] for run in app.json("status")["orphaned"]] == ["1"]

    app.cli("work", "--drain")

    assert (is_alive(app.root / "pid"), app.read(BRANCH), list(temp.iterdir())) == (False, "42", [])


def test_iterations_time_and_spend_still_count_after_a_crash(app):
    def seconds():
        with app.context() as context:
            record = context.ledger.runs.latest("1")
            return record.progress.spend.seconds if record else 0

    app.model.script(bash("echo a > a"), bash("echo b > b"), HANG, *[bash(f"touch {n}") for n in range(9)])
    killed_when(app, lambda: len(app.model.requests) == 3 and seconds() > 2)

    for table, cap, summary in [
        (app.lane, {"wall_clock_seconds": 2}, "all 2 s of wall clock"),
        (app.lane, {"max_iterations": 3}, "all 3 iterations"),
        (app.settings, {"max_item_tokens": 9_000}, "cap of 9,000 tokens"),  # with the request that hung
    ]:
        subprocess.run(["cp", "-a", app.state, app.root / "crashed"], check=True)
        table.update(cap)
        (resumed,) = app.json("work", "--drain")
        assert (summary in resumed["summary"], resumed["attempt"], resumed["iterations"] <= 1) == (
            True,
            1,
            True,
        )
        table.pop(*cap)
        subprocess.run("rm -r state; mv crashed state", shell=True, cwd=app.root, check=True)


def test_a_claim_that_was_being_verified_still_counts_when_it_used_the_last_iteration(app):
    app.project["gate"] = f"grep -q 42 answer.txt && {{ mkdir {app.root}/verifying && sleep 600; true; }}"
    app.agent(f"echo run >> $ROOT/runs; {FIX}; {CLAIM}", max_iterations=1)
    killed_when(app, (app.root / "verifying").exists)
    (record,) = app.json("work", "--drain")
    assert (record["branch"], record["summary"], (app.root / "runs").read_text()) == (BRANCH, "ok", "run\n")


def test_what_a_power_cut_does_to_unwritten_files_is_not_taken_for_work(app):
    app.model.script(bash(FIX), bash("echo late > late.txt; touch $HOME/cut; sleep 600"))
    killed_when(app, (app.root / "home" / "cut").exists)
    (home,) = app.worktrees()
    for lost in ("index", "git/index", "tree/answer.txt", "tree/tests/check.txt"):
        (home / lost).write_text("")
    refs = app.state / "mirrors" / "quiz.git" / "refs" / "dispatcher" / home.name
    (refs / "wip.lock").touch()
    (app.repo / ".git/refs/heads/wip").mkdir()
    (app.repo / f".git/refs/heads/{WIP}.lock").touch()
    app.agent(CLAIM)

    (record,) = app.json("work", "--drain")

    assert (app.changed(record), app.branches()) == ({"answer.txt", "late.txt"}, {WIP, BRANCH})


def test_a_mirror_that_lost_power_while_it_was_being_made_is_made_again(app):
    mirror = app.state / "mirrors" / "quiz.git"
    app.add()
    git(app.root, "init", "--quiet", "--bare", "--template=", mirror)
    for lost in ("HEAD", "config"):
        (mirror / lost).write_text("")
    app.agent(f"{FIX}; {CLAIM}")

    app.cli("work", "--drain")

    assert app.read(BRANCH) == "42"


def test_too_little_disk_starts_nothing(app):
    app.settings["min_free_mb"] = 10**9
    app.add()
    assert "MB free" in app.cli("work", "--drain").stderr
    assert "MB free" in app.cli("run", "1", exits=2).stderr


@needs("bwrap")
def test_a_disk_that_fills_during_a_run_keeps_the_directory_says_where_and_blames_no_item(app):
    app.agent(f"{FIX}; cat /dev/urandom > big.bin; exit 1")
    app.save(), app.state.mkdir()
    script = f"""d={shlex.quote(str(DISPATCHER))}; $d add Fill >&2; $d run 1 >&2
        cat state/trees/*/tree/answer.txt > answer; $d status --json > status; $d show 1 --json"""
    small_disk = "bwrap", "--dev-bind", "/", "/", "--size", str(20 * 2**20), "--tmpfs", app.state
    done = subprocess.run([*small_disk, "sh", "-c", script], cwd=app.root, capture_output=True, text=True)

    shown, (kept,) = json.loads(done.stdout), json.loads((app.root / "status").read_text())["kept_trees"]
    assert (shown["item"]["status"], shown["runs"][0]["cause"]) == ("ready", "disk"), done.stderr
    assert kept in shown["item"]["comments"][0] and kept in done.stderr and "Traceback" not in done.stderr
    assert (app.root / "answer").read_text() == "42\n"


def test_old_runs_are_pruned_only_once_their_item_is_closed(app):
    app.agent(f"grep -q Ask && {{ touch notes; exec finish blocked Which; }}; {FIX}; {CLAIM}")
    app.add(), app.add(), app.add("Ask")
    merged, in_review, waiting = (record["run_id"] for record in app.json("work", "--drain"))
    app.cli("move", "1", "done")
    mirror = app.state / "mirrors" / "quiz.git"

    def kept_after_a_day():
        os.utime(app.state / "pruned", (0, time.time() - 25 * 3600))
        app.cli("work", "--drain")
        refs = {ref.split("/")[2] for ref in git(mirror, "for-each-ref", "refs/dispatcher").splitlines()}
        assert refs == {logs.name for logs in (app.state / "runs").iterdir()}
        return refs

    assert kept_after_a_day() == {merged, in_review, waiting}
    app.settings["keep_days"] = 0
    assert kept_after_a_day() == {in_review, waiting}
    assert "pruned" in app.cli("logs", "1", exits=2).stderr
    assert app.json("show", "1")["runs"][0]["receipt"]["verdict"] == "passed"


def test_a_reused_checkout_is_as_good_as_new(app):
    commit(app.repo, {".gitignore": "build/\n", "untouched.txt": "same\n"})
    look = "find . -printf '%p %y %m\\n' | sort; cat answer.txt"
    app.project["gate"] = f"({look}) >> {app.root}/gate-$DISPATCHER_RUN_ID; mkdir build; touch build/o"
    app.agent(f"""({look}; git stash list; git branch; ls ../scratch) >> $ROOT/seen-$DISPATCHER_RUN_ID
        ls -i untouched.txt >> $ROOT/inodes; echo 1 > answer.txt; git stash -q; git branch litter
        mkdir build empty; touch build/o new ../scratch/x; mkfifo tests/pipe; git init -q tests
        chmod +x tests/check.txt; chmod a-w tests .gitignore; rm answer.txt; {CLAIM}""")
    app.add(), app.add()

    first, second = (record["run_id"] for record in app.json("work", "--drain"))

    assert len(set((app.root / "inodes").read_text().splitlines())) == 1
    assert (app.root / f"seen-{first}").read_text() == (app.root / f"seen-{second}").read_text()
    assert "build" not in (app.root / f"gate-{first}").read_text() + (app.root / f"gate-{second}").read_text()
    assert list(app.state.glob("spares/**/build")) == []


def test_new_attributes_apply_to_the_unchanged_files_of_the_next_checkout(app):
    app.agent(f"cp tests/check.txt $ROOT/seen; {FIX}; {CLAIM}")
    app.run()
    commit(app.repo, {".gitattributes": "check.txt eol=crlf\n"})
    app.cli("run", app.add())
    assert (app.root / "seen").read_bytes() == b"strict\r\n"
