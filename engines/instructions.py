"""The project's own instructions for agents."""

import os
from pathlib import Path

from engines.contract import Host

_FILES = "AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md"
_MOST_CHARACTERS = 150_000  # about a fifth of the window of the models that outside agents use


def project_folders(host: Host) -> list[Path]:
    """Return the folders whose instructions and settings apply, from the checkout's top down to `workdir`."""
    folders = *reversed(host.workdir.parents), host.workdir
    return [folder for folder in folders if folder.is_relative_to(host.worktree)]


def instructions(host: Host, limit: int = _MOST_CHARACTERS) -> str:
    """Return AGENTS.md and CLAUDE.md under a heading each, or nothing. One is often a link to the other.

    Together they get `limit` characters. A file that is cut says so, and the maintainer is warned.
    """
    names: dict[str, str] = {}
    for path in (folder / name for folder in project_folders(host) for name in _FILES):
        if path.is_file() and path.resolve().is_relative_to(host.worktree):
            name = os.path.relpath(path, host.workdir)
            with path.open(encoding="utf-8-sig", errors="replace") as file:
                names.setdefault(host.redact(file.read(2 * limit + 1_000)).strip(), name)
    names.pop("", None)

    sections = {}
    for done, text in enumerate(sorted(names, key=len)):  # what a short file leaves goes to the longer ones
        share = limit // (len(names) - done)
        sections[text] = text if len(text) <= share else _cut(text, names[text], share, host)
        limit -= min(len(text), share)
    return "\n\n".join(
        f"# The project's own instructions ({name})\n\n{sections[text]}" for text, name in names.items()
    )


def _cut(text: str, name: str, characters: int, host: Host) -> str:
    """Return the whole lines that fit, or else the whole words, and then where to read on."""
    start = text[:characters]
    kept = start.rpartition("\n")[0]
    if len(kept) < characters // 2:
        kept = start.rpartition(" ")[0]
    line = kept.count("\n") + 1
    host.warn(f"{name} is too long for the model's window, so it was cut after line {line:,}. Shorten it.")
    return f"{kept}\n\n[{name} is cut here, at line {line}. Read the rest of that file if you need it.]"
