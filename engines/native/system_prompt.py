"""The system prompt, cut to suit a window."""

from pathlib import Path

from jinja2 import Template

from engines.contract import Brief, Host
from engines.instructions import instructions

_TEMPLATE: Template = Template(
    Path(__file__).with_name("system.j2").read_text(encoding="utf-8"), trim_blocks=True
)
_FIXED_TOKENS = 2_500  # the tools, the rest of this prompt and a short brief
_LEAST_CHARACTERS = 600
_MOST_TASK_CHARACTERS = 20_000


def system_prompt(brief: Brief, host: Host, window: int) -> str:
    """Return the prompt, with the project's instructions in about a quarter of the window's free room.

    It repeats the task, because a server that truncates drops the first user message, and keeps this one.
    """
    characters = max(window - _FIXED_TOKENS, _LEAST_CHARACTERS)  # a token is about four
    task_characters = min(max(characters // 4, _LEAST_CHARACTERS), _MOST_TASK_CHARACTERS)
    task = brief.task.strip()
    if len(task) > task_characters:
        task = f"{task[:task_characters].rpartition(' ')[0]} [The first message has the rest.]"
    return _TEMPLATE.render(
        instructions=instructions(host, characters),
        task=task,
        workdir=str(host.workdir.relative_to(host.worktree)),
        read_only=brief.read_only,
        proposal_file=brief.proposal_file,
        finds_setup=brief.finds_setup,
    )
