"""What the worker itself costs, with an engine and a gate that take no time."""

import json
import os
import random
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import psutil

from engines.contract import Engine, EngineSettings, Iteration
from tests.support.app import DISPATCHER, AppFixture, commit, eventually, git
from tests.support.scripted_model import ScriptedModel, bash, finish

ROUNDS = 3
BARE = """set -e; git worktree add -q -b {0} ../bare main; cd ../bare; echo {0} > answer.txt; sh -c true
    git add -A; git commit -qm {0}; git push -q origin {0}; cd ../repo; git worktree remove ../bare"""
INSTANT = "echo $DISPATCHER_RUN_ID > answer.txt; finish done ok"
LARGE = "yes a line of text | head -c 500000000 > large"


@contextmanager
def shop_of(files, sandbox="off"):
    """Files of 2 KB, 25 to a folder, packed as in a clone. Both sides push to the same bare repository."""
    with TemporaryDirectory() as folder:
        os.environ["HOME"] = folder
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        Path(folder, ".gitconfig").write_text("[user]\nname = Maintainer\nemail = maintainer@localhost\n")
        with AppFixture(Path(folder), SimpleNamespace(url="")) as app:
            content = random.Random(files)
            for number in range(files - 2):
                file = app.repo / f"src/{number // 500}/{number // 25 % 20}/{number}.txt"
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_text(content.randbytes(1000).hex())
            app.git("config", "gc.auto", "0")
            app.git("add", "-A"), app.git("commit", "-qm", "Fill"), app.git("gc", "-q")
            git(folder, "clone", "-q", "--bare", "repo", "origin.git")
            app.git("remote", "add", "origin", "../origin.git")
            app.project.update(repo="origin.git", gate="true")
            app.settings["sandbox"] = sandbox
            app.agent(INSTANT)
            yield app


def timed(*argv, cwd):
    started = time.perf_counter()
    subprocess.run(argv, cwd=cwd, check=True, capture_output=True)
    return time.perf_counter() - started


def report(name, ours, theirs, against):
    print(
        f"{name:<46}{ours * 1000:8.0f} ms {ours / theirs:6.2f}x {against} ({theirs * 1000:.0f} ms)",
        flush=True,
    )


def seconds_per_item(runs):
    """The mean time from one start to the next, so that polling and delivery count.

    The first two are left out, since they start before any run has ended.
    """
    starts = [run.started_at for run in runs[2:]]
    return (starts[-1] - starts[0]) / (len(starts) - 1)


def per_item(files, sandbox):
    batch, ours, bare = 4 if files > 10_000 else 8, [], []
    with shop_of(files, sandbox) as app:
        for number in range(ROUNDS):
            bare += [timed("sh", "-c", BARE.format(f"b{number}-{n}"), cwd=app.repo) for n in range(batch)]
            items = [app.add() for _ in range(batch + 3)]
            assert {record["disposition"] for record in app.json("work", "--drain")} == {"done"}
            with app.context() as context:
                ours.append(seconds_per_item([context.ledger.runs.latest(item) for item in items]))
    report(f"item, {files:,} files, sandbox {sandbox}", median(ours), median(bare), "a bare script")


class Stopwatch(Engine):
    """An engine that does nothing, and times what the worker does after each iteration."""

    class Settings(EngineSettings):
        results: Path

    def run(self, brief, host):
        def iterate(action):
            started = time.perf_counter()
            host.report(Iteration((action,), watched=False))
            return time.perf_counter() - started

        def status():
            return timed("git", "status", "--porcelain", cwd=host.worktree)

        time.sleep(1.1), status(), iterate("settle")  # git rereads files that are as new as its index
        times = {"status": [], "idle": [], "checkpoint": []}
        for number in range(40):
            times["status"].append(status())
            times["idle"].append(iterate(f"read {number}"))
            (host.worktree / "src/0/0/0.txt").write_text(str(number))
            times["checkpoint"].append(iterate(f"edit {number}"))
        self.settings.results.write_text(json.dumps({name: median(each) for name, each in times.items()}))
        host.finish("done", "Timed.")
        host.report(Iteration())


def per_iteration(files):
    with shop_of(files) as app:
        (plugin := app.root / "stopwatch-1.dist-info").mkdir()
        (plugin / "METADATA").write_text("Name: stopwatch\nVersion: 1\n")
        (plugin / "entry_points.txt").write_text(
            f"[dispatcher.engines]\nstopwatch = {__spec__.name}:Stopwatch"
        )
        app.add()
        app.env["PYTHONPATH"] = os.pathsep.join([str(app.root), str(Path.cwd())])
        app.settings["lanes"] = {"timer": {"engine": "stopwatch", "results": app.root / "times"}}
        app.cli("run", "1")
        times = json.loads((app.root / "times").read_text())
    report(f"iteration, {files:,} files", times["idle"], times["status"], "git status")
    report(
        f"iteration with a checkpoint, {files:,} files", times["checkpoint"], times["status"], "git status"
    )


def megabytes(pid, field):
    line = next(line for line in Path(f"/proc/{pid}/status").read_text().splitlines() if field in line)
    return int(line.split()[1]) / 1024


def memory():
    floods = {"in lines": "yes a line of output", "in one line": "cat /dev/zero | tr '\\0' x"}
    for shape, flood in floods.items():
        with shop_of(50, "bubblewrap") as app:
            app.settings["poll_seconds"] = 0.2
            app.agent(f"grep -q Flood && {flood} | head -c 1000000000; {INSTANT}")
            service = app.start("work")
            app.add()
            eventually(lambda: app.item().status == "review")
            time.sleep(1)
            idle = megabytes(service.pid, "VmRSS")
            helper = sum(megabytes(child.pid, "VmRSS") for child in psutil.Process(service.pid).children())
            app.add("Flood")
            while app.item("2").status != "review":
                time.sleep(0.5)
            added = megabytes(service.pid, "VmHWM") - idle
            print(f"idle worker {idle:.1f} MB (its reaper {helper:.1f} MB); 1 GB {shape} adds {added:.1f} MB")


def memory_with_a_large_file():
    for place, files, setup in (
        ("adds", {}, None),
        ("adds as a test", {}, None),
        ("edits, under `text=auto`", {".gitattributes": "* text=auto\n", "large": ""}, None),
        ("finds written by setup", {"large": ""}, LARGE),
    ):
        with shop_of(50, "bubblewrap") as app:
            commit(app.repo, {"tests/keep": "", **files}), app.git("push", "-q", "origin", "main")
            app.settings["poll_seconds"] = 0.2
            app.project["setup"] = setup
            folder = "tests" if "test" in place else "."
            app.agent(INSTANT if setup else f"(cd {folder}; {LARGE}); {INSTANT}")
            service = app.start("work")
            app.add()
            largest_git = 0
            while app.item().status != "review":
                for child in psutil.Process(service.pid).children(recursive=True):
                    with suppress(psutil.Error, OSError, StopIteration):
                        is_git = child.name().startswith("git")
                        largest_git = max(largest_git, is_git * megabytes(child.pid, "VmHWM"))
                time.sleep(0.05)
            worker = megabytes(service.pid, "VmHWM")
            print(f"a 500 MB file that the engine {place}: worker {worker:.0f} MB, git {largest_git:.0f} MB")


def memory_with_a_model():
    with shop_of(50, "bubblewrap") as app, ScriptedModel() as model:
        app.settings["poll_seconds"] = 0.2
        app.settings["lanes"] = {"local": {"engine": "native", "base_url": model.url, "model": "scripted"}}
        model.script(bash("touch new"), finish())
        service = app.start("work")
        service.stderr.readline(), time.sleep(1)
        before = megabytes(service.pid, "VmRSS")
        app.add()
        eventually(lambda: app.item().status == "review"), time.sleep(1)
        after = megabytes(service.pid, "VmRSS")
        print(f"idle worker with a native lane {before:.1f} MB, and after a run {after:.1f} MB")


def listing():
    with shop_of(50) as app:
        for _ in range(100):
            app.add()
        app.cli("run", "1")
        with closing(sqlite3.connect(app.state / "ledger.sqlite3")) as ledger, ledger:
            for number in range(100_000):
                ledger.execute(
                    """INSERT INTO runs (id, item_id, number, base, criterion, plan, started_at, tally)
                       SELECT ?1, ?1 % 100 + 1, ?1 + 2, base, criterion, plan, 0, tally FROM runs LIMIT 1""",
                    (number,),
                )
                ledger.execute(
                    """UPDATE runs SET state = 'CANCELED', disposition = 'canceled', summary = '',
                       diffstat = '', ended_at = 1, revision = 1 WHERE id = ?""",
                    (str(number),),
                )
        commands = (
            (DISPATCHER, "list"),
            (DISPATCHER, "status"),
            (sys.executable, "-c", "import pydantic_settings"),
        )
        rounds = [[timed(*command, cwd=app.root) for command in commands] for _ in range(11)]
        listed, status, bare = map(median, zip(*rounds, strict=True))
    report("list, with 100,000 runs", listed, bare, "import pydantic_settings")
    report("status, with 100,000 runs", status, bare, "import pydantic_settings")
