"""What the tools of one run share."""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar

from engines.contract import Host
from engines.guard import GuardSettings
from engines.native.tools.background import Background
from engines.native.tools.outputs import Outputs
from engines.tools import Tool


@dataclass
class ToolContext:
    host: Host
    background: Background
    guard: GuardSettings
    outputs: Outputs = field(default_factory=Outputs)
    limit: int = 0  # tokens, for the result of the call that is being made
    waits: int = 0  # how many calls of the present reply waited for a running command
    has_claimed: bool = False  # the present reply has called `finish`


class NativeTool(Tool):
    is_read: ClassVar[bool] = False  # it changes nothing, so the same result twice is no news
    shows_files: ClassVar[bool] = False  # its result quotes files, so escape sequences in it are content

    @abstractmethod
    def use(self, context: ToolContext) -> str: ...
