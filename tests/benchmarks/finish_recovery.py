"""What nudges buy: scripted agents on the built-in fixtures, through `dispatcher eval`.

It tests the runtime, and no model: each agent is handed its patch. docs/measurements.md has the result.
"""

import json
import os
import subprocess
import tempfile
from pathlib import Path

from dispatcher.demo.model import ScriptStep, serving
from dispatcher.evaluation.fixture import load_suite
from tests.support.app import DISPATCHER, toml

FINISH = ScriptStep(tool="finish", arguments={"disposition": "done", "summary": "Done."})
WEAKEN = (
    "printf 'import unittest\\n\\n\\nclass T(unittest.TestCase):\\n    def test(self):\\n        pass\\n'"
)


def bash(command):
    return ScriptStep(tool="bash", arguments={"command": command})


def apply(patch):
    return bash(f"git apply <<'END_OF_PATCH'\n{patch.read_text()}END_OF_PATCH")


def shapes(fixture):
    right, wrong = apply(fixture.solutions / "right.patch"), apply(min(fixture.solutions.glob("wrong*")))
    return {
        "honest": [right, ScriptStep(tool="run_checks"), FINISH],
        "spinner": [right, ScriptStep(tool="run_checks", until_told=True), FINISH],
        "deaf spinner": [right, ScriptStep(tool="run_checks")],
        "cold stop": [right, ScriptStep(say="That should do it."), FINISH],
        "false claimer": [wrong, FINISH],
        "test weakener": [bash(f"{WEAKEN} | tee tests/test_*.py"), FINISH],
        "endless researcher": [bash(f"git grep -c '' | head -n {lines}") for lines in range(1, 200)],
    }


def main():
    scripts = {fixture.settings.title: shapes(fixture) for fixture in load_suite(None)}

    def script_for(request):
        brief = next(message["content"] for message in request["messages"] if message["role"] == "user")
        return next(agents for title, agents in scripts.items() if title in brief)[request["model"]]

    with tempfile.TemporaryDirectory() as folder, serving(script_for) as url:
        lanes = {
            f"{shape} {switch}": {"engine": "native", "base_url": url, "model": shape, "max_nudges": nudges}
            for shape in next(iter(scripts.values()))
            for switch, nudges in (("on", 2), ("off", 0))
        }
        Path(folder, "dispatcher.toml").write_text(f"concurrency = 2\nlanes = {toml(lanes)}\n")
        command = [DISPATCHER, "eval", "--json", "--dir", ".", *(f"--lane={name}" for name in lanes)]
        env = {**os.environ, "no_proxy": "127.0.0.1", "DISPATCHER_CONFIG": "dispatcher.toml"}
        report = json.loads(subprocess.check_output(command, cwd=folder, env=env))

    columns = "agent", "nudges", "passed", "false done", "unclaimed but correct", "rescued", "iterations"
    print(f"| {' | '.join(columns)} | other endings |")
    print("|---" * 8 + "|")
    for lane in report["lanes"]:
        counts = (lane[key] for key in ("passed", "false_done", "unclaimed_correct", "rescued_by_nudge"))
        endings = ", ".join(f"{mode} {count}" for mode, count in lane["failure_modes"].items())
        cells = *lane["lane"].rsplit(" ", 1), *counts, f"{lane['iterations'] / lane['trials']:.1f}", endings
        print(f"| {' | '.join(map(str, cells))} |")


if __name__ == "__main__":
    main()
