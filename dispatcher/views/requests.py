"""What waits for a person beside the results: gates that came over MCP, and lessons that engines suggest."""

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
    for lesson in requests.lessons:
        yield (
            f"Item {lesson.item_id} suggests lesson {lesson.id}:\n    {lesson.text}\n"
            f"`dispatcher lessons approve {lesson.id}` keeps it. `lessons remove {lesson.id}` drops it."
        )
