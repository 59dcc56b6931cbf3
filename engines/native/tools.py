"""The native engine's own tools."""

import itertools
import os
from pathlib import Path

from pydantic import Field

from engines.contract import Exit, Host
from engines.tools import Finish, RunChecks, Tool, Toolbox, ToolError, write_afresh

_SHOWN_CHARACTERS = 30_000
_LARGEST_FILE_BYTES = 20_000_000


class ReadFile(Tool):
    """Read a text file, with line numbers."""

    name = "read_file"
    path: str
    offset: int = Field(1, ge=0, description="The first line to show.")
    limit: int = Field(1000, ge=1, description="How many lines to show.")

    def run(self, host: Host) -> str:
        lines = _read(_inside(host.worktree, self.path), "replace").replace("\r\n", "\n").split("\n")
        if not lines[-1]:
            lines.pop()
        first = max(self.offset, 1)
        shown, size = list[str](), 0
        for number, line in itertools.islice(enumerate(lines, 1), first - 1, first - 1 + self.limit):
            shown.append(f"{number}\t{line if len(line) <= 2000 else line[:2000] + ' [line cut]'}")
            if (size := size + len(shown[-1])) > _SHOWN_CHARACTERS:
                break
        if (following := first + len(shown)) <= len(lines):
            shown.append(f"[{len(lines)} lines in all; read on with offset={following}]")
        return "\n".join(shown) or f"[the file has {len(lines)} lines]"


class ListFiles(Tool):
    """List the files under a folder, leaving out ignored ones."""

    name = "list_files"
    path: str = "."

    def run(self, host: Host) -> str:
        folder = _inside(host.worktree, self.path)
        if not folder.is_dir():
            raise ToolError(f"{self.path} is not a folder")
        options = "--cached", "--others", "--exclude-standard"
        listing = _git(host, folder, "ls-files", *options)
        return listing.output or "[no files]"


class Search(Tool):
    """Search the files for an extended regular expression. Shows path:line:text for each match."""

    name = "search"
    pattern: str
    path: str = Field(".", description="A file or folder.")

    def run(self, host: Host) -> str:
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


class WriteFile(Tool):
    """Create a file, or replace all of it."""

    name = "write_file"
    path: str
    content: str

    def run(self, host: Host) -> str:
        file = _inside(host.worktree, self.path)
        if file.exists() and not file.is_file():
            raise ToolError(f"{self.path} is not a regular file")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(self.content.encode())
        return f"Wrote {self.path}."


class EditFile(Tool):
    """Replace an exact piece of a file. It must occur once, unless replace_all is set."""

    name = "edit_file"
    path: str
    old: str = Field(min_length=1, description="The text as it is now, without line numbers.")
    new: str
    replace_all: bool = False

    def run(self, host: Host) -> str:
        file = _inside(host.worktree, self.path)
        text, old, new = _read(file, "surrogateescape"), self.old, self.new
        if text.count("\r\n") == text.count("\n") > 0:  # the model was shown plain line ends
            old, new = (part.replace("\r\n", "\n").replace("\n", "\r\n") for part in (old, new))
        count = text.count(old)
        if count == 0:
            raise ToolError(f"that text is not in {self.path}. Read the file again and copy it exactly")
        if count > 1 and not self.replace_all:
            raise ToolError(f"that text occurs {count} times. Include more around it, or set replace_all")
        file.write_bytes(text.replace(old, new).encode(errors="surrogateescape"))
        return f"Edited {self.path}."


class Bash(Tool):
    """Run a command in a new shell at the root of the checkout.
    Anything that it leaves running in the background is ended when it returns."""

    name = "bash"
    command: str
    timeout_seconds: float = Field(600, gt=0)

    def run(self, host: Host) -> str:
        # From a file, because one argument can hold only 128 KB.
        script = write_afresh(host.scratch / "command.sh", f"exec 2>&1; {self.command}\n")
        result = host.spawn(["bash", str(script)], timeout=self.timeout_seconds)
        if result.code is None:
            raise ToolError(f"timed out after {self.timeout_seconds:g} s\n{result.output}")
        return f"{result.output}\n[exit code {result.code}]".lstrip("\n")


TOOLS = Toolbox(ReadFile, ListFiles, Search, WriteFile, EditFile, Bash, RunChecks, Finish)


def _inside(worktree: Path, path: str) -> Path:
    """Symbolic links are followed first, so one that leads out of the tree is refused too."""
    resolved = Path(os.path.realpath(worktree / path))
    if not resolved.is_relative_to(worktree) or ".git" in resolved.relative_to(worktree).parts:
        raise ToolError(f"{path} is outside the files of the checkout")
    return resolved


def _read(file: Path, errors: str) -> str:
    if not file.is_file():
        raise ToolError(f"there is no file {file.name} in {file.parent}")
    if file.stat().st_size > _LARGEST_FILE_BYTES:
        raise ToolError(
            f"{file.name} is over {_LARGEST_FILE_BYTES:,} bytes. Use bash to work on a part of it"
        )
    data = file.read_bytes()
    if b"\0" in data:
        raise ToolError(f"{file.name} is not a text file")
    return data.decode(errors=errors)


def _git(host: Host, folder: Path, *arguments: str, stdin: str = "") -> Exit:
    argv = ["git", "-C", str(folder), "-c", "core.quotePath=false", "-c", "color.grep=never", *arguments]
    return host.spawn(argv, stdin=stdin, timeout=60)
