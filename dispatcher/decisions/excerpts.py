"""The lines that a comment is about, so that its run sees them even after they have moved."""

from dispatcher.domain.feedback import Feedback, excerpt_around
from dispatcher.domain.text import strip_controls
from dispatcher.repository.mirror import Mirror
from dispatcher.repository.objects import GITLINK


def excerpt_at(mirror: Mirror, commit: str, comment: Feedback) -> str:
    """Return the lines around a comment's line in a commit, or an empty string if it has no such line."""
    entry = next((entry for entry in mirror.entries(commit) if entry.path == comment.path), None)
    if not (entry and comment.line) or entry.mode == GITLINK:
        return ""
    content = mirror.objects.read(entry.oid)[1].decode(errors="replace")
    return strip_controls(excerpt_around(content, comment.line, comment.start_line) or "")
