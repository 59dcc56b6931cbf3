"""The parts of a home folder that its programs need, which a private home still shows."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

# These have a `bin`, and beside it the data or the credentials of many programs.
_NEVER_WHOLE = ".", ".local", ".local/share", ".config", ".cargo", ".cache", "go"
_MARKS_OF_AN_INSTALLATION = "lib", "libexec", "versions", "installs", "pyvenv.cfg"
# What the programs in a folder on PATH find by themselves, with no link to show it.
_ALSO_NEEDED = {
    ".cargo/bin": (".rustup",),
    ".local/bin": (".local/lib", ".local/share/uv/python"),
    ".volta/bin": (".volta",),
    ".asdf/shims": (".tool-versions",),
    ".local/share/mise/shims": (".config/mise/config.toml",),
}
_MOST_LINKS = 10


def toolchains(home: Path, search_path: Iterable[Path], programs: Iterable[Path]) -> set[Path]:
    """Return the folders on PATH that are in `home`, with what their programs and `programs` need there."""
    folders = [folder for folder in search_path if os.access(folder, os.R_OK | os.X_OK) and folder.is_dir()]
    found = {_installation(folder, home) for folder in folders}
    found |= {home / name for key, names in _ALSO_NEEDED.items() if home / key in folders for name in names}
    at_home = (program for folder in folders if home in folder.parents for program in folder.iterdir())
    for program in (*at_home, *programs):
        for step in _link_targets(program):
            found |= (
                {step, _installation(step.parent, home)} if step.parent.name == "bin" else {_package(step)}
            )
    interpreters = [_link_targets(path / "bin/python") for path in found if (path / "pyvenv.cfg").exists()]
    found |= {_installation(step.parent, home) for steps in interpreters for step in steps}
    whole = {home / name for name in _NEVER_WHOLE}
    found = {path for path in found - whole if home in path.parents and os.access(path, os.F_OK)}
    return {path for path in found if found.isdisjoint(path.parents)}


def _installation(folder: Path, home: Path) -> Path:
    """Return the parent of a folder of programs if that has their libraries, or else the folder."""
    around = folder.parent
    if "node_modules" in folder.parts:
        return _package(folder)
    is_shared = any(around == home / name for name in _NEVER_WHOLE) or os.access(around / ".git", os.F_OK)
    is_version_manager = os.access(around / "shims", os.F_OK)  # it may be a git clone
    has_libraries = any(os.access(around / name, os.F_OK) for name in _MARKS_OF_AN_INSTALLATION)
    return around if is_version_manager or (has_libraries and not is_shared) else folder


def _package(path: Path) -> Path:
    """Return the outermost node_modules around a path, or else the path."""
    return Path(*path.parts[: path.parts.index("node_modules") + 1]) if "node_modules" in path.parts else path


def _link_targets(path: Path) -> Iterator[Path]:
    """Yield the path, and each one that it leads to."""
    for _ in range(_MOST_LINKS):
        yield path
        if not os.path.islink(path):  # noqa: PTH114  (it never raises)
            break
        path = Path(os.path.normpath(path.parent / path.readlink()))
    yield Path(os.path.realpath(path))
