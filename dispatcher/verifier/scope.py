"""The files that an item names. Its lists are prose, so they count as far as they name paths."""

import re
from collections.abc import Callable, Sequence

from dispatcher.errors import UsageError
from dispatcher.verifier.criterion import matcher


def named_in(lines: Sequence[str]) -> Callable[[str], bool] | None:
    try:
        return matcher(found, "scope") if (found := _paths(lines)) else None
    except UsageError:
        return None


def shared_files(ours: Sequence[str], theirs: Sequence[str]) -> set[str]:
    """A folder or a pattern is shared with whatever it covers."""
    return {
        path
        for one, other in ((ours, theirs), (theirs, ours))
        if (is_named := named_in(other))
        for path in _paths(one)
        if is_named(path.removeprefix("./"))
    }


def _paths(lines: Sequence[str]) -> list[str]:
    """What is in backticks, is all that a line says before a colon, or has a slash or a file's ending."""
    found = []
    for line in lines:
        found += re.findall(r"`([^`\s]+)`", line) + re.findall(r"^([\w.-]+)(?::|$)", line.strip())
        found += [
            word.rstrip(".")
            for word in re.findall(r"[\w.*/+@-]+", line.replace("and/or", ""))
            if re.search(r"/|.\.[a-z]\w", word)
        ]
        found += re.findall(r"[\w*/-]{2,}\.[a-z]\b", line)
    return found
