#!/usr/bin/env python3
"""Runs mini-swe-agent as a `command` engine. Its arguments are the `mini` command line.

mini exits 0 whether it submitted or ran out of steps, so the claim is taken from its trajectory.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

PROVIDER_ERRORS = ("AuthenticationError", "PermissionDeniedError", "RateLimitError")


def called_finish(trajectory: Path) -> bool:
    return "Claim recorded. It is judged when you exit." in trajectory.read_text(encoding="utf-8")


def main(mini: list[str]) -> int:
    folder = Path(os.environ["TMPDIR"])
    task, trajectory = folder / "task.yaml", folder / "trajectory.json"
    # In a config file, because `--task` would put the brief in argv. JSON is YAML.
    task.write_text(json.dumps({"run": {"task": sys.stdin.read()}}, ensure_ascii=False), encoding="utf-8")
    trajectory.unlink(missing_ok=True)
    unattended = ["--yolo", "--exit-immediately", "--output", str(trajectory)]
    code = subprocess.call(
        [mini[0], "--config", "mini.yaml", "--config", str(task), *unattended, *mini[1:]],
        stdin=subprocess.DEVNULL,
        env={"MSWEA_CONFIGURED": "true", "MSWEA_COST_TRACKING": "ignore_errors", **os.environ},
    )
    info = json.loads(trajectory.read_bytes())["info"] if trajectory.exists() else {}
    # The model may have run `finish` itself, perhaps to say that it is blocked. That word stands.
    if info.get("exit_status") == "Submitted" and not called_finish(trajectory):
        return subprocess.call(["finish", "done", info["submission"][:4000] or "mini-swe-agent submitted."])
    return os.EX_TEMPFAIL if info.get("exit_status") in PROVIDER_ERRORS else code


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
