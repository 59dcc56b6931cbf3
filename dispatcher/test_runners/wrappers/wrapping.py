"""What every wrapper does: run the real program, pass its output and exit code on, and write a report."""

import json
import os
import select
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NoReturn

Status = Literal["skipped", "passed", "failed", "invalid"]
LineReader = Callable[[str], str]  # takes a line that the program printed, and returns what to print for it

_PIPE_BYTES = 2**20  # the most that a pipe holds. A longer line is read in pieces


@dataclass
class Call:
    """One call of a wrapped program by a gate."""

    program: str  # the real one
    arguments: list[str]
    root: Path
    reports: Path
    code: int | None = None  # once `relay` has returned
    _report: int | None = None

    @property
    def only(self) -> list[str]:
        return (self.reports / "only").read_text(encoding="utf-8").splitlines()

    def in_checkout(self, path: Path) -> str | None:
        """Return the path from the top of the checkout, or None if it lies outside."""
        path = path.resolve()
        return str(path.relative_to(self.root)) if path.is_relative_to(self.root) else None

    def relay(self, arguments: Sequence[str], on_stdout: LineReader, on_stderr: LineReader) -> None:
        """Run the real program to its end. A process that it leaves behind is not waited for."""
        self._report, _ = tempfile.mkstemp(prefix=f"{Path(self.program).name}-", dir=self.reports)
        self._write("start")
        streams = _Stream(2, on_stderr), _Stream(1, on_stdout)
        child = subprocess.Popen(
            [self.program, *arguments],
            stderr=streams[0].entry,
            stdout=streams[1].entry,
            close_fds=False,  # make shares its jobs through descriptors
        )
        for number in signal.SIGTERM, signal.SIGINT, signal.SIGHUP:
            signal.signal(number, lambda received, _: child.send_signal(received))
        while self.code is None:
            self.code = child.poll()
            wait = 0.02 if self.code is None else 0
            for stream in select.select([each for each in streams if each.is_open], [], [], wait)[0]:
                stream.read()
        for stream in streams:
            stream.flush()

    def add(self, name: str, status: Status, file: str | None, message: str = "") -> None:
        self._write({"name": name, "status": status, "file": file, "message": message})

    def mark_complete(self) -> None:
        self._write("end")

    def _write(self, entry: object) -> None:
        assert self._report is not None
        os.write(self._report, f"{json.dumps(entry, ensure_ascii=False)}\n".encode(errors="replace"))


class _Stream:
    """A pipe from the real program to one of the wrapper's own descriptors."""

    def __init__(self, target: int, reader: LineReader) -> None:
        self._exit, self.entry = os.pipe()
        self._target = target
        self._reader = reader
        self._pending = b""
        self.is_open = True

    def fileno(self) -> int:
        return self._exit

    def read(self) -> None:
        *lines, self._pending = (self._pending + os.read(self._exit, _PIPE_BYTES)).split(b"\n")
        self._pass_on([line + b"\n" for line in lines])
        if len(self._pending) > _PIPE_BYTES:
            self.flush()

    def flush(self) -> None:
        self._pass_on([self._pending] if self._pending else [])
        self._pending = b""

    def _pass_on(self, lines: list[bytes]) -> None:
        text = "".join(self._reader(line.decode(errors="surrogateescape")) for line in lines)
        if self.is_open and not write(self._target, text):
            self.is_open = False
            os.close(self._exit)  # the program meets the closed pipe, as it would have


def write(descriptor: int, text: str) -> bool:
    """Print to the gate, and return whether anything still reads there."""
    data = text.encode(errors="surrogateescape")
    try:
        while data:
            select.select([], [descriptor], [])  # Node makes the pipes that it shares non-blocking
            with suppress(BlockingIOError):
                data = data[os.write(descriptor, data) :]
    except OSError:
        return False
    return True


def ask(*argv: str) -> str:
    """Return what a program prints. The gate does not see it."""
    return os.fsdecode(subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True).stdout)


def option(arguments: Sequence[str], name: str) -> str | None:
    """Return the last value that is given as `name value` or `name=value`."""
    value = None
    for argument, following in zip(arguments, [*arguments[1:], ""], strict=False):
        if argument.partition("=")[0] == name:
            value = argument.partition("=")[2] if "=" in argument else following
    return value


def text_of(path: Path) -> str:
    """Return a file's text, which is empty if the file is gone."""
    return path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""


def main(name: str, run: Callable[[Call], None], root: str) -> NoReturn:
    """Give the call to `run`. If that does not relay it, become the real program.

    The real program gets the gate's own PATH, so a run that a test starts is not reported as the project's.
    """
    locale, *arguments = sys.argv[1:]
    os.environ.pop("LC_CTYPE", None)  # Python sets it where there is no locale
    os.environ.update({"LC_CTYPE": locale} if locale else {})
    own = str(Path(__file__).parent)
    path = os.get_exec_path()
    reports = next((each for each in path if Path(each).match("*/wrapped")), None)
    later = path[path.index(own) :] if own in path else path
    program = shutil.which(name, path=os.pathsep.join(each for each in later if each != own))
    os.environ["PATH"] = os.pathsep.join(each for each in path if each not in (own, reports))
    if not program:
        write(2, f"sh: {name}: not found\n")
        sys.exit(127)
    if reports and os.access(reports, os.W_OK):
        call = Call(program, arguments, Path(root), Path(reports))
        try:
            run(call)
        finally:  # a fault in making the report leaves that incomplete, and the verdict as it is
            if call.code is not None:
                sys.exit(call.code if call.code >= 0 else 128 - call.code)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(program, [program, *arguments])
