"""All that is printed goes through here, so that untrusted text cannot drive the terminal."""

import json
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from loguru import logger

from dispatcher.domain.text import one_line, plain

if TYPE_CHECKING:
    from loguru import Message


def say(text: str = "", end: str = "\n") -> None:
    print(plain(text), end=end, flush=True)


def tell(text: str) -> None:
    """For a person, even when stdout is for a program."""
    print(plain(text), file=sys.stderr, flush=True)


def log_to_stderr() -> None:
    def write(message: "Message") -> None:
        record = message.record
        item = f"item {record['extra']['item']}: " if record["extra"].get("item") else ""
        level = "" if record["level"].name == "INFO" else f"{record['level'].name.lower()}: "
        tell(f"{record['time']:%H:%M:%S} {level}{item}{record['message']}")

    logger.remove()
    logger.add(write, level="INFO")


def say_json(value: object) -> None:
    print(json.dumps(value, indent=2), flush=True)


def table(rows: Sequence[Sequence[str]]) -> str:
    cells = [[one_line(cell, 100) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
