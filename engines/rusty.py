"""The `rusty` engine. Rusty runs its own loop and checks the gate itself, but its verdict is only a claim."""

import math
import re
import shlex
from collections.abc import Iterator
from dataclasses import replace

from pydantic import Field

from engines.contract import (
    Brief,
    Crashed,
    Failure,
    Host,
    Iteration,
    Limited,
    Unavailable,
    Usage,
)
from engines.programs import Command, Json, ProgramEngine, ProgramSettings, crash, final_report
from engines.tools import write_afresh

_CONTRACT = 4
_UNLIMITED_TOKENS = 10_000_000  # it must be given some limit
_LONGEST_CHECK_SECONDS = 600
_MOST_PINS = 1000  # they travel in argv. Any beyond this are still held by the verifier
_ENDS: dict[str, Failure] = {"turn_limit": "MaxIterations", "stalled": "Loop"}


class RustySettings(ProgramSettings):
    command: Command = ("rusty",)
    model: str = Field(min_length=1)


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
        argv = [*self.settings.command, *self._flags(brief, host)]
        host.log("call", shlex.join(argv))
        with host.start(argv, env=variables, echo=True) as program:
            program.write("", last=True)
            stats, code = final_report(program, "stderr", {"requests", "goal"})
            if stats is None and code:
                raise crash(program, "without its statistics")
        host.report(_verdict(stats, code, brief, host) if stats else Iteration(ended_turn=True))

    def _check_contract(self, host: Host) -> None:
        answer = host.spawn([*self.settings.command, "--capabilities"], timeout=60)
        # Only that there is a contract number is documented, and not its key.
        numbers = re.findall(r'"\w*contract\w*"\s*:\s*(\d+)', answer.output)
        if answer.code != 0 or any(int(number) < _CONTRACT for number in numbers):
            raise Unavailable(
                f"Rusty must have harness contract {_CONTRACT}, and says: {answer.output[:300]}"
            )

    def _flags(self, brief: Brief, host: Host) -> Iterator[str]:
        # The goal travels in argv, where a brief would be too long and open to `ps`.
        task = write_afresh(host.scratch / "brief.md", brief.text)
        yield from ("--yolo", "--memory", "off", "--agents", "off", "--mode", "standard", "--stats")
        yield from ("--model", self.settings.model, "--trajectory", str(host.scratch / "trajectory.json"))
        yield from ("--max-requests", str(brief.iterations_left))
        tokens = _UNLIMITED_TOKENS if brief.tokens_left is None else max(brief.tokens_left, 1)
        yield from ("--max-budget-tokens", str(tokens))
        yield from ("--budget-secs", str(max(math.ceil(host.seconds_left()), 1)))
        yield from ("--goal", f"Read the file {task} and carry out the task that it describes.")
        yield from ("--verify", brief.gate)
        yield from (
            "--verify-timeout",
            str(min(math.ceil(brief.gate_timeout_seconds), _LONGEST_CHECK_SECONDS)),
        )
        pinned = (host.worktree / path for path in brief.pinned)
        for file in [file for file in pinned if file.is_relative_to(host.workdir)][:_MOST_PINS]:
            if file.is_file() and not file.is_symlink():
                path = str(file.relative_to(host.workdir))
                yield from ("--verify-file", f"./{path}" if path.startswith("-") else path)


def _verdict(stats: Json, code: int | None, brief: Brief, host: Host) -> Iteration:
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
        attempts = budget.get("attempts") or 0
        requests_spent = attempts >= brief.iterations_left and not budget.get("deadline_reached")
        failure: Failure = "MaxIterations" if requests_spent else "BudgetExhausted"
        return replace(iteration, failure=failure, text="Rusty spent its budget of requests, tokens or time.")
    elif end in _ENDS:
        return replace(iteration, failure=_ENDS[end], text=f"Rusty ended the goal as {end}.")
    elif code == 1 or end == "error":  # with budget left, that is its provider
        raise Limited("Rusty could not use its model. Its output is in the transcript.", guessed=True)
    elif stats.get("interrupted"):
        raise Crashed("Rusty was interrupted.")
    return iteration
