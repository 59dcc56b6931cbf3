"""Having a person edit text in their editor."""

import os
import shlex
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePath

from dispatcher.errors import DispatcherError, UsageError


def run_editor(text: str, command: str, suffix: str = ".txt") -> str:
    """Return the edited text. The command goes to the shell, as in git, so it may be a whole command line."""
    import click

    editor = shlex.join(["sh", "-c", f'{command} "$@"', "sh"])
    try:
        return click.edit(text, editor, require_save=False, extension=suffix) or ""
    except click.ClickException:
        raise UsageError(f"the editor {command} failed, so nothing was changed") from None
    except UnicodeDecodeError:
        raise UsageError("the editor did not save UTF-8 text, so nothing was changed") from None


class EditorSession:
    """Opens $VISUAL or $EDITOR, and keeps what was typed if it then cannot be used."""

    def __init__(self) -> None:
        self._typed = ""
        self._suffix = ""

    def __call__(self, text: str, name: str) -> str:
        command = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
        self._suffix = PurePath(name).suffix
        self._typed = run_editor(text, command, self._suffix)
        if not self._typed.strip() and text.strip():
            raise UsageError("the text is empty, so nothing was changed")
        return self._typed

    @contextmanager
    def keeping_text(self) -> Iterator[None]:
        try:
            yield
        except DispatcherError as error:
            if not self._typed.strip():
                raise
            with tempfile.NamedTemporaryFile(
                "w", encoding="utf-8", prefix="dispatcher-edit-", suffix=self._suffix, delete=False
            ) as file:
                file.write(self._typed)
            raise UsageError(
                f"{error}. Nothing was changed, and your text is in {file.name}, for --file"
            ) from None
