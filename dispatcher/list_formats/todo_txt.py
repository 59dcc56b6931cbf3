"""todo.txt: `(A) 2027-03-01 Title +project @context due:DATE`, and `x` before a task that is done.

Only the start of a line is read here. The rest is what `capture` understands in any line.
"""

import re
from collections.abc import Iterator

from dispatcher.list_formats.contract import Entry, Kind, Syntax, lettered_priority

_DATE = r"\d{4}-\d\d-\d\d"
_TAG = r"\s(?:[+@][^\W\d]|due:)"
_SURE = re.compile(rf"x {_DATE} |\([A-Z]\) (?:{_DATE} |.*{_TAG})")


def recognises(text: str) -> bool:
    """A sentence may start with `x`, `(A)` or a date as well, so one such line is not enough."""
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    if 2 * sum(bool(re.match(r"[-*#\[]|\+ |\d+[.)] ", line)) for line in lines) >= len(lines):
        return False
    starts = [line for line in lines if re.match(rf"x |\([A-Z]\) |{_DATE} .*{_TAG}", line)]
    tagged = [line for line in lines if re.search(_TAG, line)]
    return any(map(_SURE.match, lines)) or len(starts) > 1 or bool(starts and tagged[1:])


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
