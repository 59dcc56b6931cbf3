"""The file of `add --file`, which has to hold one task."""

from pathlib import Path

from dispatcher.domain.item import Task
from dispatcher.errors import UsageError
from dispatcher.list_formats.one_task import why_not_one_task
from dispatcher.task_files import errors_naming, parse_task, read_text


def read_one_task(path: Path) -> Task:
    """Read a task file. A list, or a text that is no task, is refused, as it would make a garbled item."""
    text = read_text(path)
    with errors_naming(path):
        if reason := why_not_one_task(text, path.name):
            raise UsageError(
                f"this looks like {reason}, and not like one task. `dispatcher capture` makes an item "
                "of each task in a list. If this is one task, start it with a line `# Title`"
            )
        return parse_task(text)
