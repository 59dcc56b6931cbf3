"""Accepting a night's results through the merge queue, against accepting them in turn, in one run.

python -m tests.benchmarks.morning [--results N] [--gate-seconds S]
"""

import argparse
import shutil
import time
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.benchmarks.overhead import shop_of
from tests.support.app import git


@dataclass(frozen=True)
class Morning:
    gates: int
    seconds: float
    landed: int


def morning(app, night, commands, gate):
    """Put the state back as the night left it, and run these `accept` commands."""
    for name in ("state", "origin.git"):
        shutil.rmtree(app.root / name)
        shutil.copytree(night / name, app.root / name, symlinks=True)
    (log := app.root / "gates").write_text("")
    app.project["gate"] = f"echo run >> {log}; {gate}"
    started = time.perf_counter()
    for items in commands:
        app.cli("accept", *items, exits=(0, 20))
    seconds = time.perf_counter() - started
    landed = git(app.root / "origin.git", "ls-tree", "--name-only", "main").count("result-")
    return Morning(len(log.read_text().split()), seconds, landed)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=int, default=30)
    parser.add_argument("--gate-seconds", type=float, default=3)
    options = parser.parse_args(arguments)
    items = [str(number) for number in range(1, options.results + 1)]
    cases = {"all clean": "true", "one bad": f"test ! -e result-{items[len(items) * 2 // 3]}"}
    with shop_of(50) as app, TemporaryDirectory() as night:
        app.night(*(f"echo {item} > result-{item}; finish done ok" for item in items))
        for name in ("state", "origin.git"):
            shutil.copytree(app.root / name, Path(night, name), symlinks=True)
        for case, check in cases.items():
            gate = f"sleep {options.gate_seconds}; {check}"
            queue = morning(app, Path(night), [items], gate)
            in_turn = morning(app, Path(night), [[item] for item in items], gate)
            assert queue.landed == in_turn.landed == len(items) - (case == "one bad")
            print(
                f"morning, {len(items)} results, {options.gate_seconds:g} s gate, {case}: "
                f"gate runs {queue.gates}, {queue.seconds:.1f} s, {queue.seconds / in_turn.seconds:.2f}x "
                f"accepting in turn (gate runs {in_turn.gates}, {in_turn.seconds:.1f} s)",
                flush=True,
            )


if __name__ == "__main__":
    main()
