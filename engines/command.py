"""The `command` engine: any program that reads a brief and edits files. One invocation is one iteration."""

import os
import re
import shlex
import shutil
from pathlib import Path
from typing import cast, get_args

from jinja2 import Template

from engines.contract import (
    Brief,
    ClaimKind,
    Deliver,
    Host,
    Iteration,
    Limited,
    Stream,
)
from engines.programs import ProgramEngine, ProgramSettings, crash
from engines.provider import EndpointSettings, GatewayEngine
from engines.tools import write_afresh

_HERE = Path(__file__).parent
_PROMPT = Template((_HERE / "command.j2").read_text(encoding="utf-8"), trim_blocks=True)
_CLAIM_CHARACTERS = 2_000_000  # far over what the worker keeps, so that it notices a longer claim
_CAPTURE_CHARACTERS = 100_000
_FINISH_OUTPUT = "Claim recorded. It is judged when you exit."  # finish.sh says this, and not the agent


class CommandSettings(EndpointSettings, ProgramSettings):
    claim_pattern: re.Pattern[str] | None = None


class CommandEngine(ProgramEngine[CommandSettings], GatewayEngine[CommandSettings]):
    Settings = CommandSettings

    def run(self, brief: Brief, host: Host) -> None:
        (host.scratch / "bin").mkdir()
        for name in ("finish", "capture"):
            Path(shutil.copy(_HERE / f"{name}.sh", host.scratch / "bin" / name)).chmod(0o755)
        message = None
        while True:
            prompt = _PROMPT.render(brief=brief.text, message=message, may_capture=host.may_capture)
            last_line = self._invoke(prompt, host)
            answer = host.report(Iteration(text=last_line, ended_turn=True))
            if not isinstance(answer, Deliver):
                return
            message = answer.message

    def _invoke(self, prompt: str, host: Host) -> str:
        """Run the command, pass on its claim, and return the last line that it printed."""
        command = self.settings.command
        brief_file = write_afresh(host.scratch / "brief.md", prompt)
        path = f"{host.scratch / 'bin'}{os.pathsep}{host.environment['PATH']}"
        listener = _Listener(self.settings.claim_pattern, prompt, host)
        host.log("call", shlex.join(command))
        variables = {
            "PATH": path,
            "DISPATCHER_BRIEF": str(brief_file),
            **self.settings.variables_for(host.gateway),
        }
        with host.start(command, env=variables, echo=True) as program:
            program.write(prompt, last=True)
            while program.running:
                arrived = program.read()
                for stream, text in arrived:
                    listener.on_output(stream, text)
                _answer_captures(host)
                # One that is still printing after its claim may still be working, so its grace starts again.
                if listener.collect(host.scratch / "claim") or (listener.claimed and arrived):
                    program.wind_down()
            code = program.exit().code
            if code == os.EX_TEMPFAIL and not listener.claimed:
                raise Limited(str(crash(program, "to say that its provider is unavailable")))
            if code and not listener.claimed:
                raise crash(program, "without a claim")
        return listener.last_line["stdout"] or listener.last_line["stderr"]


def _answer_captures(host: Host) -> None:
    """Pass on each text that the `capture` script has left, and write the answer for which it waits."""
    for request in sorted(host.scratch.glob("capture-*.request")):
        if request.is_file() and not request.is_symlink():
            with request.open(encoding="utf-8", errors="replace") as text:
                result = host.capture(text.read(_CAPTURE_CHARACTERS))
            answer = write_afresh(request, f"{int(result.is_error)}\n{result.text}\n")
            answer.replace(request.with_suffix(".answer"))


class _Listener:
    """Watches the output for a claim as it arrives, since only its head and tail are kept."""

    def __init__(self, pattern: re.Pattern[str] | None, prompt: str, host: Host) -> None:
        self.last_line: dict[Stream, str] = {"stdout": "", "stderr": ""}
        self.claimed = False
        self._pattern = pattern
        self._prompt_lines = {line.strip() for line in prompt.splitlines()}
        self._host = host

    def on_output(self, stream: Stream, text: str) -> None:
        own_text = text.replace(_FINISH_OUTPUT, "")
        self.last_line[stream] = own_text.rstrip().rpartition("\n")[2] or self.last_line[stream]
        if self._pattern is None:
            return
        for line in text.splitlines():
            # A program that echoes its brief has not claimed anything, whatever the item says.
            if (match := self._pattern.search(line)) and line.strip() not in self._prompt_lines:
                named = match.groupdict()
                disposition = (named.get("disposition") or "done").lower()
                self._claim(disposition, named.get("summary") or line, named.get("subject") or "")

    def collect(self, file: Path) -> bool:
        """Pass on the claim that the `finish` script has left in the file. Return whether there is one."""
        if not file.is_file() or file.is_symlink():
            return False
        with file.replace(file.with_suffix(".taken")).open(encoding="utf-8", errors="replace") as text:
            disposition, _, rest = text.read(_CLAIM_CHARACTERS).partition("\n")
        subject, _, summary = rest.rpartition("\0")
        self._claim(disposition, summary, subject)
        return self.claimed

    def _claim(self, disposition: str, summary: str, subject: str) -> None:
        if disposition in get_args(ClaimKind):
            self._host.finish(cast(ClaimKind, disposition), summary, subject)
            self.claimed = True
