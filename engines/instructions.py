"""The project's own instructions for agents."""

from pathlib import Path

_CHARACTERS = 40_000


def instructions(worktree: Path) -> str:
    """AGENTS.md and CLAUDE.md under a heading each, or nothing. One is often a link to the other."""
    names: dict[str, str] = {}
    for name in ("AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md"):
        path = worktree / name
        if path.is_file() and path.resolve().is_relative_to(worktree):
            with path.open(encoding="utf-8-sig", errors="replace") as file:
                names.setdefault(file.read(_CHARACTERS).strip(), name)
    return "\n\n".join(
        f"# The project's own instructions ({name})\n\n{text}" for text, name in names.items() if text
    )
