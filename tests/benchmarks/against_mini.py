"""The same 20 scripted steps under the native engine and under mini-swe-agent, each as a whole process."""

import os
import subprocess
import time
from statistics import median

import psutil

from tests.benchmarks.overhead import shop_of
from tests.support.app import DISPATCHER
from tests.support.engine_setups import AGENTS, KEY
from tests.support.scripted_model import ScriptedModel, bash, finish

STEPS = [
    bash(f"echo {number} >> answer.txt" if number % 4 == 3 else f"grep -c {number} src/0/0/{number}.txt; ls")
    for number in range(19)
]


def measure(model, last_step, argv, **options):
    """Seconds, and the largest sum of resident sizes in its tree of processes, sampled 20 times a second."""
    model.script(*STEPS, last_step)
    started, peak = time.perf_counter(), 0
    process = psutil.Popen(
        argv, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options
    )
    while process.poll() is None:
        try:
            # A child that has not yet become its program shares every page of its parent.
            family = {
                tuple(p.cmdline()): p.memory_info().rss for p in (*process.children(recursive=True), process)
            }
            peak = max(peak, sum(family.values()))
            process.wait(0.05)
        except psutil.Error:
            continue
    assert (process.wait(), len(model.requests)) == (0, 20)
    return time.perf_counter() - started, peak / 2**20


def main():
    with shop_of(50) as app, ScriptedModel() as model:
        app.settings["lanes"] = {"local": {"engine": "native", "base_url": model.url, "model": "scripted"}}
        mini = [
            AGENTS / "mini/bin/mini",
            "--yolo",
            "--exit-immediately",
            "--model",
            "openai/scripted",
            "--task",
            "Fix",
        ]
        env = {
            **{name: os.environ[name] for name in ("PATH", "HOME")},
            "OPENAI_BASE_URL": model.url,
            "OPENAI_API_KEY": KEY,
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
            "MSWEA_CONFIGURED": "true",
            "MSWEA_COST_TRACKING": "ignore_errors",
        }
        results = {"mini-swe-agent": [], "off": [], "bubblewrap": []}
        for _ in range(6):
            submit = bash("echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT")
            results["mini-swe-agent"].append(measure(model, submit, mini, cwd=app.repo, env=env))
            for sandbox in ("off", "bubblewrap"):
                app.settings["sandbox"] = sandbox
                results[sandbox].append(
                    measure(model, finish(), [DISPATCHER, "run", app.add()], cwd=app.root)
                )
    medians = {
        name: [median(column) for column in zip(*runs[1:], strict=True)] for name, runs in results.items()
    }
    their_seconds, their_mb = medians["mini-swe-agent"]
    for name, (seconds, mb) in medians.items():
        print(
            f"{name:<16}{seconds:6.2f} s {seconds / their_seconds:5.2f}x {mb:6.0f} MB {mb / their_mb:5.2f}x"
        )


if __name__ == "__main__":
    main()
