"""What candidates buy: scripted agents that are right only part of the time, through `dispatcher eval`.

Each agent's luck on a fixture is drawn once, so it does the same alone as it does as a candidate.
All is run three times: with the fixture's gate alone, with agents that write tests of their own, and under an
approved test that is sound.
"""

import json
import os
import random
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from dispatcher.demo.model import ScriptStep, serving
from dispatcher.evaluation.fixture import load_suite
from tests.benchmarks.clarify import clarifier
from tests.benchmarks.finish_recovery import FINISH, apply, bash
from tests.support.app import DISPATCHER, toml
from tests.support.clarifying import write

GIVE_UP = ScriptStep(tool="finish", arguments={"disposition": "failed", "summary": "I cannot do it."})
TEAMS = {"first three": ["a", "b", "c"], "second three": ["d", "e", "f"]}


def own_tests(fixture, draw):
    """Return steps that write a random half of the hidden tests, and leave out those that the patch fails.

    A wrong agent's tests miss its mistake, or it would have mended that.
    """
    if fixture.settings.pins:  # these fixtures take no new tests, or ask for nothing else
        return []
    (file,) = (fixture.holdout / "grading").glob("test_*.py")
    text = re.sub("def test_", lambda _: draw.choice(["def test_", "def _"]), file.read_text())
    failing = r"python3 -B -m unittest tests.test_own 2>&1 | sed -En 's/^(FAIL|ERROR): (\w+).*/\2/p'"
    leave_out = f'for name in $({failing}); do sed -i "s/def $name(/def _$name(/" tests/test_own.py; done'
    return [bash(write("tests/test_own.py", text) + leave_out)]


def script(fixture, agent, *, writes_tests):
    """It is right half of the time. Otherwise it gives up, or claims a wrong patch that passes the gate."""
    draw = random.Random(f"{fixture.name} {agent}")
    right = fixture.solutions / "right.patch"
    wrong = draw.choice(sorted(fixture.solutions.glob("wrong*")))
    if not (patch := draw.choice([right, right, wrong, None])):
        return [GIVE_UP]
    return [apply(patch), *(own_tests(fixture, draw) if writes_tests else []), FINISH]


def main():
    fixtures = load_suite(None)

    def script_for(request):
        brief = next(message["content"] for message in request["messages"] if message["role"] == "user")
        fixture = next(each for each in fixtures if each.settings.title in brief)
        if request["model"] == "clarifier":
            return clarifier(fixture)
        return script(fixture, request["model"], writes_tests=tests == "their own")

    with tempfile.TemporaryDirectory() as folder, serving(script_for) as url:
        lanes = {}
        for team, agents in TEAMS.items():
            lanes |= {agent: {"engine": "native", "base_url": url, "model": agent} for agent in agents}
            lanes[team] = {"candidates": agents}
        command = [DISPATCHER, "eval", "--json", "--dir", ".", *(f"--lane={name}" for name in lanes)]
        lanes["clarifier"] = {"engine": "native", "base_url": url, "model": "clarifier"}
        Path(folder, "dispatcher.toml").write_text(f"concurrency = 2\nlanes = {toml(lanes)}\n")
        env = {**os.environ, "no_proxy": "127.0.0.1", "DISPATCHER_CONFIG": "dispatcher.toml"}
        print("| lane | new tests | trials | passed | false done |\n|---|---|---|---|---|")
        for tests in sys.argv[1:] or ("none", "their own", "approved"):
            flags = ["--clarify=clarifier"] if tests == "approved" else []
            for lane in json.loads(subprocess.check_output([*command, *flags], cwd=folder, env=env))["lanes"]:
                cells = lane["lane"], tests, lane["trials"], lane["passed"], lane["false_done"]
                print("|", " | ".join(map(str, cells)), "|")


if __name__ == "__main__":
    main()
