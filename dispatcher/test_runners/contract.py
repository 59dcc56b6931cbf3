"""What the worker asks of each test runner. A runner is a module with these two functions."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, runtime_checkable

from dispatcher.domain.test_report import TestReport


@dataclass(frozen=True)
class GateCommand:
    """One command of a gate, which may start any runners, any number of times, through other programs."""

    script: str
    root: Path  # of the checkout
    # Empty at first. The command can write in it, under this same path. It can read the folder above, which
    # lasts as long as the checkout.
    folder: Path
    env: Mapping[str, str]  # what the command would get, with what other runners have set
    only: tuple[str, ...] = ()  # if there are any, a runner that can should run just the tests of these names
    report_patterns: tuple[str, ...] = ()  # the project's `test_reports`
    workdir: str = ""  # the folder of `root` in which it starts


@runtime_checkable
class TestRunner(Protocol):
    def prepare(self, command: GateCommand) -> Mapping[str, str]:
        """Return the variables that make the runner report, should the command start it."""

    def read(self, command: GateCommand, output: str) -> TestReport | None:
        """Return what the runner reported, or None if it did not run.

        `output` is the start and the end of what the command printed.
        """
