"""All that CI runs, for `make check`. It goes on after a step fails, and lists every failure at the end.

The steps run in lanes beside each other, so that no core waits for an install or for a suite's last test.
"""

import re
import shlex
import subprocess
import sys
import time
import tomllib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

QUICK = tomllib.loads(Path("pyproject.toml").read_text())["tool"]["pytest"]["ini_options"]["testpaths"]
UNPRIVILEGED = "tests/repositories", "tests/containment"
# What an engine leaves unreadable or unwritable is another matter for a user who is not root.
REPEATED_UNPRIVILEGED = (
    "tests/acceptance/runs/test_checkouts.py",
    "tests/acceptance/runs/test_work_is_kept.py",
)
LOCAL_SERVERS = "tests/local_servers"
# A new folder of tests is among the other suites, with no change here.
NOT_AMONG_OTHERS = *QUICK, *UNPRIVILEGED, LOCAL_SERVERS, "tests/vm"

SLOWEST = 30
REPORT = "--quiet", f"--durations={SLOWEST}"
_DURATION = re.compile(r"^(\d+\.\d+)s (?:setup|call|teardown) .*", re.MULTILINE)
_FAILURE = re.compile(r"^(?:FAILED|ERROR|SKIPPED) .*", re.MULTILINE)


def make_test(*arguments):
    return "make", "test", f"ARGS={shlex.join([*REPORT, *arguments])}"


STEPS = {
    "programs": ("make", "--keep-going", "programs"),
    "lint": ("make", "lint"),
    "test": make_test(),
    "other suites": make_test("tests", *(f"--ignore={folder}" for folder in NOT_AMONG_OTHERS)),
    "local servers": make_test(LOCAL_SERVERS, "--numprocesses=0"),
    "short soak": ("make", "soak", "ARGS=--items 20 --kills 7 --stride 43"),
    "unprivileged": (
        "tests/run-unprivileged",
        *(*REPORT, "--numprocesses=auto", "--dist=worksteal", *UNPRIVILEGED, *REPEATED_UNPRIVILEGED),
    ),
}


@dataclass(frozen=True)
class Step:
    name: str
    has_passed: bool
    seconds: float
    output: str

    def __str__(self):
        return f"{self.name}: {'passed' if self.has_passed else 'FAILED'} in {self.seconds / 60:.1f} minutes"


def run(name):
    """Run a step. Its output is printed in one piece when it ends, since others run beside it."""
    print(f"== {name}: started", flush=True)
    started = time.monotonic()
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    done = subprocess.run(STEPS[name], text=True, errors="replace", **streams)
    step = Step(name, done.returncode == 0, time.monotonic() - started, done.stdout)
    print(f"== {step}\n{step.output}", flush=True)
    return step


def run_all():
    with ThreadPoolExecutor() as lanes:
        programs = lanes.submit(run, "programs")
        beside = lanes.submit(lambda: [run("short soak"), run("unprivileged")])
        steps = [run("lint"), run("test"), programs.result(), run("other suites"), *beside.result()]
    # Alone, since a model's threads wait for each other by spinning, and so crawl on a busy machine.
    return [*steps, run("local servers")]


def main():
    started = time.monotonic()
    steps = run_all()
    timed = [match for step in steps for match in _DURATION.finditer(step.output)]
    print("== The slowest tests")
    for match in sorted(timed, key=lambda match: float(match[1]), reverse=True)[:SLOWEST]:
        print(match[0])
    print(f"\n== All steps, in {(time.monotonic() - started) / 60:.1f} minutes")
    for step in steps:
        print(step, *_FAILURE.findall(step.output), sep="\n    ")
    sys.exit(not all(step.has_passed for step in steps))


if __name__ == "__main__":
    main()
