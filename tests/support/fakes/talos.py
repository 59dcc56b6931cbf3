"""A stand-in for Talos 0.9, written from its source. It is not Talos.

Unlike the real one it believes its model, so that a false verdict reaches the worker.
"""

import argparse
import json
import os
import sys

from agent import work

parser = argparse.ArgumentParser()
parser.add_argument("command", choices=["run"])
for flag in ("workspace", "task-id", "run-store", "offload-dir"):
    parser.add_argument(f"--{flag}", required=True)
for flag in ("attempt", "max-iterations", "gate-timeout-secs", "wall-clock-secs"):
    parser.add_argument(f"--{flag}", type=int, required=True)
flags, task = parser.parse_args(), json.load(sys.stdin)
assert set(task) == {"title", "description", "acceptance_criteria", "files_to_modify", "gate_command"}
assert all(set(file) == {"path", "change"} for file in task["files_to_modify"])
os.chdir(flags.workspace)

cleared = {"TERM": "dumb", "PATH": os.environ["PATH"], "HOME": os.environ["HOME"]}
ending = work(task["description"], task["gate_command"], flags.max_iterations, cleared)
outcome, mode, code = {
    "done": ("Finished", None, 0),
    "blocked": ("Finished", None, 10),
    "failed": ("Finished", "Loop", 20),
    "repeating": ("Finished", "FinishDiscipline", 20),
    "stopped": ("StoppedWithoutFinish", "StoppedWithoutFinish", 20),
    "cap": ("MaxIterations", "BudgetExhausted", 20),
    "provider": ("BackendError", "TransientInfra" if ending.status == 429 else "PersistentToolError", 1),
}[ending.how]
if ending.how == "provider":
    kind = "Auth" if ending.status == 401 else "BadRequest"
    error = f"Terminal {{ kind: {kind}, message: {json.dumps(ending.text)} }}"
    if ending.status == 429:
        error = "Transient { kind: RateLimit, retry_after: None }"
    elif "context length" in ending.text:
        error = "ContextLengthExceeded"
    ending.text = f"backend error: {error}"
disposition = {
    "done": {"Done": {"summary": ending.text, "verification": {"Checks": {"passed": True}}}},
    "blocked": {"Blocked": {"decision_needed": ending.text}},
}.get(ending.how, {"Failed": {"mode": mode, "summary": ending.text}})
summary = {"outcome": outcome, "disposition": disposition, "run_id": "1", "record_path": flags.run_store}
print(json.dumps({**summary, "iterations": ending.requests}))
sys.exit(code)
