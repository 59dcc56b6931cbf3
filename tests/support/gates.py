"""Running a gate in a folder as the worker does, without a repository or a sandbox."""

import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from dispatcher.domain.test_report import TestReport
from dispatcher.test_runners import ask_for_reports, read_reports
from dispatcher.test_runners.contract import GateCommand


@dataclass
class GateRun:
    code: int
    output: str
    report: TestReport | None

    @property
    def statuses(self):
        return {each.name: each.status for each in self.report.outcomes}


def write_files(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def run_gate(root, gate, *, env=(), only=(), patterns=(), asks=True, workdir=""):
    """With `asks` false, the gate runs as it does in a person's clone."""
    env = {name: os.environ[name] for name in ("PATH", "HOME")} | dict(env)
    with tempfile.TemporaryDirectory(dir=root.parent) as folder:
        command = GateCommand(gate, root, Path(folder), env, tuple(only), tuple(patterns), workdir)
        env = ask_for_reports(command) if asks else env
        done = subprocess.run(["sh", "-c", gate], cwd=root / workdir, env=env, capture_output=True, text=True)
        output = done.stdout + done.stderr
        return GateRun(done.returncode, output, read_reports(command, output))
