"""The native engine's tools for files. They run in the worker, so they keep to the tree by themselves."""

import difflib
import itertools
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

from pydantic import Field

from engines.contract import Exit, Host
from engines.native.bench import Bench, BenchTool
from engines.native.tokens import estimate
from engines.tools import ToolError

_MOST_LINES_COMPARED = 20_000
_LARGEST_FILE_BYTES = 20_000_000


class ReadFile(BenchTool):
    """Read a text file, with line numbers."""

    name = "read_file"
    is_read = True
    path: str
    offset: int = Field(1, ge=0, description="The first line to show.")
    limit: int = Field(1000, ge=1, description="How many lines to show.")

    def use(self, bench: Bench) -> str:
        host = bench.host
        lines = host.redact(_read(host.worktree, self.path, "replace")).replace("\r\n", "\n").split("\n")
        if not lines[-1]:
            lines.pop()
        first = max(self.offset, 1)
        shown, size = list[str](), 0
        for number, line in itertools.islice(enumerate(lines, 1), first - 1, first - 1 + self.limit):
            text = f"{number}\t{line if len(line) <= 2000 else line[:2000] + ' [line cut]'}"
            if (size := size + estimate(text) + 2) > bench.limit - 40 and shown:
                break
            shown.append(text)
        if (following := first + len(shown)) <= len(lines):
            shown.append(f"[{len(lines)} lines in all; read on with offset={following}]")
        return "\n".join(shown) or f"[the file has {len(lines)} lines]"


class ListFiles(BenchTool):
    """List the files under a folder, leaving out ignored ones."""

    name = "list_files"
    is_read = True
    path: str = "."

    def use(self, bench: Bench) -> str:
        host = bench.host
        folder = _inside(host.worktree, self.path)
        if not folder.is_dir():
            raise ToolError(f"{self.path} is not a folder")
        options = "--cached", "--others", "--exclude-standard"
        listing = _git(host, folder, "ls-files", *options)
        return listing.output or "[no files]"


class Search(BenchTool):
    """Search the files for an extended regular expression. Shows path:line:text for each match."""

    name = "search"
    is_read = True
    pattern: str
    path: str = Field(".", description="A file or folder.")

    def use(self, bench: Bench) -> str:
        host = bench.host
        path = _inside(host.worktree, self.path)
        if not path.exists():
            raise ToolError(f"{self.path} does not exist")
        options = "--no-index", "--exclude-standard", "-nIE", "-f", "-"
        relative = path.relative_to(host.worktree)
        result = _git(
            host, host.worktree, "grep", *options, "--", f":(literal){relative}", stdin=self.pattern
        )
        if result.code not in (0, 1):
            raise ToolError(result.output or "the search took too long")
        return result.output or "[no matches]"


class WriteFile(BenchTool):
    """Create a file, or replace all of it."""

    name = "write_file"
    path: str
    content: str

    def use(self, bench: Bench) -> str:
        host = bench.host
        file = _inside(host.worktree, self.path)
        if file.exists() and not file.is_file():
            raise ToolError(f"{self.path} is not a regular file")
        _write(host.worktree, self.path, self.content.encode())
        return f"Wrote {self.path}."


class EditFile(BenchTool):
    """Replace an exact piece of a file. It must occur once, unless replace_all is set."""

    name = "edit_file"
    path: str
    old: str = Field(min_length=1, description="The text as it is now, without line numbers.")
    new: str
    replace_all: bool = False

    def use(self, bench: Bench) -> str:
        host = bench.host
        text, old, new = _read(host.worktree, self.path, "surrogateescape"), self.old, self.new
        if text.count("\r\n") == text.count("\n") > 0:  # the model was shown plain line ends
            old, new = (part.replace("\r\n", "\n").replace("\n", "\r\n") for part in (old, new))
        count = text.count(old)
        if count == 0:
            raise ToolError(f"that text is not in {self.path}. {_nearest(host.redact(text), old)}")
        if count > 1 and not self.replace_all:
            raise ToolError(f"that text occurs {count} times. Include more around it, or set replace_all")
        _write(host.worktree, self.path, text.replace(old, new).encode(errors="surrogateescape"))
        return f"Edited {self.path}."


def _inside(worktree: Path, path: str) -> Path:
    """Symbolic links are followed first, so one that leads out of the tree is refused too."""
    resolved = Path(os.path.realpath(worktree / path))
    if not resolved.is_relative_to(worktree) or ".git" in resolved.relative_to(worktree).parts:
        raise ToolError(f"{path} is outside the files of the checkout")
    return resolved


@contextmanager
def _opened(worktree: Path, path: str, flags: int) -> Iterator[BinaryIO]:
    """Folder by folder and through no link, since a command that is running could put one in the way."""
    *folders, name = _inside(worktree, path).relative_to(worktree).parts
    with ExitStack() as stack:
        stack.callback(os.close, parent := os.open(worktree, os.O_DIRECTORY))
        for folder in folders:
            if flags & os.O_CREAT and not os.access(folder, os.F_OK, dir_fd=parent):
                os.mkdir(folder, dir_fd=parent)
            stack.callback(os.close, parent := os.open(folder, os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent))
        descriptor = os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o666, dir_fd=parent)
        with os.fdopen(descriptor, "wb") if flags & os.O_WRONLY else os.fdopen(descriptor, "rb") as file:
            yield file


def _write(worktree: Path, path: str, data: bytes) -> None:
    with _opened(worktree, path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC) as file:
        file.write(data)


def _nearest(text: str, old: str) -> str:
    """The lines most like `old`. Small models get spaces and quotes wrong, and rarely the place."""
    lines, wanted = text.splitlines()[:_MOST_LINES_COMPARED], old.strip("\r\n").splitlines() or [old]
    anchor = max(range(len(wanted)), key=lambda n: len(wanted[n].strip()))
    stripped = [line.strip()[:200] for line in lines]
    alike = difflib.get_close_matches(wanted[anchor].strip()[:200], set(stripped), n=5, cutoff=0.5)
    starts = [max(n - anchor, 0) for n, line in enumerate(stripped) if line in alike][:50]
    if not starts:
        return "Nothing there is like it: read the file again"

    def likeness(start: int) -> float:
        pairs = zip(stripped[start:], wanted[:40], strict=False)
        return sum(difflib.SequenceMatcher(None, line, other.strip()[:200]).ratio() for line, other in pairs)

    start = max(starts, key=likeness)
    return f"The nearest match is at line {start + 1}. Copy it exactly:\n" + "\n".join(
        lines[start : start + len(wanted)]
    )


def _read(worktree: Path, path: str, errors: str) -> str:
    file = _inside(worktree, path)
    if not file.is_file():
        raise ToolError(f"there is no file {file.name} in {file.parent}")
    if file.stat().st_size > _LARGEST_FILE_BYTES:
        raise ToolError(
            f"{file.name} is over {_LARGEST_FILE_BYTES:,} bytes. Use bash to work on a part of it"
        )
    with _opened(worktree, path, os.O_RDONLY) as opened:
        data = opened.read()
    if b"\0" in data:
        raise ToolError(f"{file.name} is not a text file")
    return data.decode(errors=errors)


def _git(host: Host, folder: Path, *arguments: str, stdin: str = "") -> Exit:
    argv = ["git", "-C", str(folder), "-c", "core.quotePath=false", "-c", "color.grep=never", *arguments]
    printed: list[str] = []
    return Exit(host.spawn(argv, stdin=stdin, timeout=60, log=printed.append).code, "".join(printed))
