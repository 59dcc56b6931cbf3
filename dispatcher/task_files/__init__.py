"""A task as Markdown: a task file, or the description of an item in another tracker.

Fields are taken from the text, and the text itself is kept as its author ordered it.
"""

from dispatcher.task_files.front_matter import ClosedTask
from dispatcher.task_files.proposal import parse_proposal
from dispatcher.task_files.read import (
    LARGEST_BYTES,
    errors_naming,
    parse_task,
    parse_task_text,
    read_body,
    read_task,
    read_text,
    with_body,
)
from dispatcher.task_files.write import write_body

__all__ = [
    "LARGEST_BYTES",
    "ClosedTask",
    "errors_naming",
    "parse_proposal",
    "parse_task",
    "parse_task_text",
    "read_body",
    "read_task",
    "read_text",
    "with_body",
    "write_body",
]
