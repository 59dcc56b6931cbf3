"""Converting between the two ways to name a file in a project that has a `workdir`.

Whatever is stored, compared or set in the config names it from the repository's top, as git does. Only
commands, and the people and engines who write them, name it from the folder. An empty `workdir` is the top.
"""

import posixpath
import re


def is_in(workdir: str, path: str) -> bool:
    return not workdir or path.startswith(f"{workdir}/")


def relative_to(workdir: str, path: str) -> str:
    """Return the path as a command names it, such as `src/app.py` or `../web/app.js`."""
    return posixpath.relpath(f"/{path}", f"/{workdir}")


def without_folder(workdir: str, path: str) -> str:
    """Return the part of the path whose names say what kind of file it is. `test-api/src/a.py` is no test."""
    return path.removeprefix(f"{workdir}/")


def pattern_in(folder: str, pattern: str) -> str:
    """Return a line of the folder's .gitignore as one of the top's. One with no leading slash is kept."""
    escaped = re.sub(r"[\\*?\[]", r"\\\g<0>", folder)
    return posixpath.normpath(posixpath.join("/", escaped, pattern[1:])) if pattern[0] == "/" else pattern


def folders_down_to(workdir: str) -> list[str]:
    """Return the top, each folder on the way, and the folder itself. Tools read their settings from any."""
    parts = workdir.split("/") if workdir else []
    return ["/".join(parts[:depth]) for depth in range(len(parts) + 1)]
