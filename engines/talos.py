"""The `talos` engine. Talos runs its own loop and checks the gate itself, but its verdict is only a claim."""

import json
import math
import re
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

from engines.contract import Brief, Crashed, Failure, Host, Iteration, Limited, Unavailable
from engines.failures import unavailable_for
from engines.programs import Command, Json, ProgramEngine, ProgramSettings, crash, wait_for_ending

_LAUNCHER = Path(__file__).with_name("talos.sh")
_MODES: dict[str, Failure] = {
    "BudgetExhausted": "BudgetExhausted",
    "FinishDiscipline": "FinishDiscipline",
    "Loop": "Loop",
    "PersistentToolError": "Loop",
    "StoppedWithoutFinish": "StoppedWithoutFinish",
    "Truncated": "BudgetExhausted",  # a reply was cut off at its limit of tokens
}
# Its summary of a failed request is an enum as Rust prints it, such as `Terminal { kind: Auth, ... }`.
_BACKEND_ERROR = re.compile(r"backend error: (\w+)(?: \{ kind: (\w+))?")
_NO_CHANGE = {30: "found the task already satisfied", 40: "answered without making a change"}


class TalosSettings(ProgramSettings):
    command: Command = ("talos",)


class TalosEngine(ProgramEngine[TalosSettings]):
    Settings = TalosSettings
    takes_messages = False

    def run(self, brief: Brief, host: Host) -> None:
        shell = host.scratch / "shell"
        shell.mkdir()
        task = {
            "title": brief.title,
            "description": brief.text,
            "acceptance_criteria": brief.criteria,
            "files_to_modify": [_file(line) for line in brief.files],
            # It runs the gate with /bin/sh, and so not with the launcher's `sh`.
            "gate_command": f". {shlex.quote(str(shell / 'environment'))}; {brief.gate}",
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
        launcher = "/bin/sh", str(shutil.copy(_LAUNCHER, host.scratch)), str(shell)
        with host.start([*launcher, *argv], echo=True) as program:
            program.write(json.dumps(task), last=True)
            ending = wait_for_ending(program, "stdout", {"outcome", "disposition"})
            if ending.report is None and ending.code:
                raise crash(program, "without a summary")
        summary = ending.report
        host.report(_verdict(summary, ending.code, host) if summary else Iteration(ended_turn=True))


def _file(line: str) -> Json:
    """Turn a line such as "paging.py: stop one row earlier" into Talos's entry, which needs both keys."""
    path, _, change = line.partition(": ")
    return {"path": path.strip("`"), "change": change or "As the task needs."}


def _verdict(summary: Json, code: int | None, host: Host) -> Iteration:
    """Pass any claim in Talos's summary to the host, and return the iteration to report."""
    iteration = Iteration(ended_turn=True, count=max(int(summary.get("iterations") or 1), 1))
    match summary:
        case {"outcome": "BackendError", "disposition": {"Failed": {"summary": str(text)}}}:
            if error := _backend_error(text):
                raise error
            return replace(
                iteration, text="Talos's conversation outgrew its model's window.", failure="BudgetExhausted"
            )
        case {"disposition": {"Failed": {"mode": "TransientInfra", "summary": text}}}:
            raise Unavailable(f"Talos could not use its model: {text}", guessed=True)
        case _ if code in _NO_CHANGE:
            host.finish("answered", f"Talos {_NO_CHANGE[code]}: {json.dumps(summary['disposition'])}")
        case {"disposition": {"Done": {"summary": text}}}:
            host.finish("done", str(text))
        case {"disposition": {"Blocked": {"decision_needed": question}}}:
            host.finish("blocked", str(question))
        case {"outcome": "MaxIterations", "disposition": {"Failed": {"summary": text}}}:
            return replace(iteration, text=str(text), failure="MaxIterations")  # its mode is BudgetExhausted
        case {"disposition": {"Failed": {"mode": str(mode), "summary": text}}} if mode in _MODES:
            return replace(iteration, text=str(text), failure=_MODES[mode])
        case {"disposition": {"Failed": {"mode": mode, "summary": text}}}:
            return replace(iteration, text=f"Talos failed as {mode}: {text}", failure="StoppedWithoutFinish")
        case _:
            raise Crashed(f"Talos gave a verdict that is not known here: {json.dumps(summary)}")
    return iteration


def _backend_error(text: str) -> Exception | None:
    """Return the error for a request that has failed, or None if it was only too long for the model."""
    reason = f"Talos could not use its model: {text}"
    parsed = _BACKEND_ERROR.match(text)
    match parsed.groups() if parsed else ():
        case "ContextLengthExceeded", _:
            return None
        case _, "Auth" | "RateLimit":
            return Limited(reason)
        case ("Transient", _) | (_, "UnknownModel"):
            return Unavailable(reason)
    return unavailable_for(None, reason) or Crashed(reason)
