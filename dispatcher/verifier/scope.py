"""The files that an item names. Its lists are prose, so they count as far as they name paths."""

import re
from collections.abc import Callable, Sequence

from dispatcher.domain.patterns import matcher
from dispatcher.domain.plan import RunPlan
from dispatcher.domain.workdir import relative_to
from dispatcher.errors import UsageError


def named_in(lines: Sequence[str], workdir: str = "") -> Callable[[str], bool] | None:
    """Return a test of whether the lines name a path, or None if they name no usable one.

    Their author may have named it from the top, or from `workdir`.
    """
    try:
        matches = matcher(found := _paths(lines), "scope")
    except UsageError:
        return None
    return (lambda path: matches(path) or matches(relative_to(workdir, path))) if found else None


def approved_for_change(plan: RunPlan) -> Callable[[str], bool]:
    """Return a test of whether an approved proposal changes a path, or lists it as a file to modify."""
    tests, is_named = plan.tests, named_in(plan.files, plan.criterion.workdir)
    return lambda path: bool(tests and (path in tests.paths or (is_named and is_named(path))))


def shared_files(ours: Sequence[str], theirs: Sequence[str]) -> set[str]:
    """Return the paths that both lists name. A folder or a pattern is shared with whatever it covers."""
    return {
        path
        for one, other in ((ours, theirs), (theirs, ours))
        if (is_named := named_in(other))
        for path in _paths(one)
        if is_named(path.removeprefix("./"))
    }


def _paths(lines: Sequence[str]) -> list[str]:
    """Return the words that look like paths.

    Such a word is in backticks, is all that a line says before a colon, or has a slash or a file extension.
    """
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
