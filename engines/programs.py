"""For engines that drive a program: finding it, and talking to it in lines of JSON."""

import json
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import Field

from engines.contract import Crashed, Engine, EngineSettings, Paths, Program, Stream, Unavailable, named_paths

_TAIL_CHARACTERS = 4000

Json = dict[str, Any]
Command = Annotated[tuple[str, ...], Field(min_length=1)]


class ProgramSettings(EngineSettings):
    command: Command


P = TypeVar("P", bound=ProgramSettings)


class ProgramEngine(Engine[P]):
    """An engine that runs the program in its `command`."""

    def preflight(self, environment: Mapping[str, str]) -> None:
        program = self.settings.command[0]
        if not shutil.which(program, path=environment["PATH"]):
            raise Unavailable(
                f"{program!r} is not an executable program. Install it, or set `command` to its path"
            )
        super().preflight(environment)

    def paths(self, environment: Mapping[str, str]) -> Paths:
        """Keep what its command names readable, in /tmp or in HOME."""
        return Paths(readable=named_paths(self.settings.command, environment))


def home_of(environment: Mapping[str, str]) -> Path:
    return Path(environment.get("HOME") or Path.home())


def send(program: Program, message: Json) -> None:
    program.write(json.dumps(message) + "\n")


def receive(program: Program, *, tool_running: bool = False) -> list[Json]:
    """Return the messages that arrive in a moment, if any. Raises `Crashed` once the program is gone."""
    if not program.running:
        raise crash(program, "before the run was decided")
    arrived = program.read(tool_running=tool_running)
    return [message for stream, text in arrived if stream == "stdout" for message in json_objects(text)]


@dataclass(frozen=True)
class Ending:
    """How a harness that runs its own loop has ended."""

    report: Json | None
    code: int | None
    tail: str  # the end of the stream on which it reports


def wait_for_ending(program: Program, stream: Stream, keys: set[str]) -> Ending:
    """Wait for a harness to exit. Its report is the last line of JSON on `stream` that has `keys`."""
    report = None
    tail = ""
    while program.running:
        for text in (text for source, text in program.read() if source == stream):
            tail = f"{tail}\n{text}"[-_TAIL_CHARACTERS:]
            if reports := [line for line in json_objects(text) if keys <= line.keys()]:
                report = reports[-1]
                program.wind_down()
    return Ending(report, program.exit().code, tail)


def json_objects(text: str) -> Iterator[Json]:
    """Yield the lines that are JSON objects. Programs print banners and warnings among them."""
    for line in text.split("\n"):
        if line.lstrip().startswith("{"):
            try:
                yield json.loads(line)
            except ValueError:
                continue


def crash(program: Program, when: str) -> Crashed:
    """Return the error for a program that has exited too early, with the end of its output."""
    result = program.exit()
    return Crashed(f"The engine exited {result.code} {when}.\n{result.output[-1500:]}")
