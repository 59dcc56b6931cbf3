"""The `rusty` engine. Rusty runs its own loop and checks the gate itself, but its verdict is only a claim."""

import math
import re
import shlex
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from pydantic import Field

from engines.contract import Brief, Crashed, Failure, Host, Iteration, Unavailable, Usage
from engines.failures import Fault, classify, unavailable_for_fault
from engines.programs import (
    Command,
    Ending,
    Json,
    ProgramEngine,
    ProgramSettings,
    crash,
    json_objects,
    wait_for_ending,
)
from engines.tools import write_afresh

_OLDEST_CONTRACT = 3
_NEWEST_CONTRACT = 4
_UNLIMITED_TOKENS = 10_000_000  # it must be given some limit
_LONGEST_CHECK_SECONDS = 600
_LONGEST_BUDGET_SECONDS = 86_400
_MOST_PINS = 1000  # they travel in argv. Any beyond this are still held by the verifier
_NOT_HASHED = ".git", "target", "__pycache__", ".pytest_cache"
_MOST_HASHED_ENTRIES = 50_000
_MOST_HASHED_BYTES = 128 * 2**20
_ENDS: dict[str, Failure] = {"turn_limit": "MaxIterations", "stalled": "Loop"}


class RustySettings(ProgramSettings):
    command: Command = ("rusty",)
    model: str = Field(min_length=1)
    trust_repository: bool = False


class RustyEngine(ProgramEngine[RustySettings]):
    Settings = RustySettings
    reports = "tokens"
    takes_messages = False

    @property
    def model(self) -> str:
        return self.settings.model

    def run(self, brief: Brief, host: Host) -> None:
        self._check_contract(host)
        home = host.scratch / "rusty"
        home.mkdir()
        variables = {
            "RUSTY_NO_DOTENV": "1",
            "RUSTY_HOME": str(home),
            "RUSTY_BUDGET_LEDGER": str(host.scratch / "budget.json"),
            # Its default of 25 turns would otherwise come before the lane's cap.
            "RUSTY_GOAL_MAX_TURNS": host.environment.get("RUSTY_GOAL_MAX_TURNS", str(brief.iterations_left)),
        }
        if not self.settings.trust_repository:  # or it would start the servers in the repository's .mcp.json
            variables["RUSTY_MCP_CONFIG"] = host.environment.get("RUSTY_MCP_CONFIG", str(home / "none.json"))
        argv = [*self.settings.command, *self._flags(brief, host)]
        host.log("call", shlex.join(argv))
        with host.start(argv, env=variables, echo=True) as program:
            program.write("", last=True)
            ending = wait_for_ending(program, "stderr", {"requests", "goal"})
            if ending.report is None and ending.code:
                raise crash(program, "without its statistics")
        stats = ending.report
        host.report(_verdict(stats, ending, brief, host) if stats else Iteration(ended_turn=True))

    def _check_contract(self, host: Host) -> None:
        answer = host.spawn([*self.settings.command, "--capabilities"], timeout=60)
        contract = next(json_objects(answer.output), {}).get("contract")
        if not isinstance(contract, int) or contract < _OLDEST_CONTRACT:
            raise Unavailable(
                f"Rusty needs harness contract {_OLDEST_CONTRACT} or later, and says: {answer.output[:300]}"
            )
        if contract > _NEWEST_CONTRACT:
            host.warn(
                f"Rusty has harness contract {contract}, and the newest that is known here is "
                f"{_NEWEST_CONTRACT}. Its limits and endings may have changed their meaning."
            )

    def _flags(self, brief: Brief, host: Host) -> Iterator[str]:
        # The goal travels in argv, where a brief would be too long and open to `ps`.
        task = write_afresh(host.scratch / "brief.md", brief.text)
        yield from ("--yolo", "--memory", "off", "--agents", "off", "--mode", "standard", "--stats")
        yield from ("--model", self.settings.model, "--trajectory", str(host.scratch / "trajectory.json"))
        yield from ("--max-requests", str(brief.iterations_left))
        tokens = _UNLIMITED_TOKENS if brief.tokens_left is None else max(brief.tokens_left, 1)
        yield from ("--max-budget-tokens", str(tokens))
        seconds = max(math.ceil(host.seconds_left()), 1)
        yield from ("--budget-secs", str(min(seconds, _LONGEST_BUDGET_SECONDS)))
        yield from ("--goal", f"Read the file {task} and carry out the task that it describes.")
        if not _can_check(host.workdir):
            host.log("note", "Rusty cannot check this tree itself, so only the worker will run the gate.")
            return
        yield f"--verify={brief.gate}"
        yield f"--verify-timeout={min(math.ceil(brief.gate_timeout_seconds), _LONGEST_CHECK_SECONDS)}"
        pinned = (host.worktree / path for path in brief.pinned)
        for file in [file for file in pinned if file.is_relative_to(host.workdir)][:_MOST_PINS]:
            if file.is_file():
                yield f"--verify-file={file.relative_to(host.workdir)}"


def _can_check(workdir: Path) -> bool:
    """Return whether Rusty's own check could ever pass in this tree.

    It hashes the tree first, ignored files included, and gives up on a large one or on any symbolic link.
    Every virtual environment has such a link.
    """
    entries = size = 0
    folders = [workdir]
    while folders:
        for path in folders.pop().iterdir():
            if path.is_symlink():
                return False
            if path.name in _NOT_HASHED:
                continue
            entries += 1
            if path.is_dir():
                folders.append(path)
            else:
                size += path.stat().st_size
            if entries > _MOST_HASHED_ENTRIES or size > _MOST_HASHED_BYTES:
                return False
    return True


def _verdict(stats: Json, ending: Ending, brief: Brief, host: Host) -> Iteration:
    """Pass Rusty's usage and any claim to the host, and return the iteration to report."""
    budget = stats.get("model_budget") or {}
    end = stats.get("goal_end")
    host.charge(
        Usage(stats.get("prompt") or 0, stats.get("completion") or 0, budget.get("reported_cost_usd"))
    )
    iteration = Iteration(ended_turn=True, count=max(stats["requests"] or 1, 1))
    if stats["goal"] == "done":
        host.finish("done", f"Rusty reports the goal as done ({stats.get('goal_outcome')}).")
    elif stats["goal"] == "blocked":
        host.finish("blocked", "Rusty reports that it is blocked. Its reason is in the transcript.")
    elif budget.get("deadline_reached") or budget.get("overrun") or budget.get("denied_requests"):
        if 2 * (budget.get("retry_wait_seconds") or 0) > (budget.get("elapsed_seconds") or 0):
            raise Unavailable("Rusty spent most of its budget waiting to retry requests that had failed.")
        requests = budget.get("requests") or 0  # `attempts` also counts those that were rate limited
        requests_spent = requests >= brief.iterations_left and not budget.get("deadline_reached")
        failure: Failure = "MaxIterations" if requests_spent else "BudgetExhausted"
        return replace(iteration, failure=failure, text="Rusty spent its budget of requests, tokens or time.")
    elif end in _ENDS:
        return replace(iteration, failure=_ENDS[end], text=f"Rusty ended the goal as {end}.")
    elif ending.code == 1 or end == "error":
        return _failed_request(iteration, ending.tail)
    elif stats.get("interrupted"):
        raise Crashed("Rusty was interrupted.")
    return iteration


def _failed_request(iteration: Iteration, stderr: str) -> Iteration:
    """Return the iteration if Rusty's last error is the item's failure. Raise for any other error."""
    _, found, error = stderr.rpartition("\nerror: ")
    if not found:
        raise Crashed("Rusty ended with an error that it did not name.")
    reason = f"Rusty: {error.strip()}"
    status = re.search(r"\bHTTP (\d{3})\b", error)
    if not status and "request failed:" in error:  # no answer at all
        raise Unavailable(reason)
    fault = classify(int(status[1]) if status else None, error)
    if fault is Fault.OVERFLOW:
        return replace(iteration, failure="BudgetExhausted", text=reason)
    raise unavailable_for_fault(fault, reason, None) or Crashed(reason)
