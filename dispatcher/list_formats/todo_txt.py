"""todo.txt: `(A) 2027-03-01 Title +project @context due:DATE`, and `x` before a task that is done.

Only the start of a line is read here. The rest is what `capture` understands in any line.
"""

import re
from collections.abc import Iterator

from dispatcher.list_formats.contract import Entry, Kind, Syntax, lettered_priority

_DATE = r"\d{4}-\d\d-\d\d"


def recognises(text: str) -> bool:
    """A line that starts with `x` or a date may be a sentence, so that takes a tag as well."""
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    if 2 * sum(bool(re.match(r"[-*#\[]|\d+[.)] ", line)) for line in lines) >= len(lines):
        return False
    has_tags = re.search(r"\s(?:[+@][^\W\d]|due:)", text)
    start = rf"x {_DATE} |\([A-Z]\) "
    if has_tags:
        start += rf"|{_DATE} |x " if lines[1:] else rf"|{_DATE} "
    return any(re.match(start, line) for line in lines)


def read(text: str) -> Iterator[Entry]:
    for number, line in enumerate(text.split("\n"), 1):
        entry = Entry(f"line {number}", line.strip(), syntax=Syntax.TAGGED)
        if entry.take(rf"^(x |X (?={_DATE}))"):
            entry.kind = Kind.CLOSED
        elif entry.take(r"(?<!\S)(h:1)(?!\S)") or entry.text.startswith("# "):  # hidden, or a comment
            entry.kind = Kind.TEXT
        entry.priority = lettered_priority(entry.take(r"^\(([A-Z])\) ") or entry.take(r" pri:([A-Z])\b"))
        entry.take(rf"^(?:({_DATE}) ){{1,2}}")
        if interval := entry.take(r" rec:(\+?\d*[dbwmy])(?!\S)"):
            entry.notes.append(f"It repeats: {interval}")
        if any(map(str.isalnum, entry.text)):
            yield entry
