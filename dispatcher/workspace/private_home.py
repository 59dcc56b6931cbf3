"""What a private home still shows of the real one: toolchains, and listed paths under their usual names."""

import contextlib
import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

# These have a `bin`, and beside it the data or the credentials of many programs.
_NEVER_WHOLE = ".", ".local", ".local/share", ".config", ".cargo", ".cache", "go"
_MARKS_OF_AN_INSTALLATION = "lib", "libexec", "versions", "installs", "gems", "pyvenv.cfg"
_MISE = ".local/share/mise", ".tool-versions"
_ASDF = ".asdf", ".tool-versions", ".asdfrc"
# What the programs in a folder on PATH find by themselves, with no link to show it.
_ALSO_NEEDED = {
    ".cargo/bin": (".rustup",),
    ".local/bin": (".local/lib", ".local/share/uv/python"),
    ".sdkman/candidates/java/current/bin": (".sdkman/candidates/java",),  # a build may ask for another JDK
    ".volta/bin": (".volta",),
    ".asdf/shims": _ASDF,
    ".local/share/mise/shims": _MISE,
}
# The same for a version manager, wherever on PATH it is.
_VERSIONS_OF = {"mise": _MISE, "asdf": _ASDF, "pyenv": (".pyenv",), "uv": (".local/share/uv/python",)}
_SYSTEM_FOLDERS = "/bin", "/sbin", "/usr/bin", "/usr/sbin"  # too large to search for links into a home
_MOST_LINKS = 10


def toolchains(home: Path, search_path: Iterable[Path], programs: Iterable[Path]) -> set[Path]:
    """Return the folders on PATH that are in `home`, with what their programs and `programs` need there."""
    folders = {folder for folder in search_path if os.access(folder, os.R_OK | os.X_OK) and folder.is_dir()}
    searched = (folder for folder in folders if str(folder) not in _SYSTEM_FOLDERS and folder != home)
    links = (link for folder in searched for link in _links_in(folder))
    steps = {step for program in (*links, *programs) for step in _link_targets(program)}
    bins = {step.parent for step in steps if step.parent.name == "bin"}
    found = {step if step.parent in bins else _package(step) for step in steps}
    found |= {installation(folder, home) for folder in folders | bins}
    found |= {home / name for key, names in _ALSO_NEEDED.items() if home / key in folders for name in names}
    found.update(_of_managers(home, folders))
    interpreters = [_link_targets(path / "bin/python") for path in found if (path / "pyvenv.cfg").exists()]
    found |= {installation(step.parent, home) for steps in interpreters for step in steps}
    whole = {home / name for name in _NEVER_WHOLE}
    found = {path for path in found - whole if home in path.parents and os.access(path, os.F_OK)}
    return {path for path in found if found.isdisjoint(path.parents)}


def linked_versions(home: Path, search_path: Sequence[Path]) -> Iterator[Path]:
    """Yield the `bin` of each version that a manager has only a link to, as after `mise link`."""
    with_shims = (folder.parent for folder in search_path if folder.name == "shims")
    for manager in {*with_shims, *_of_managers(home, search_path)}:
        tools = manager.glob("installs/*") if os.access(manager, os.R_OK) else ()
        for folder in (manager / "versions", *tools):
            yield from _linked_from(folder, manager)
    for tool in {
        each.parents[1] for each in search_path if each.match("candidates/*/current/bin")
    }:  # sdkman's
        yield from _linked_from(tool, tool)


def linked_names(home: Path, listed: Sequence[Path]) -> Iterator[tuple[Path, Path]]:
    """Yield each other name that a listed path has through a link in `home`, as dotfiles often do."""
    for link in (*_links_in(home), *_links_in(home / ".config")):
        target = Path(os.path.realpath(link))
        yield from ((link / path.relative_to(target), path) for path in listed if path.is_relative_to(target))


def _of_managers(home: Path, search_path: Collection[Path]) -> Iterator[Path]:
    for manager, names in _VERSIONS_OF.items():
        if any(os.access(folder / manager, os.X_OK) for folder in search_path):
            yield from (home / name for name in names)


def _linked_from(folder: Path, manager: Path) -> list[Path]:
    versions = (Path(os.path.realpath(link)) for link in _links_in(folder))
    return [version / "bin" for version in versions if not version.is_relative_to(manager)]


def _links_in(folder: Path) -> list[Path]:
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        return [Path(entry) for entry in entries if entry.is_symlink()]
    return []


def installation(folder: Path, home: Path) -> Path:
    """Return the parent of a folder of programs if that has their libraries, or else the folder."""
    around = folder.parent
    if "node_modules" in folder.parts:
        return _package(folder)
    has_libraries = any(os.access(around / name, os.F_OK) for name in _MARKS_OF_AN_INSTALLATION)
    # A version manager such as nvm is a git clone too, but in a folder whose name starts with a dot.
    clones = [
        each
        for each in (around, *around.parents)
        if home in each.parents and os.access(each / ".git", os.F_OK)
    ]
    is_project = any(not each.relative_to(home).parts[0].startswith(".") for each in clones)
    is_shared = any(around == home / name for name in _NEVER_WHOLE)
    is_whole = (
        any(os.access(around / name, os.F_OK) for name in ("pyvenv.cfg", "conda-meta")) or not is_project
    )
    return around if has_libraries and is_whole and not is_shared else folder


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
