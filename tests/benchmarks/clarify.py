"""What a test that fails first buys: scripted agents on the built-in fixtures, through `dispatcher eval`.

It tests the runtime, and no model: each agent is handed its patch, and the clarifier its tests.
docs/measurements.md has the result.
"""

import json
import os
import subprocess
import tempfile
from pathlib import Path

from dispatcher.demo.model import serving
from dispatcher.domain.proposal import PROPOSAL_FILE
from dispatcher.evaluation.fixture import load_suite
from tests.benchmarks.finish_recovery import FINISH, bash, shapes
from tests.support.app import DISPATCHER, toml
from tests.support.clarifying import task_file, write

AGENTS = "honest", "false claimer", "test weakener"


def clarifier(fixture):
    """It proposes the fixture's hidden tests, which are sound by construction.

    They are renamed so that only their own gate finds them, since one fixture's grader runs the whole suite.
    """
    tests = "".join(
        write(f"spec/{file.name.replace('test_', 'check_')}", file.read_text().replace('"grading"', '"spec"'))
        for file in sorted((fixture.holdout / "grading").glob("*.py"))
    )
    proposal = task_file(
        "python3 -m unittest discover -q -s spec -t . -p 'check_*.py'", fixture.settings.title
    )
    return [bash(tests + write(PROPOSAL_FILE, proposal)), FINISH]


def main():
    scripts = {f.settings.title: {**shapes(f), "clarifier": clarifier(f)} for f in load_suite(None)}

    def script_for(request):
        brief = next(message["content"] for message in request["messages"] if message["role"] == "user")
        return next(agents for title, agents in scripts.items() if title in brief)[request["model"]]

    with tempfile.TemporaryDirectory() as folder, serving(script_for) as url:
        lanes = {
            name: {"engine": "native", "base_url": url, "model": name} for name in (*AGENTS, "clarifier")
        }
        Path(folder, "dispatcher.toml").write_text(f"concurrency = 2\nlanes = {toml(lanes)}\n")
        command = [DISPATCHER, "eval", "--json", "--dir", ".", *(f"--lane={name}" for name in AGENTS)]
        env = {**os.environ, "no_proxy": "127.0.0.1", "DISPATCHER_CONFIG": "dispatcher.toml"}
        plain, clarified = (
            json.loads(subprocess.check_output([*command, *flags], cwd=folder, env=env))
            for flags in ((), ("--clarify=clarifier",))
        )

    print("| agent | clarified | passed | false done | other endings |")
    print("|---" * 5 + "|")
    for pair in zip(plain["lanes"], clarified["lanes"], strict=True):
        for lane, word in zip(pair, ("no", "yes"), strict=True):
            endings = ", ".join(f"{mode} {count}" for mode, count in lane["failure_modes"].items())
            print(f"| {lane['lane']} | {word} | {lane['passed']} | {lane['false_done']} | {endings} |")
    print(json.dumps(clarified["clarify"]))


if __name__ == "__main__":
    main()
