"""Settings that name paths, each written as a line of .gitignore."""

import re
from collections.abc import Callable, Sequence

from pathspec import PathSpec

from dispatcher.errors import UsageError


def matcher(patterns: Sequence[str], setting: str) -> Callable[[str], bool]:
    """Return a test of whether a path matches these .gitignore patterns. Errors name `setting`."""
    try:
        return PathSpec.from_lines("gitignore", [re.sub(r"^\./", "/", line) for line in patterns]).match_file
    except ValueError as error:
        raise UsageError(f"{setting}: {error}. Write each as a line of .gitignore") from None
