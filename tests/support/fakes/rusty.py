"""A stand-in for Rusty at harness contract 4, written from its documented interface. It is not Rusty.

Unlike the real one it believes its model, so that a false verdict reaches the worker.
"""

import argparse
import json
import os
import re
import sys
from pathlib import Path

from agent import work

if sys.argv[1:] == ["--capabilities"]:
    print(json.dumps({"contract": 4}))
    sys.exit()

parser = argparse.ArgumentParser()
for flag in ("yolo", "stats"):
    parser.add_argument(f"--{flag}", action="store_true", required=True)
for flag in ("memory", "agents", "mode", "model", "trajectory", "goal", "verify"):
    parser.add_argument(f"--{flag}", required=True)
for flag in ("max-requests", "max-budget-tokens", "budget-secs", "verify-timeout"):
    parser.add_argument(f"--{flag}", type=int, required=True)
parser.add_argument("--verify-file", type=Path, action="append", default=[])
flags = parser.parse_args()
assert (
    min(flags.max_requests, flags.max_budget_tokens, flags.budget_secs) > 0
    and 1 <= flags.verify_timeout <= 600
)
assert all(file.is_file() and not file.is_absolute() and not file.is_symlink() for file in flags.verify_file)
assert os.environ["RUSTY_NO_DOTENV"] == "1" and not any(Path(os.environ["RUSTY_HOME"]).iterdir())

ending = work(Path(re.search(r"/\S+", flags.goal)[0]).read_text(), flags.verify, flags.max_requests)
goal, goal_end, code = {
    "done": ("done", "done", 0),
    "blocked": ("blocked", "blocked", 2),
    "failed": ("open", "stalled", 2),
    "repeating": ("open", "stalled", 2),
    "stopped": ("open", "paused", 2),
    "cap": ("open", "error", 1),
    "provider": ("open", "error", 1),
}[ending.how]
print(ending.text)
budget = {"attempts": ending.requests, "denied_requests": int(ending.how == "cap"), "reported_cost_usd": None}
stats = {"requests": ending.requests, "prompt": 100 * ending.requests, "completion": 20 * ending.requests}
print(json.dumps({**stats, "goal": goal, "goal_end": goal_end, "model_budget": budget}), file=sys.stderr)
sys.exit(code)
