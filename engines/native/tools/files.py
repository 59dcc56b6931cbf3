"""The native engine's tools for files."""

import itertools
import os
import re
from pathlib import Path

from pydantic import Field

from engines.contract import Exit, Host
from engines.native.tokens import estimate
from engines.native.tools import edits
from engines.native.tools.context import NativeTool, ToolContext
from engines.native.tools.worktree_files import inside, read_text, write_text
from engines.tools import ToolError

_LONGEST_LINE = 2_000
_LONGEST_READ = 24_000  # tokens
_LINES_NAMED = 20
_LIST = "ls-files", "--cached", "--others", "--exclude-standard"
_BAD_PATTERN = re.compile(r"fatal: In '-' at \d+, '.*': (.*)")
_NUMBERED = re.compile(r"(\s*\d+\t.*\n?)+")
_READ_ON = re.compile(r"\n\[(\d+) lines in all; read on with offset=\d+\]\Z")


class ReadFile(NativeTool):
    """Read a text file, with line numbers."""

    name = "read_file"
    is_read = True
    shows_files = True
    path: str
    offset: int = Field(1, ge=0, description="The first line to show.")
    limit: int = Field(1000, ge=1, description="How many lines to show.")

    def use(self, context: ToolContext) -> str:
        host = context.host
        lines = host.redact(edits.as_shown(read_text(host, self.path))).split("\n")
        if not lines[-1]:
            lines.pop()
        start = max(self.offset, 1) - 1
        numbered = (
            f"{number}\t{line if len(line) <= _LONGEST_LINE else line[:_LONGEST_LINE] + ' [line cut]'}"
            for number, line in itertools.islice(enumerate(lines, 1), start, start + self.limit)
        )
        return self._page(list(numbered), len(lines), _LONGEST_READ) or f"[the file has {len(lines)} lines]"

    def cut(self, text: str, tokens: int) -> str:
        """Return as many whole lines of this tool's result as fit, and where to read on."""
        if estimate(text) <= tokens:
            return text
        notice = _READ_ON.search(text)
        numbered = _READ_ON.sub("", text).split("\n")
        total = int(notice[1]) if notice else max(self.offset, 1) - 1 + len(numbered)
        return self._page(numbered, total, tokens)

    def _page(self, numbered: list[str], total: int, tokens: int) -> str:
        sizes = itertools.accumulate(estimate(line) + 1 for line in numbered)
        shown = numbered[: max(sum(size <= tokens - 20 for size in sizes), 1)]
        if (following := max(self.offset, 1) + len(shown)) <= total:
            shown.append(f"[{total} lines in all; read on with offset={following}]")
        return "\n".join(shown)


class ListFiles(NativeTool):
    """List the files under a folder, leaving out ignored ones."""

    name = "list_files"
    is_read = True
    path: str = "."

    def use(self, context: ToolContext) -> str:
        host = context.host
        folder = inside(host, self.path)
        if not folder.is_dir():
            raise ToolError(f"{self.path} is not a folder")
        return _git(host, folder, *_LIST).output or "[no files]"


class Search(NativeTool):
    """Search the files for a Perl-style regular expression. Start it with (?i) to ignore case.
    Shows path:line:text for each match."""

    name = "search"
    is_read = True
    shows_files = True
    pattern: str
    path: str = Field(".", description="A file or folder.")
    glob: str = Field("", description="Only files that match, such as *.py or src/**/*.ts.")
    context: int = Field(0, ge=0, description="Lines to show before and after each match.")

    def use(self, context: ToolContext) -> str:
        host = context.host
        path = inside(host, self.path)
        if not path.exists():
            raise ToolError(f"{self.path} does not exist")
        relative = Path(os.path.relpath(path, host.workdir))
        is_filtered = self.glob and path.is_dir()
        paths = _globs_beneath(relative, self.glob) if is_filtered else [f":(literal){relative}"]
        options = "--no-index", "--exclude-standard", "-nIP", f"--context={self.context}", "-f", "-"
        result = _git(host, host.workdir, "grep", *options, "--", *paths, stdin=_as_perl(self.pattern))
        if result.code == 128 and (mistake := _BAD_PATTERN.match(result.output)):
            raise ToolError(
                f"the pattern is not a valid regular expression: {mistake[1]}. "
                "To find a character such as ( or [, put a backslash before it"
            )
        if result.code not in (0, 1):
            raise ToolError(result.output or "the search took too long")
        if is_filtered and not (result.output or _git(host, host.workdir, *_LIST, "--", *paths).output):
            return f"[no file matches {self.glob}. A * stays within one folder, and ** crosses folders]"
        return edits.as_shown(result.output) or "[no matches]"


class WriteFile(NativeTool):
    """Create a file, or replace all of it."""

    name = "write_file"
    path: str
    content: str

    def use(self, context: ToolContext) -> str:
        host = context.host
        file = inside(host, self.path)
        if file.exists() and not file.is_file():
            raise ToolError(f"{self.path} is not a regular file")
        try:
            before = read_text(host, self.path)
        except ToolError:  # it is new, or is no text that the model could have read
            before = ""
        text = edits.rewritten(before, self.content, host.redact)
        write_text(host, self.path, text)
        if "\r\n" in text and "\r\n" not in self.content:
            return f"Wrote {self.path}. Its CRLF line ends were kept. To convert them, use bash."
        return f"Wrote {self.path}."


class EditFile(NativeTool):
    """Replace an exact piece of a file. It must occur once, unless replace_all is set."""

    name = "edit_file"
    shows_files = True
    path: str
    old: str = Field(min_length=1, description="The text as it is now, without line numbers.")
    new: str
    replace_all: bool = False

    def use(self, context: ToolContext) -> str:
        host = context.host
        text = read_text(host, self.path)
        matches = edits.find(text, self.old)
        if not matches and _NUMBERED.fullmatch(self.old):
            raise ToolError(f"that text is not in {self.path}. Leave out the line numbers and their tabs")
        if not matches:
            hint = edits.nearest(host.redact(edits.as_shown(text)), self.old)
            raise ToolError(f"that text is not in {self.path}. {hint}")
        if len(matches) > 1 and not self.replace_all:
            lines = [str(text.count("\n", 0, match.start()) + 1) for match in matches[:_LINES_NAMED]]
            places = ", ".join(lines) + (" and further on" if matches[_LINES_NAMED:] else "")
            raise ToolError(
                f"that text occurs {len(matches)} times, at lines {places}. "
                "Include more around it, or set replace_all"
            )
        write_text(host, self.path, edits.replaced(text, matches, self.old, self.new))
        return f"Edited {self.path}."


def _as_perl(pattern: str) -> str:
    """Make $ match before CRLF too, and turn grep's \\< and \\>, the edges of a word, into Perl's \\b."""
    line_ends = "(*ANYCRLF)" if "$" in pattern and "\n" not in pattern else ""
    return line_ends + re.sub(r"\\<(\w[\w|()]*)\\>", r"\\b\1\\b", pattern)


def _globs_beneath(folder: Path, glob: str) -> list[str]:
    """Return git's pathspecs for a glob, which may have one {a,b} and matches at any depth."""
    choices = re.fullmatch(r"(.*)\{(.*)\}(.*)", glob)
    globs = [choices[1] + word + choices[3] for word in choices[2].split(",")] if choices else [glob]
    prefix = "".join(re.sub(r"[*?[\\]", r"\\\g<0>", part) + "/" for part in folder.parts)
    return [f":(glob){prefix}**/{glob.removeprefix('./').removeprefix(prefix)}" for glob in globs]


def _git(host: Host, folder: Path, *arguments: str, stdin: str = "") -> Exit:
    argv = ["git", "-C", str(folder), "-c", "core.quotePath=false", "-c", "color.grep=never", *arguments]
    printed: list[str] = []
    return Exit(host.spawn(argv, stdin=stdin, timeout=60, log=printed.append).code, "".join(printed))
