"""The `command` engine: any program that reads a brief and edits files. One invocation is one iteration."""

import os
import re
import shlex
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import cast, get_args

from jinja2 import Template
from pydantic import Field

from engines.contract import (
    Brief,
    ClaimKind,
    Crashed,
    Deliver,
    Engine,
    EngineSettings,
    Host,
    Iteration,
    Stream,
    Unavailable,
)

_HERE = Path(__file__).parent
_PROMPT = Template((_HERE / "command.j2").read_text(encoding="utf-8"), trim_blocks=True)
_CLAIM_BYTES = 100_000


class CommandSettings(EngineSettings):
    command: tuple[str, ...] = Field(min_length=1)
    claim_pattern: re.Pattern[str] | None = None


class CommandEngine(Engine[CommandSettings]):
    Settings = CommandSettings

    def preflight(self, environment: Mapping[str, str]) -> None:
        program = self.settings.command[0]
        if not shutil.which(program, path=environment["PATH"]):
            raise Unavailable(f"{program!r} is not an executable program. Install it, or correct `command`")

    def run(self, brief: Brief, host: Host) -> None:
        (host.scratch / "bin").mkdir()
        Path(shutil.copy(_HERE / "finish.sh", host.scratch / "bin" / "finish")).chmod(0o755)
        message = None
        while True:
            last_line = self._invoke(_PROMPT.render(brief=brief.text, message=message), host)
            answer = host.report(Iteration(text=last_line, ended_turn=True))
            if not isinstance(answer, Deliver):
                return
            message = answer.message

    def _invoke(self, prompt: str, host: Host) -> str:
        """Run the command, pass on its claim, and return the last line that it printed."""
        command, brief_file = self.settings.command, host.scratch / "brief.md"
        brief_file.write_text(prompt, encoding="utf-8")
        path = f"{host.scratch / 'bin'}{os.pathsep}{host.environment['PATH']}"
        listener = _Listener(self.settings.claim_pattern, prompt)
        host.log("call", shlex.join(command))
        try:
            result = host.spawn(
                command,
                stdin=prompt,
                env={"PATH": path, "DISPATCHER_BRIEF": str(brief_file)},
                on_output=listener.hear,
                echo=True,
            )
        finally:  # the wall clock may end a program that has claimed and then hangs
            if claim := _collect_claim(host.scratch / "claim") or listener.claim:
                host.finish(*claim)
        if result.code and not claim:
            raise Crashed(f"{command[0]} exited {result.code} without a claim:\n{result.output[-1500:]}")
        return listener.last_line["stdout"] or listener.last_line["stderr"]


def _collect_claim(file: Path) -> tuple[ClaimKind, str] | None:
    if not file.is_file():
        return None
    with file.open(encoding="utf-8", errors="replace") as text:
        disposition, _, summary = text.read(_CLAIM_BYTES).partition("\n")
    file.unlink()
    return _claim(disposition, summary)


def _claim(disposition: str, summary: str) -> tuple[ClaimKind, str] | None:
    return (cast(ClaimKind, disposition), summary) if disposition in get_args(ClaimKind) else None


class _Listener:
    """Follows the output as it goes by, since only its head and tail are kept."""

    def __init__(self, pattern: re.Pattern[str] | None, prompt: str) -> None:
        self.last_line: dict[Stream, str] = {"stdout": "", "stderr": ""}
        self.claim: tuple[ClaimKind, str] | None = None
        self._pattern = pattern
        self._prompt_lines = {line.strip() for line in prompt.splitlines()}

    def hear(self, stream: Stream, text: str) -> None:
        self.last_line[stream] = text.rstrip().rpartition("\n")[2] or self.last_line[stream]
        if self._pattern is None:
            return
        for line in text.splitlines():
            # A program that echoes its brief has not claimed anything, whatever the item says.
            if (match := self._pattern.search(line)) and line.strip() not in self._prompt_lines:
                named = match.groupdict()
                disposition = (named.get("disposition") or "done").lower()
                self.claim = _claim(disposition, named.get("summary") or line) or self.claim
