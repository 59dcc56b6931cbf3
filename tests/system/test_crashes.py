"""A killed worker, a power cut and a full disk. `make soak` does the first of these hundreds of times."""

import json
import os
import shlex
import signal
import subprocess
import time

import psutil

from tests.scripted_model import HANG, bash
from tests.shop import BRANCH, DISPATCHER, FIX, WIP, commit, eventually, git, is_alive, needs

CLAIM = "finish done ok"


def killed_when(shop, condition, *, and_its_reapers=False):
    process = shop.start("run", shop.add())
    eventually(condition)
    family = psutil.Process(process.pid).children(recursive=True)
    reapers = [p for p in family if and_its_reapers and any("reaper.py" in word for word in p.cmdline())]
    for victim in (*reapers, process):
        victim.send_signal(signal.SIGSTOP)
    for victim in (*reapers, process):
        victim.kill()
    shop.wait(process, exits=-signal.SIGKILL)


def test_an_engine_that_survives_is_ended_before_its_tree_is_salvaged(shop):
    shop.env["TMPDIR"] = str(temp := shop.root / "tmp")
    temp.mkdir()
    shop.agent(f"""test -e $SHOP/pid && exec {CLAIM}; echo $$ > $SHOP/new; mv $SHOP/new $SHOP/pid
        until [ -e $SHOP/go ]; do sleep 0.05; done; {FIX}; touch $SHOP/edited; sleep 600""")
    killed_when(shop, (shop.root / "pid").exists, and_its_reapers=True)
    (shop.root / "go").touch()
    eventually((shop.root / "edited").exists)
    assert [run["item_id"] for run in shop.json("status")["orphaned"]] == ["1"]

    shop.cli("work", "--drain")

    assert (is_alive(shop.root / "pid"), shop.read(BRANCH), list(temp.iterdir())) == (False, "42", [])


def test_iterations_time_and_spend_still_count_after_a_crash(shop):
    def seconds():
        with shop.worker() as worker:
            record = worker.ledger.runs.latest("1")
            return record.tally.spend.seconds if record else 0

    shop.model.script(bash("echo a > a"), bash("echo b > b"), HANG, *[bash(f"touch {n}") for n in range(9)])
    killed_when(shop, lambda: len(shop.model.requests) == 3 and seconds() > 2)

    for table, cap, summary in [
        (shop.lane, {"wall_clock_seconds": 2}, "all 2 s of wall clock"),
        (shop.lane, {"max_iterations": 3}, "all 3 iterations"),
        (shop.settings, {"max_item_tokens": 360}, "cap of 360 tokens"),
    ]:
        subprocess.run(["cp", "-a", shop.state, shop.root / "crashed"], check=True)
        table.update(cap)
        (resumed,) = shop.json("work", "--drain")
        assert (summary in resumed["summary"], resumed["attempt"], resumed["iterations"] <= 1) == (
            True,
            1,
            True,
        )
        table.pop(*cap)
        subprocess.run("rm -r state; mv crashed state", shell=True, cwd=shop.root, check=True)


def test_a_claim_that_was_being_verified_still_counts_when_it_used_the_last_iteration(shop):
    shop.project["gate"] = f"grep -q 42 answer.txt && {{ mkdir {shop.root}/verifying && sleep 600; true; }}"
    shop.agent(f"echo run >> $SHOP/runs; {FIX}; {CLAIM}", max_iterations=1)
    killed_when(shop, (shop.root / "verifying").exists)
    (record,) = shop.json("work", "--drain")
    assert (record["branch"], record["summary"], (shop.root / "runs").read_text()) == (BRANCH, "ok", "run\n")


def test_what_a_power_cut_does_to_unwritten_files_is_not_taken_for_work(shop):
    shop.model.script(bash(FIX), bash("echo late > late.txt; touch $HOME/cut; sleep 600"))
    killed_when(shop, (shop.root / "home" / "cut").exists)
    (home,) = shop.worktrees()
    for lost in ("index", "git/index", "tree/answer.txt", "tree/tests/check.txt"):
        (home / lost).write_text("")
    refs = shop.state / "mirrors" / "quiz.git" / "refs" / "dispatcher" / home.name
    (refs / "wip.lock").touch()
    (shop.repo / ".git/refs/heads/wip").mkdir()
    (shop.repo / f".git/refs/heads/{WIP}.lock").touch()
    shop.agent(CLAIM)

    (record,) = shop.json("work", "--drain")

    assert (shop.changed(record), shop.branches()) == ({"answer.txt", "late.txt"}, {WIP, BRANCH})


def test_too_little_disk_starts_nothing(shop):
    shop.settings["min_free_mb"] = 10**9
    shop.add()
    assert "MB free" in shop.cli("work", "--drain").stderr
    assert "MB free" in shop.cli("run", "1", exits=2).stderr


@needs("bwrap")
def test_a_disk_that_fills_during_a_run_keeps_the_directory_says_where_and_blames_no_item(shop):
    shop.agent(f"{FIX}; cat /dev/urandom > big.bin; exit 1")
    shop.save(), shop.state.mkdir()
    script = f"""d={shlex.quote(str(DISPATCHER))}; $d add Fill >&2; $d run 1 >&2
        cat state/trees/*/tree/answer.txt > answer; $d status --json > status; $d show 1 --json"""
    small_disk = "bwrap", "--dev-bind", "/", "/", "--size", str(20 * 2**20), "--tmpfs", shop.state
    done = subprocess.run([*small_disk, "sh", "-c", script], cwd=shop.root, capture_output=True, text=True)

    shown, (kept,) = json.loads(done.stdout), json.loads((shop.root / "status").read_text())["kept_trees"]
    assert (shown["item"]["status"], shown["runs"][0]["cause"]) == ("ready", "disk"), done.stderr
    assert kept in shown["item"]["comments"][0] and kept in done.stderr and "Traceback" not in done.stderr
    assert (shop.root / "answer").read_text() == "42\n"


def test_old_runs_are_pruned_only_once_their_item_is_closed(shop):
    shop.agent(f"grep -q Ask && {{ touch notes; exec finish blocked Which; }}; {FIX}; {CLAIM}")
    shop.add(), shop.add(), shop.add("Ask")
    merged, in_review, waiting = (record["run_id"] for record in shop.json("work", "--drain"))
    shop.cli("move", "1", "done")
    mirror = shop.state / "mirrors" / "quiz.git"

    def kept_after_a_day():
        os.utime(shop.state / "pruned", (0, time.time() - 25 * 3600))
        shop.cli("work", "--drain")
        refs = {ref.split("/")[2] for ref in git(mirror, "for-each-ref", "refs/dispatcher").splitlines()}
        assert refs == {logs.name for logs in (shop.state / "runs").iterdir()}
        return refs

    assert kept_after_a_day() == {merged, in_review, waiting}
    shop.settings["keep_days"] = 0
    assert kept_after_a_day() == {in_review, waiting}
    assert "pruned" in shop.cli("logs", "1", exits=2).stderr
    assert shop.json("show", "1")["runs"][0]["receipt"]["verdict"] == "passed"


def test_a_reused_checkout_is_as_good_as_new(shop):
    commit(shop.repo, {".gitignore": "build/\n", "untouched.txt": "same\n"})
    look = "find . -printf '%p %y %m\\n' | sort; cat answer.txt"
    shop.project["gate"] = f"({look}) >> {shop.root}/gate-$DISPATCHER_RUN_ID; mkdir build; touch build/o"
    shop.agent(f"""({look}; git stash list; git branch; ls ../scratch) >> $SHOP/seen-$DISPATCHER_RUN_ID
        ls -i untouched.txt >> $SHOP/inodes; echo 1 > answer.txt; git stash -q; git branch litter
        mkdir build empty; touch build/o new ../scratch/x; mkfifo tests/pipe; git init -q tests
        chmod +x tests/check.txt; chmod a-w tests .gitignore; rm answer.txt; {CLAIM}""")
    shop.add(), shop.add()

    first, second = (record["run_id"] for record in shop.json("work", "--drain"))

    assert len(set((shop.root / "inodes").read_text().splitlines())) == 1
    assert (shop.root / f"seen-{first}").read_text() == (shop.root / f"seen-{second}").read_text()
    assert (
        "build" not in (shop.root / f"gate-{first}").read_text() + (shop.root / f"gate-{second}").read_text()
    )
    assert list(shop.state.glob("spares/**/build")) == []


def test_new_attributes_apply_to_the_unchanged_files_of_the_next_checkout(shop):
    shop.agent(f"cp tests/check.txt $SHOP/seen; {FIX}; {CLAIM}")
    shop.run()
    commit(shop.repo, {".gitattributes": "check.txt eol=crlf\n"})
    shop.cli("run", shop.add())
    assert (shop.root / "seen").read_bytes() == b"strict\r\n"
