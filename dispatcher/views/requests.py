"""What waits for a person beside the results: gates from MCP, and what engines suggest or capture."""

import textwrap
from collections.abc import Iterator

from dispatcher.domain.text import escape_controls, one_line
from dispatcher.operations.reviewing import Requests


def request_paragraphs(requests: Requests) -> Iterator[str]:
    for item, gate in requests.gates:
        yield (
            f"Item {item.id}, {one_line(item.title, 80)}, was given this gate over MCP:\n"
            f"{textwrap.indent(escape_controls(gate), '    ')}\n"
            f"`dispatcher approve {item.id}` lets it run, and `edit {item.id} --gate ''` drops it."
        )
    for item, captured in requests.captured:
        yield (
            f"Run {captured.run_id} of item {captured.source_id} captured item {item.id}:\n"
            f"    {one_line(item.title)}\n"
            f"`dispatcher clarify {item.id}` takes it up. `move {item.id} cancelled` drops it."
        )
    for lesson in requests.lessons:
        yield (
            f"Item {lesson.item_id} suggests lesson {lesson.id}:\n    {lesson.text}\n"
            f"`dispatcher lessons approve {lesson.id}` keeps it. `lessons remove {lesson.id}` drops it."
        )
