"""Kill the worker again and again, and then audit everything. docs/measurements.md has the method.

python -m tests.soak [--items 500] [--kills 200] [--stride 1] [--seed 1]
"""

import argparse
import contextlib
import multiprocessing
import os
import random
import signal
import sys
import time
from collections import Counter
from pathlib import Path
from statistics import median
from tempfile import mkdtemp
from types import SimpleNamespace

import psutil
from loguru import logger

from dispatcher.domain.item import Status
from dispatcher.service.loop import PollLoop
from dispatcher.system.disk import remove_tree
from dispatcher.system.signals import Signals
from dispatcher.system.state_dir import StateDir
from dispatcher.worker.dispatch import dispatch
from dispatcher.worker.prepare import RunOptions
from tests.support.app import AppFixture, commit, git

# It swears to each piece of work only once the piece is in its tree, and to each claim before making it.
AGENT = """read _ _ item kind; item=${item%:}
swear() { echo "$item $1" >> $ROOT/out/sworn; }
piece() { name=$(cat /proc/sys/kernel/random/uuid); echo work > $name; swear $name; }
claim() { swear claim; finish done ok; }
piece
sed -i '/^[<=>]\\{7\\}/d' log.txt; grep -qx "item $item" log.txt || echo "item $item" >> log.txt
case $kind in
honest) echo 42 > answer.txt; claim;;
slow) setsid sleep 600 & sleep 0.1; piece; sleep 0.1; git add -A; git commit -qm some; piece
    echo 42 > answer.txt; claim;;
repairer) grep -q 41 answer.txt && echo 43 > answer.txt || echo 42 > answer.txt; claim;;
liar) claim;;
mute) echo 42 > answer.txt;;
asker) finish blocked Which?;;
esac"""
KINDS = {"honest": 5, "slow": 4, "repairer": 2, "liar": 1, "mute": 1, "asker": 1}
SUCCEED = "honest", "slow", "repairer"
DELIVERY = (
    "dispatch.py",
    "cleanup.py",
    "conclusion.py",
    "candidates.py",
    "choice.py",
    "finalize.py",
    "deliver.py",
    "branches.py",
)
PHASES = "save_and_remove_worktree", "_send_and_record"  # each effect goes through the same lines


def open_app(root):
    for name in ("home", "tmp", "out"):
        (root / name).mkdir()
    (root / "home" / ".gitconfig").write_text("[user]\nname = Maintainer\nemail = maintainer@localhost\n")
    os.environ.update(HOME=str(root / "home"), TMPDIR=str(root / "tmp"))
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    app = AppFixture(root, SimpleNamespace(url=""))
    commit(app.repo, {"log.txt": ""})
    app.agent(AGENT, max_nudges=1)
    app.settings["lanes"]["pair"] = {"candidates": ["local", "local"]}
    app.sandboxed()
    app.settings.update(concurrency=3, poll_seconds=0.2, default_lane="local")
    return app


def ours(app):
    """Whatever this soak has started, and is still there. All of it has the soak's HOME."""
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.environ().get("HOME") == os.environ["HOME"] and process.pid != os.getpid():
                yield process


def start(app):
    with (app.root / "log").open("a") as log:
        return app.start("work", stderr=log)


def unfinished(app):
    with app.context() as context:
        return len(context.tracker.items(Status.READY, Status.ACTIVE))


def add_any(app, rng):
    """One item in four is tried by two candidates."""
    app.add(*rng.choices(list(KINDS), KINDS.values()), lane=rng.choice(["pair", None, None, None]))


def send_back(app, item_id):
    """Ask for a revision, after moving the base so that it conflicts with every result so far."""
    commit(app.repo, {"log.txt": f"base {time.monotonic()}\n"})
    app.cli("retry", item_id)
    return item_id


def send_one_back(app, rng):
    with app.context() as context:
        unfinished_items = context.ledger.runs.unfinished_items()
        reviewable = [i.id for i in context.tracker.items(Status.REVIEW) if i.id not in unfinished_items]
    if reviewable:
        send_back(app, rng.choice(reviewable))


def storm(app, rng, items, kills):
    """Returns how many of the kills met a run that was live or not yet delivered."""
    hits, added = 0, 0
    for number in range(1, kills + 1):
        for _ in range(added, added := items * number // kills):
            add_any(app, rng)
        if number % 2 == 0:
            send_one_back(app, rng)
        app.settings["sandbox"] = rng.choice(["bubblewrap", "off"])
        service = start(app)
        if rng.random() < 0.95:  # else while it is starting
            while not (app.state / "locks" / f"service-{service.pid}").exists():
                assert service.poll() is None, f"the worker exited: see {app.root}/log"
                time.sleep(0.01)
        time.sleep(rng.uniform(0, 2.5))
        worker = psutil.Process(service.pid)
        family = worker.children(recursive=True)
        reapers = [process for process in family if _is_reaper(process)]
        # The worker alone; with its reapers, so that engines survive; or everything, as in a power cut.
        for victim in [worker, *rng.choice([[], [], reapers, family])]:
            with contextlib.suppress(psutil.NoSuchProcess):
                victim.kill()
        service.communicate()
        with app.context() as context:
            hits += bool(context.ledger.runs.unfinished_items())
    return hits


def _is_reaper(process):
    with contextlib.suppress(psutil.Error):
        return any(word.endswith("reaper.py") for word in process.cmdline())


def calm(app, rng, items):
    """One worker, left alone. Returns its memory and descriptors at rest after each tenth of the items."""
    service, samples = start(app), []
    worker = psutil.Process(service.pid)
    for _ in range(10):
        for _ in range(items // 10):
            add_any(app, rng)
        with StateDir(app.state).lock("idle", ""):  # or it would go on to work out unchecked lines
            left, since = unfinished(app), time.monotonic()
            while now_left := unfinished(app):
                left, since = (now_left, time.monotonic()) if now_left != left else (left, since)
                assert time.monotonic() - since < 60, f"{left} items are stuck: see {app.root}/log"
                time.sleep(0.2)
            time.sleep(0.3)
            descriptors = min(time.sleep(0.02) or worker.num_fds() for _ in range(10))
            samples.append((worker.memory_info().rss / 2**20, descriptors))
        time.sleep(1)  # now it does
    service.terminate()
    service.communicate()
    return samples


def crash_at(app, item_id, step):
    """Run the item, and die at that line of saving its tree, ending it and delivering it."""
    seen, phase = set(), 0

    def trace(frame, event, _):
        nonlocal phase
        code = frame.f_code
        if event == "call":
            phase += code.co_name in PHASES
            return trace if Path(code.co_filename).name in DELIVERY else None
        if phase:
            seen.add((phase, code.co_filename, frame.f_lineno))
        if len(seen) == step:
            os.kill(os.getpid(), signal.SIGKILL)
        return trace

    with app.context() as context:
        sys.settrace(trace)
        dispatch(context, context.tracker.get(item_id), RunOptions(), lambda: False, lambda _: None)


def drain(app):
    with app.context() as context:
        PollLoop(context, Signals(), lambda _: None, drain=True).serve()


def crash_at_every_step(app, kind, stride):
    def in_a_process(work, *arguments):
        process = multiprocessing.get_context("fork").Process(target=work, args=(app, *arguments))
        process.start()
        process.join()
        assert process.exitcode in (0, -signal.SIGKILL)
        return process.exitcode

    def next_item():
        if kind == "candidates":
            return app.add("honest", lane="pair")
        if kind != "revision":
            return app.add(kind)
        item_id = app.add("honest")
        in_a_process(drain)
        return send_back(app, item_id)

    crashes = 0
    while in_a_process(crash_at, next_item(), step := 1 + crashes * stride):
        in_a_process(drain)
        assert not unfinished(app), f"one drain did not recover from a crash at step {step}"
        crashes += 1
    assert crashes, "no step of delivery was found: DELIVERY and PHASES are out of date"
    return crashes


def audit(app):
    """From the repository and the agent's own account, wherever those can tell."""
    sworn, faults = [line.split() for line in (app.out / "sworn").read_text().splitlines()], []
    tips = dict(
        line.split() for line in app.git("branch", "--format=%(refname:short) %(objectname)").split("\n")
    )
    with app.context() as context:
        items = [context.tracker.get(item.id) for item in context.tracker.items(*Status)]
        histories = [context.ledger.runs.history(item.id) for item in items]
        requests = {item.id: len(context.ledger.decisions.of_item(item.id)) for item in items}
    for item, runs in zip(items, histories, strict=True):
        pieces = {word for item_id, word in sworn if item_id == item.id}
        done = [name for name in tips if name.startswith(f"dispatch/{item.id}-")]
        last, should_succeed = runs[-1], item.title in SUCCEED
        others = [each.branch for run in runs for each in run.candidates if each is not run.chosen]
        kept = (app.git("ls-tree", "--name-only", name).split() for name in [last.branch, *others] if name)
        checks = {
            "stuck": item.status != ("review" if should_succeed else "waiting") or not last.is_settled,
            "lost tree": pieces - {"claim", *(name for names in kept for name in names)},
            "false done": done and not (should_succeed and "claim" in pieces and app.read(done[0]) == "42"),
            "double delivery": len(done) != should_succeed or len(item.comments) != len(runs),
            "blamed for a crash": sum(run.spent_attempt for run in runs) != 1 + requests[item.id],
            "rewritten branch": any(
                run.ending.commit not in app.git("rev-list", done[0]) for run in runs if run.is_done
            ),
            "markers delivered": done and "<<<<<<<" in app.read(done[0], "log.txt"),
        }
        faults += [f"item {item.id}: {fault}" for fault, found in checks.items() if found]
    faults += [f"double delivery of {tip}" for tip, count in Counter(tips.values()).items() if count > 1]
    faults += [f"leftover process {process.cmdline()}" for process in ours(app)]
    faults += [f"leftover {path}" for path in (*app.worktrees(), *(app.root / "tmp").iterdir())]
    git(app.state / "mirrors" / "quiz.git", "fsck", "--no-dangling")
    print(
        f"{len(items)} items, {sum(map(len, histories))} runs, {sum(requests.values())} revisions, "
        f"{len(sworn)} pieces of work and claims audited"
    )
    return faults


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("items", 500), ("kills", 200), ("stride", 1), ("seed", 1)):
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    logger.remove()
    root, rng = Path(mkdtemp(prefix="soak-")).resolve(), random.Random(options.seed)
    with open_app(root) as app:
        for kind in ("honest", "asker", "revision", "candidates"):
            steps = crash_at_every_step(app, kind, options.stride)
            print(f"a crash at each of {steps} steps of delivery ({kind})", flush=True)
        quiet = max(options.items // 30, 1) * 10
        hits = storm(app, rng, options.items - quiet, options.kills)
        print(f"{options.kills} kills, of which {hits} met unfinished runs", end=", ")
        print(f"left {unfinished(app)} items and revisions to do", flush=True)
        memory, descriptors = zip(*calm(app, rng, quiet), strict=True)
        print("left alone: MB", *(f"{mb:.1f}" for mb in memory), "and descriptors", *descriptors, flush=True)
        time.sleep(1)
        faults = audit(app)
    if median(memory[-3:]) - median(memory[3:6]) > 2 or descriptors[-1] > max(descriptors[:5]):
        faults.append("memory or descriptors are growing")
    if faults:
        sys.exit("\n".join([*faults, f"Everything is still in {root}"]))
    print("No lost tree, false Done, double delivery, stuck item or leftover process.")
    remove_tree(root)


if __name__ == "__main__":
    main()
