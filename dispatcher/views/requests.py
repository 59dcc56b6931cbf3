"""What waits for a person beside the results: gates that came over MCP, and lessons that engines suggest."""

import textwrap
from collections.abc import Iterator

from dispatcher.context import Context
from dispatcher.decisions.unapproved_gates import waiting_gates
from dispatcher.domain.evidence import digest
from dispatcher.domain.text import escape_controls, one_line


def open_requests(context: Context, item_id: str | None = None) -> Iterator[str]:
    """Yield a paragraph for each, of one item or of all. A gate then counts as shown, for `approve`."""
    for item, gate in waiting_gates(context):
        if item_id in (None, item.id):
            context.ledger.last_shown.store(item.id, digest(gate))
            yield (
                f"Item {item.id}, {one_line(item.title, 80)}, was given this gate over MCP:\n"
                f"{textwrap.indent(escape_controls(gate), '    ')}\n"
                f"`dispatcher approve {item.id}` lets it run, and `edit {item.id} --gate ''` drops it."
            )
    for lesson in context.ledger.lessons.all():
        if not lesson.is_approved and item_id in (None, lesson.item_id):
            yield (
                f"Item {lesson.item_id} suggests lesson {lesson.id}:\n    {lesson.text}\n"
                f"`dispatcher lessons approve {lesson.id}` keeps it. `lessons remove {lesson.id}` drops it."
            )
