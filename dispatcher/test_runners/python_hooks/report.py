"""The report of one run of a test runner, in the lines that `report_files.read_lines` reads."""

from __future__ import annotations

import functools
import json
import os
import posix  # tests replace the functions of `os`, and seldom these
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from typing import ClassVar, NamedTuple

from .startup import FOLDER, ONLY, ROOT, without_hooks

_encode = json.JSONEncoder().encode


class Test(NamedTuple):
    name: str
    file: str | None

    @classmethod
    def at(cls, path: str, *names: str) -> Test:
        """Return the test of these names in a file, or with no names, the file as a whole."""
        file = in_checkout(path)
        return cls("::".join([file or os.path.basename(path), *names]), file)


class Outcome(NamedTuple):
    status: str
    message: str = ""


PASSED = Outcome("passed")
SKIPPED = Outcome("skipped")


class Report:
    current: ClassVar[Report | None] = None

    def __init__(self, process: str) -> None:
        self._pid = posix.getpid()
        self._path = f"{FOLDER}/{process}-{posix.urandom(4).hex()}.jsonl"
        self._marker = f"{FOLDER}/{process}.running"
        self._hidden: dict[str, str] = {}
        self.is_complete = True

    @classmethod
    def start(cls) -> Report | None:
        """Start a report, unless a test has started this run, in its own process or in another."""
        with suppress(Exception):
            if not cls.current:
                processes = list(_this_process_and_its_ancestors())
                if not any(os.path.exists(f"{FOLDER}/{process}.running") for process in processes):
                    cls.current = cls(processes[0])
                    cls.current._write("start")
                    return cls.current
        return None

    def hide_from_tests(self) -> None:
        """Give the tests the environment that they would have had, and mark their processes as nested."""
        with self.guard():
            posix.close(posix.open(self._marker, posix.O_CREAT, 0o644))
            for name, value in without_hooks(os.environ).items():
                self._hidden[name] = os.environ.pop(name)
                if value:
                    os.environ[name] = value

    def add(self, test: Test, outcome: Outcome) -> None:
        """Of several outcomes for one test the worst counts, so a test is `SKIPPED` from when it is found."""
        text = {**test._asdict(), **outcome._asdict()}
        self._write({key: value and value.encode(errors="replace").decode() for key, value in text.items()})

    def end(self, *, has_run: bool = True) -> None:
        """Without `has_run`, the command was one such as `--help`, and leaves no report."""
        if self.is_complete:
            self._write("end")
        Report.current = None
        os.environ.update(self._hidden)
        for path in [self._marker] if has_run else [self._marker, self._path]:
            with suppress(OSError):
                if posix.getpid() == self._pid:
                    posix.unlink(path)

    @contextmanager
    def guard(self) -> Iterator[None]:
        """Make an error of the hook's own an incomplete report, and no failure of the runner."""
        try:
            yield
        except Exception:
            self.is_complete = False

    def _write(self, entry: object) -> None:
        with self.guard():
            if posix.getpid() == self._pid:  # a test may fork
                file = posix.open(self._path, posix.O_WRONLY | posix.O_CREAT | posix.O_APPEND, 0o644)
                posix.write(file, f"{_encode(entry)}\n".encode())
                posix.close(file)


def chosen(found: Collection[Test]) -> set[Test]:
    """Return the tests to run. A case's name may be new in each run: if it is gone, every case is chosen."""
    gone = {name.partition("[")[0] for name in ONLY.difference(test.name for test in found)}
    return {
        test
        for test in found
        if not ONLY or test.name in ONLY or gone & {test.file, test.name.partition("[")[0]}
    }


def is_chosen_file(file: Test) -> bool:
    return not ONLY or any(name.partition("::")[0] == file.name for name in ONLY)


@functools.lru_cache(maxsize=None)
def in_checkout(path: str) -> str | None:
    """Return a path from the top of the checkout, which a link or a mount may show in another place too."""
    top = path = os.path.abspath(path)
    while top != os.path.dirname(top):
        top = os.path.dirname(top)
        with suppress(OSError):
            if os.path.samestat(posix.stat(top), posix.stat(ROOT)):
                return path[len(top) :].lstrip("/")
    return None


def _this_process_and_its_ancestors() -> Iterator[str]:
    """Yield each one's id and start time, since an id is used again."""
    pid = "self"
    with suppress(OSError):
        while pid != "0":
            with open(f"/proc/{pid}/stat", "rb") as file:
                stat = file.read().decode(errors="replace")
            fields = stat.rpartition(")")[2].split()
            yield f"{stat.split()[0]}-{fields[19]}"
            pid = fields[1]
