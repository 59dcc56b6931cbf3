"""Reading and writing files for the model. No sandbox covers this code, so it checks each path itself."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

from engines.contract import Host
from engines.tools import ToolError

_LARGEST_FILE_BYTES = 20_000_000


def inside(host: Host, path: str) -> Path:
    """Resolve a path, following links. Raises `ToolError` if it is outside the worktree or in `.git`.

    Git and the worker name files from the top. So in `api`, `api/app.py` is taken for `app.py`, unless there
    is an `api/api`.
    """
    worktree, folder = host.worktree, host.workdir
    own_name = folder.relative_to(worktree)
    is_from_top = Path(path).is_relative_to(own_name) and not os.path.lexists(folder / own_name)
    resolved = Path(os.path.realpath((worktree if is_from_top else folder) / path))
    if not resolved.is_relative_to(worktree) or ".git" in resolved.relative_to(worktree).parts:
        raise ToolError(f"{path} is outside the files of the checkout")
    return resolved


@contextmanager
def _opened(host: Host, path: str, flags: int) -> Iterator[BinaryIO]:
    """Open a file folder by folder, following no link, since a running command could put one in the way."""
    *folders, name = inside(host, path).relative_to(host.worktree).parts
    with ExitStack() as stack:
        parent = os.open(host.worktree, os.O_DIRECTORY)
        stack.callback(os.close, parent)
        for folder in folders:
            if flags & os.O_CREAT and not os.access(folder, os.F_OK, dir_fd=parent):
                os.mkdir(folder, dir_fd=parent)
            parent = os.open(folder, os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
            stack.callback(os.close, parent)
        descriptor = os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o666, dir_fd=parent)
        with os.fdopen(descriptor, "wb") if flags & os.O_WRONLY else os.fdopen(descriptor, "rb") as file:
            yield file


def write_text(host: Host, path: str, text: str) -> None:
    data = text.encode(errors="surrogateescape")
    with _opened(host, path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC) as file:
        file.write(data)


def read_text(host: Host, path: str) -> str:
    """Return the text with its line ends as they are. A byte that is not UTF-8 becomes a lone surrogate."""
    file = inside(host, path)
    if not file.is_file():
        name = os.path.relpath(file, host.workdir)
        raise ToolError(f"there is no file {name}. list_files shows those that exist")
    if file.stat().st_size > _LARGEST_FILE_BYTES:
        raise ToolError(
            f"{file.name} is over {_LARGEST_FILE_BYTES:,} bytes. Use bash to work on a part of it"
        )
    with _opened(host, path, os.O_RDONLY) as opened:
        data = opened.read()
    if b"\0" in data:
        raise ToolError(f"{file.name} is not a text file")
    return data.decode(errors="surrogateescape")
