"""The guard against destructive commands, for every engine whose agent asks before it runs one."""

import re
from typing import Annotated

from engines.contract import EngineSettings, Host
from engines.guard.dangers import HARM, Danger, dangers
from engines.provider import AnyCase


class GuardSettings(EngineSettings):
    allow: tuple[Annotated[Danger, AnyCase], ...] = ()
    deny: tuple[re.Pattern[str], ...] = ()


def refusal_of(command: str, settings: GuardSettings, host: Host) -> str | None:
    """Count a command that an agent proposes. If it may not run, return what to tell the agent."""
    found = dangers(command, str(host.worktree), host.environment["TMPDIR"], str(host.workdir))
    reasons = [
        *(f"it {HARM[kind]} ({kind})" for kind in found if kind not in settings.allow),
        *(f"this lane denies {pattern.pattern}" for pattern in settings.deny if pattern.search(command)),
    ]
    host.count_command(refused=bool(reasons))
    if not reasons:
        return None
    return (
        f"refused, and none of it was run: {reasons[0]}. Do not try to get round this. "
        "If the task needs it, call finish with blocked and say so"
    )
