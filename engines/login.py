"""A copy of a program's own login, in a settings folder that lasts for one run.

An agent that could write the user's real folder could leave a hook there, which would later run outside the
sandbox. Only the login goes back, because a program renews it now and then, and the old one stops working.
"""

import contextlib
import json
import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from tempfile import NamedTemporaryFile

_MOST_BYTES = 100_000


class LoginCopy:
    def __init__(self, original: Path, folder: Path, also: Sequence[str] = ()) -> None:
        """`also` names files beside the login, which are copied in and never back."""
        folder.mkdir()
        for name in (original.name, *also):
            with contextlib.suppress(FileNotFoundError):
                shutil.copy(original.with_name(name), folder / name)
        self._original = original
        self._folder = os.open(folder, os.O_DIRECTORY)  # the agent could put a link in its place
        self._agreed = self._read_copy()

    def sync(self) -> None:
        """Pass on a renewal, from whichever side has made one. Another run may share the login."""
        if self._agreed is None:
            return
        with contextlib.suppress(OSError):
            copy, original = self._read_copy(), self._original.read_bytes()
            if original != self._agreed and _fields(original):
                self._write_copy(original)
                self._agreed = original
            elif copy and copy != self._agreed and _is_renewal(copy, self._agreed):
                target = self._original.resolve()
                with NamedTemporaryFile(dir=target.parent, delete=False) as draft:
                    draft.write(copy)
                Path(draft.name).replace(target)
                self._agreed = copy

    def close(self) -> None:
        self.sync()
        os.close(self._folder)

    def _read_copy(self) -> bytes | None:
        with contextlib.suppress(OSError), open(self._original.name, "rb", opener=self._open) as file:
            return file.read(_MOST_BYTES)
        return None

    def _write_copy(self, data: bytes) -> None:
        with open(self._original.name, "wb", opener=self._open) as file:
            file.write(data)

    def _open(self, name: str, flags: int) -> int:
        return os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600, dir_fd=self._folder)


def _is_renewal(new: bytes, old: bytes) -> bool:
    """Return whether a login still has all its parts. One that is half written or emptied does not."""
    return bool(_fields(new)) and _fields(new) >= _fields(old)


def _fields(data: bytes) -> set[str]:
    try:
        return {name for name, value in json.loads(data).items() if value}
    except (ValueError, AttributeError, RecursionError):
        return set()
