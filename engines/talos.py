"""The `talos` engine. Talos runs its own loop and checks the gate itself, but its verdict is only a claim."""

import json
import math
import re
import shlex
from dataclasses import replace

from engines.contract import Brief, Crashed, Failure, Host, Iteration, Limited
from engines.programs import Command, Json, ProgramEngine, ProgramSettings, crash, final_report

_MODES: dict[str, Failure] = {
    "BudgetExhausted": "BudgetExhausted",
    "FinishDiscipline": "FinishDiscipline",
    "Loop": "Loop",
    "PersistentToolError": "Loop",
    "StoppedWithoutFinish": "StoppedWithoutFinish",
}
_NO_CHANGE = {30: "found the task already satisfied", 40: "answered without making a change"}


class TalosSettings(ProgramSettings):
    command: Command = ("talos",)


class TalosEngine(ProgramEngine[TalosSettings]):
    Settings = TalosSettings
    takes_messages = False

    def run(self, brief: Brief, host: Host) -> None:
        task = {
            "title": brief.title,
            "description": brief.text,
            "acceptance_criteria": brief.criteria,
            "files_to_modify": [_file(line) for line in brief.files],
            "gate_command": brief.gate,
        }
        offload = host.scratch / "offload"
        offload.mkdir()
        flags = {
            "--workspace": host.workdir,
            "--task-id": re.sub(r"^-|[^\w-]", "_", brief.item_id),
            "--attempt": brief.attempt,
            "--max-iterations": brief.iterations_left,
            "--gate-timeout-secs": math.ceil(brief.gate_timeout_seconds),
            "--wall-clock-secs": max(math.ceil(host.seconds_left()), 1),
            # Its default store is keyed by task, so a second run would overwrite the first.
            "--run-store": host.scratch / "runs.sqlite",
            "--offload-dir": offload,
        }
        argv = [*self.settings.command, "run", *(str(part) for flag in flags.items() for part in flag)]
        host.log("call", shlex.join(argv))
        with host.start(argv, echo=True) as program:
            program.write(json.dumps(task), last=True)
            summary, code = final_report(program, "stdout", {"outcome", "disposition"})
            if summary is None and code:
                raise crash(program, "without a summary")
        host.report(_verdict(summary, code, host) if summary else Iteration(ended_turn=True))


def _file(line: str) -> Json:
    """Turn a line such as "paging.py: stop one row earlier" into Talos's entry, which needs both keys."""
    path, _, change = line.partition(": ")
    return {"path": path.strip("`"), "change": change or "As the task needs."}


def _verdict(summary: Json, code: int | None, host: Host) -> Iteration:
    """Pass any claim in Talos's summary to the host, and return the iteration to report."""
    iteration = Iteration(ended_turn=True, count=max(int(summary.get("iterations") or 1), 1))
    match summary:
        case {"outcome": "BackendError"} | {"disposition": {"Failed": {"mode": "TransientInfra"}}}:
            # It does not say which kind of trouble its provider had, and all kinds call for a pause.
            raise Limited(
                f"Talos could not use its model: {json.dumps(summary['disposition'])}", guessed=True
            )
        case _ if code in _NO_CHANGE:
            host.finish("answered", f"Talos {_NO_CHANGE[code]}: {json.dumps(summary['disposition'])}")
        case {"disposition": {"Done": {"summary": text}}}:
            host.finish("done", str(text))
        case {"disposition": {"Blocked": {"decision_needed": question}}}:
            host.finish("blocked", str(question))
        case {"outcome": outcome, "disposition": {"Failed": {"mode": str(mode), "summary": text}}} if (
            mode in _MODES
        ):
            # Its BudgetExhausted covers the iteration cap too.
            failure = "MaxIterations" if outcome == "MaxIterations" else _MODES[mode]
            return replace(iteration, text=str(text), failure=failure)
        case _:
            raise Crashed(f"Talos gave a verdict that is not known here: {json.dumps(summary)}")
    return iteration
