"""For engines that drive a program: finding it, and talking to it in lines of JSON."""

import json
import shutil
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any

from pydantic import Field

from engines.contract import Crashed, Program, Unavailable

Json = dict[str, Any]
Command = Annotated[tuple[str, ...], Field(min_length=1)]


def require(command: Sequence[str], environment: Mapping[str, str]) -> None:
    if not shutil.which(command[0], path=environment["PATH"]):
        raise Unavailable(
            f"{command[0]!r} is not an executable program. Install it, or set `command` to its path"
        )


def send(program: Program, message: Json) -> None:
    program.write(json.dumps(message) + "\n")


def receive(program: Program, *, tool_running: bool = False) -> list[Json]:
    """What arrives in a moment, which may be nothing. Raises `Crashed` once the program is gone."""
    if not program.running:
        raise crash(program, "before the run was decided")
    arrived = program.read(tool_running=tool_running)
    return [message for stream, text in arrived if stream == "stdout" for message in objects(text)]


def objects(text: str) -> Iterator[Json]:
    """The lines that are JSON objects. Programs print banners and warnings among them."""
    for line in text.split("\n"):
        if line.lstrip().startswith("{"):
            try:
                yield json.loads(line)
            except ValueError:
                continue


def crash(program: Program, when: str) -> Crashed:
    result = program.exit()
    return Crashed(f"The engine exited {result.code} {when}.\n{result.output[-1500:]}")
