"""spec-kit's tasks.md: `- [ ] T001 [P] [US1] Title`, among prose and other bullets."""

import re
from collections.abc import Iterator

from dispatcher.list_formats import markdown
from dispatcher.list_formats.contract import Entry

_ID = r"\**T\d{3}[a-z]?\**:?(?: \[(?:P|US\d+)\])* "


def recognises(text: str) -> bool:
    return bool(re.search(rf"^- \[.\] {_ID}", text, re.MULTILINE))


def read(text: str) -> Iterator[Entry]:
    for entry in markdown.read(text, markdown.Mark.CHECKBOX):
        if task_id := entry.take(f"^({_ID})"):  # other tasks refer to it by this
            entry.notes.append(f"In the plan, it is {task_id.strip()}.")
        yield entry
