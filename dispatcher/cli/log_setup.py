"""The worker's log, on stderr: for a person, for journald, or as JSON."""

import json
import os
import sys
from typing import TYPE_CHECKING

from loguru import logger

from dispatcher.cli.terminal import tell

if TYPE_CHECKING:
    from loguru import Message, Record

_SYSLOG_PRIORITY = {"ERROR": 3, "WARNING": 4}


def log_to_stderr(*, as_json: bool = False, level: str = "INFO") -> None:
    to_journald = _stderr_is_journald()

    def write(message: "Message") -> None:
        record = message.record
        line = _json(record) if as_json else _text(record)
        if to_journald:  # on every line, so that no text from an engine can set a priority of its own
            priority = _SYSLOG_PRIORITY.get(record["level"].name, 6)
            line = "\n".join(f"<{priority}>{part}" for part in line.split("\n"))
        elif not as_json:
            line = f"{record['time']:%H:%M:%S} {line}"
        tell(line)

    logger.configure(handlers=[{"sink": write, "level": level}])


def _text(record: "Record") -> str:
    item, run = record["extra"].get("item"), record["extra"].get("run")
    level = "" if record["level"].name == "INFO" else f"{record['level'].name.lower()}: "
    # At a terminal, the run's id would be a third of each line.
    about = f"item {item}" + (f" run {run}" if run and not sys.stderr.isatty() else "")
    about = record["extra"].get("about", about)
    return f"{level}{about}: {record['message']}" if item or run else f"{level}{record['message']}"


def _json(record: "Record") -> str:
    return json.dumps(
        {
            "time": record["time"].isoformat(timespec="milliseconds"),
            "level": record["level"].name.lower(),
            "item_id": record["extra"].get("item") or None,
            "run_id": record["extra"].get("run"),
            "message": record["message"],
        }
    )


def _stderr_is_journald() -> bool:
    stream = os.fstat(2)
    return os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"
