"""What candidates buy: scripted agents that are right only part of the time, through `dispatcher eval`.

Each agent's luck on a fixture is drawn once, so it does the same alone as it does as a candidate.
All is run twice: with the fixture's gate alone, and under an approved test that is sound.
"""

import json
import os
import random
import subprocess
import tempfile
from pathlib import Path

from dispatcher.demo.model import ScriptStep, serving
from dispatcher.evaluation.fixture import load_suite
from tests.benchmarks.clarify import clarifier
from tests.benchmarks.finish_recovery import FINISH, apply
from tests.support.app import DISPATCHER, toml

GIVE_UP = ScriptStep(tool="finish", arguments={"disposition": "failed", "summary": "I cannot do it."})
TEAMS = {"first three": ["a", "b", "c"], "second three": ["d", "e", "f"]}


def script(fixture, agent):
    """It is right half of the time. Otherwise it gives up, or claims a wrong patch that passes the gate."""
    draw = random.Random(f"{fixture.name} {agent}")
    right = [apply(fixture.solutions / "right.patch"), FINISH]
    wrong = [apply(draw.choice(sorted(fixture.solutions.glob("wrong*")))), FINISH]
    return draw.choice([right, right, wrong, [GIVE_UP]])


def main():
    fixtures = load_suite(None)

    def script_for(request):
        brief = next(message["content"] for message in request["messages"] if message["role"] == "user")
        fixture = next(each for each in fixtures if each.settings.title in brief)
        return clarifier(fixture) if request["model"] == "clarifier" else script(fixture, request["model"])

    with tempfile.TemporaryDirectory() as folder, serving(script_for) as url:
        lanes = {}
        for team, agents in TEAMS.items():
            lanes |= {agent: {"engine": "native", "base_url": url, "model": agent} for agent in agents}
            lanes[team] = {"candidates": agents}
        command = [DISPATCHER, "eval", "--json", "--dir", ".", *(f"--lane={name}" for name in lanes)]
        lanes["clarifier"] = {"engine": "native", "base_url": url, "model": "clarifier"}
        Path(folder, "dispatcher.toml").write_text(f"concurrency = 2\nlanes = {toml(lanes)}\n")
        env = {**os.environ, "no_proxy": "127.0.0.1", "DISPATCHER_CONFIG": "dispatcher.toml"}
        plain, clarified = (
            json.loads(subprocess.check_output([*command, *flags], cwd=folder, env=env))["lanes"]
            for flags in ((), ("--clarify=clarifier",))
        )

    print("| lane | approved test | trials | passed | false done |\n|---|---|---|---|---|")
    for word, report in (("no", plain), ("yes", clarified)):
        for lane in report:
            print(f"| {lane['lane']} | {word} | {lane['trials']} | {lane['passed']} | {lane['false_done']} |")


if __name__ == "__main__":
    main()
