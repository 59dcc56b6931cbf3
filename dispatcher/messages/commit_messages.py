"""The messages of the commits that the worker makes for a branch or the base."""

from dispatcher.messages.render import render
from dispatcher.repository.mirror import Mirror
from dispatcher.system.machine_paths import without_paths


def commit_message(mirror: Mirror, template: str, **values: object) -> str:
    """Render a message. It is pushed, so it holds none of this machine's paths."""
    return without_paths(render(template, **values), mirror.state_dir, [mirror.project]) + "\n"
