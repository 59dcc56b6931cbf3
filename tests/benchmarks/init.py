"""Run `init` and then `doctor` on each of some checkouts, with no edit and no model.

    make benchmark OF=init ARGS="--logs /tmp/init ~/checkouts/*"

Each is cloned first, so nothing is written to it. A project is green if `init` says that its gate passed the
trial, and `doctor` then finds the gate green and fails no check.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
import tomllib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

SCRIPT_LANE = '[lanes.script]\nengine = "command"\ncommand = ["true"]\n'


@dataclass(frozen=True)
class Measurement:
    name: str
    cause: str | None  # why it is not green
    tests: str
    gate_lines: int
    seconds: float

    def __str__(self):
        verdict = f"NOT GREEN: {self.cause}" if self.cause else "green"
        return f"{self.name:20} {self.seconds:4.0f} s  {self.gate_lines} lines  {self.tests:42} {verdict}"


def measure(checkout, logs):
    with tempfile.TemporaryDirectory(prefix="init-benchmark-") as folder:
        clone = Path(folder, checkout.name)
        subprocess.run(["git", "clone", "--quiet", checkout, clone], check=True)
        env = os.environ | {"XDG_STATE_HOME": f"{folder}/state"}
        log = logs / f"{checkout.name}.log"

        def dispatcher(*arguments):
            with log.open("a") as file:
                streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": file}
                said = subprocess.run(["dispatcher", *arguments], cwd=clone, env=env, text=True, **streams)
                file.write(said.stdout)
            return said.stdout

        log.write_text("")
        started = time.monotonic()
        said = dispatcher("init", "--model", "unused")
        seconds = time.monotonic() - started
        if "In the sandbox, " not in said:
            cause = next((line for line in said.splitlines() if line.startswith("No candidate")), "no trial")
            return Measurement(checkout.name, cause, "", 0, seconds)

        # `doctor` would ask the lane's model for a tool call. Only the project's table is measured.
        config = clone / "dispatcher.toml"
        config.write_text(config.read_text().partition("\n[lanes.")[0] + f"\n{SCRIPT_LANE}")
        (project,) = tomllib.loads(config.read_text())["projects"].values()
        checks = json.loads(dispatcher("doctor", "--json"))["checks"]
    by_kind = {each["check"].split()[0]: each for each in checks}
    bad = [
        each
        for each in checks
        if each["level"] == "fail" or (each is by_kind.get("gate") and each["level"] != "ok")
    ]
    cause = f"doctor: {bad[0]['detail'].splitlines()[0]}" if bad else None
    tests = by_kind.get("tests", {}).get("detail", "").partition(".")[0]
    return Measurement(checkout.name, cause, tests, len(project["gate"].strip().splitlines()), seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("checkouts", nargs="+", type=lambda path: Path(path).resolve())
    parser.add_argument("--logs", type=Path, required=True, help="a folder for what each command said")
    parser.add_argument("--jobs", type=int, default=1, help="projects at a time")
    arguments = parser.parse_args()
    arguments.logs.mkdir(parents=True, exist_ok=True)

    def measure_and_print(checkout):
        print(measurement := measure(checkout, arguments.logs), flush=True)
        return measurement

    with ThreadPoolExecutor(arguments.jobs) as pool:
        measurements = list(pool.map(measure_and_print, arguments.checkouts))
    print(f"\n{sum(not each.cause for each in measurements)} of {len(measurements)} are green")


if __name__ == "__main__":
    main()
