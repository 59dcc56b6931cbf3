"""What the tools share: the config, and the form of their arguments."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, Field

from dispatcher.bootstrap import open_context
from dispatcher.config import load_config
from dispatcher.config.search import search_config
from dispatcher.context import Context
from dispatcher.intake.projects import project_here
from dispatcher.task_files import LARGEST_BYTES

Id = Annotated[
    str,
    BeforeValidator(lambda value: str(value) if isinstance(value, int) else value),
    Field(max_length=200, description="An item's id."),
]
Text = Annotated[str, Field(max_length=LARGEST_BYTES)]


class Session:
    def __init__(self, config: Path | None, *, allow_decisions: bool) -> None:
        self.allow_decisions = allow_decisions
        self._found = search_config(config)

    @contextmanager
    def context(self) -> Iterator[Context]:
        """Open the config as it is now, as each command does."""
        with open_context(load_config(self._found.path)) as context:
            yield replace(context, via="mcp")

    def project(self, context: Context, named: str | None) -> str | None:
        """Return the project that is named, or else the one whose checkout the server was started in."""
        return named or project_here(context.config, is_fallback_config=self._found.is_fallback)


def never() -> bool:
    """Stop no call early. Each is short, and the server ends only when its calls have."""
    return False
