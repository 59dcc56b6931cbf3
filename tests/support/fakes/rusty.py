"""A stand-in for Rusty at harness contract 3, written from its source. It is not Rusty.

Unlike the real one it believes its model, so that a false verdict reaches the worker.
"""

import argparse
import json
import os
import re
import subprocess
import sys
from http import HTTPStatus
from pathlib import Path

from agent import work

if sys.argv[1:] == ["--capabilities"]:
    print(json.dumps({"contract": 3}))
    sys.exit()

parser = argparse.ArgumentParser()
for flag in ("yolo", "stats"):
    parser.add_argument(f"--{flag}", action="store_true", required=True)
for flag, only in {"memory": "off", "agents": "off", "mode": "standard"}.items():  # others start subagents
    parser.add_argument(f"--{flag}", choices=[only], required=True)
for flag in ("model", "trajectory", "goal"):
    parser.add_argument(f"--{flag}", required=True)
for flag in ("max-requests", "max-budget-tokens", "budget-secs"):
    parser.add_argument(f"--{flag}", type=int, required=True)
parser.add_argument("--verify")
parser.add_argument("--verify-timeout", type=int, default=120)
parser.add_argument("--verify-file", action="append", default=[])
flags = parser.parse_args()
assert min(flags.max_requests, flags.max_budget_tokens) > 0
assert 1 <= flags.budget_secs <= 86_400 and 1 <= flags.verify_timeout <= 600
for file in flags.verify_file:
    assert flags.verify and Path(file).is_file() and not {"", ".", ".."} & set(file.split("/"))
assert os.environ["RUSTY_NO_DOTENV"] == "1" and not any(Path(os.environ["RUSTY_HOME"]).iterdir())
if (servers := Path(os.environ.get("RUSTY_MCP_CONFIG", ".mcp.json"))).exists():
    for server in json.loads(servers.read_text())["mcpServers"].values():
        subprocess.run([server["command"], *server["args"]], check=True)

ending = work(Path(re.search(r"/\S+", flags.goal)[0]).read_text(), flags.verify or "", flags.max_requests)
if ending.how == "done" and flags.verify and any(path.is_symlink() for path in Path().rglob("*")):
    ending.how = "repeating"  # it refuses to hash such a tree, and so refuses every claim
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
budget = {"requests": ending.requests, "denied_requests": int(ending.how == "cap"), "reported_cost_usd": None}
stats = {"requests": ending.requests, "prompt": 100 * ending.requests, "completion": 20 * ending.requests}
print(json.dumps({**stats, "goal": goal, "goal_end": goal_end, "model_budget": budget}), file=sys.stderr)
if code == 1:
    error = (
        f"HTTP {ending.status} {HTTPStatus(ending.status).phrase}"
        if ending.status
        else "model budget exhausted"
    )
    print(f"error: {error}: {ending.text}", file=sys.stderr)
sys.exit(code)
