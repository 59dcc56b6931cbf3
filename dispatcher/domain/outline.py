"""A short outline of a repository, which saves an engine its first few listings."""

from collections import Counter
from collections.abc import Sequence

from dispatcher.domain.text import one_line

_MOST_LINES = 40
_MOST_OPENED = 200  # folders, which bounds the work on a chain of folders that each hold just the next
_LINE_CHARACTERS = 80


def outline(paths: Sequence[str]) -> list[str]:
    """Return at most about 40 lines that cover all the paths. A folder that is not opened shows its size.

    Folders are opened while there is room: shallow ones first, then large ones, and hidden ones last.
    """
    entries = _entries(paths, "")
    closed = {name: [path for path in paths if path.startswith(name)] for name in _folders(entries)}
    for _ in range(_MOST_OPENED):
        if not closed:
            break
        folder = min(closed, key=lambda name: (name.startswith("."), name.count("/"), -entries[name], name))
        folder_paths = closed.pop(folder)
        inside = _entries(folder_paths, folder)
        if len(entries) - 1 + len(inside) <= _MOST_LINES:
            del entries[folder]
            entries.update(inside)
            closed |= {
                name: [path for path in folder_paths if path.startswith(name)] for name in _folders(inside)
            }
    shown = sorted(entries, key=lambda name: (name.startswith("."), -entries[name], name))[:_MOST_LINES]
    lines = [_line(name, entries[name]) for name in sorted(shown)]
    left_out = len(entries) - len(shown)
    return [*lines, f"and {left_out:,} more at the top"] if left_out else lines


def _entries(paths: Sequence[str], folder: str) -> Counter[str]:
    """Return what lies directly in the folder, each with its number of files. A folder's name ends in "/"."""
    return Counter(folder + "".join(path[len(folder) :].partition("/")[:2]) for path in paths)


def _folders(entries: Counter[str]) -> list[str]:
    """Return the folders, or none if there are so many entries that no folder could be opened."""
    return [name for name in entries if name.endswith("/")] if len(entries) <= _MOST_LINES else []


def _line(name: str, files: int) -> str:
    label = one_line(name, _LINE_CHARACTERS)
    return f"{label} ({files:,} {'file' if files == 1 else 'files'})" if name.endswith("/") else label
