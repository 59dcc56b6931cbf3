"""A tool call, put together from an agent's updates. Each update has only the fields that have changed."""

import json
import shlex
from dataclasses import dataclass

from acp import schema

from engines.mcp_bridge import NAME
from engines.tools import action


@dataclass
class Call:
    is_logged: bool = False
    _name: str = ""  # its first title. Later ones describe this one call
    _title: str = ""
    _kind: str = "other"
    _status: str = "pending"
    _arguments: object = None
    _command: str | None = None
    _text: str = ""
    _raw_output: object = None

    def update(self, update: schema.ToolCallStart | schema.ToolCallUpdate) -> None:
        self._title = update.title or self._title
        if isinstance(update, schema.ToolCallStart) or not self._name:
            self._name = self._title
        self._kind = update.kind or self._kind
        self._status = update.status or self._status
        self._arguments = update.raw_input or self._arguments
        self._command = _command_in(update.raw_input) or self._command
        self._raw_output = update.raw_output or self._raw_output
        if update.content is not None:
            blocks = (getattr(part, "content", None) for part in update.content)
            self._text = "\n".join(each.text for each in blocks if isinstance(each, schema.TextContentBlock))

    @property
    def action(self) -> str:
        """A description that is equal for equal calls. Without arguments, only the title tells them apart."""
        name = self._name if self._arguments else self._title
        return action(name.removeprefix(f"{NAME}_"), self._arguments)

    @property
    def command(self) -> str | None:
        """The command that it runs. Gemini CLI sends no arguments, and has the command as the title."""
        return self._command or (self._title if self._kind == "execute" else None)

    @property
    def output(self) -> str:
        return self._text or (json.dumps(self._raw_output, ensure_ascii=False) if self._raw_output else "")

    @property
    def has_begun(self) -> bool:
        return self._status != "pending"

    @property
    def has_ended(self) -> bool:
        return self._status in ("completed", "failed")

    @property
    def has_failed(self) -> bool:
        """OpenCode calls a failed command "completed", with an exit code."""
        match self._raw_output:
            case {"metadata": {"exit": code}} if code:
                return True
        return self._status == "failed"


def _command_in(arguments: object) -> str | None:
    """Return the command in a tool's arguments. The protocol does not fix their names, but agents agree."""
    match arguments:
        case {"command": str(command)}:
            return command
        case {"command": [*words]}:
            return shlex.join(map(str, words))
    return None
