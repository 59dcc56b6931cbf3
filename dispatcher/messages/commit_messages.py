"""The messages of the commits that the worker makes for a branch or the base."""

import re
from collections.abc import Sequence

from dispatcher.domain.commit_body import commit_body, inert
from dispatcher.messages.render import render
from dispatcher.repository.mirror import Mirror
from dispatcher.system.machine_paths import without_paths

# A forge runs no checks on a commit that says this, and that is not for an engine or an item to decide.
_SKIPS_CI = re.compile(r"\[(skip[ -](?:ci|actions)|(?:ci|actions)[ -]skip|no ci)\]", re.IGNORECASE)


def commit_message(
    mirror: Mirror, template: str, summaries: Sequence[str], notes: Sequence[str], **values: object
) -> str:
    """Render a message. It is pushed, so it holds neither this machine's paths nor the maintainer's notes."""
    notes = [pushable(mirror, note) for note in notes]
    bodies = [inert(body) for summary in summaries if (body := commit_body(pushable(mirror, summary), notes))]
    return _SKIPS_CI.sub(r"(\1)", pushable(mirror, render(template, bodies=bodies, **values))) + "\n"


def pushable(mirror: Mirror, text: str) -> str:
    return without_paths(text, mirror.state_dir, [mirror.project])
