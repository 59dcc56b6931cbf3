"""An outcome for each test, from whichever runners a gate starts. The gate itself is not changed."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from importlib import import_module
from pkgutil import iter_modules

from dispatcher.domain.test_report import TestReport
from dispatcher.test_runners.contract import GateCommand, TestRunner


def ask_for_reports(command: GateCommand) -> Mapping[str, str]:
    """Return the command's environment, with what each runner needs in order to report."""
    for runner in _runners():
        command = replace(command, env={**command.env, **runner.prepare(command)})
    return command.env


def read_reports(command: GateCommand, output: str) -> TestReport | None:
    """Return the outcomes of a command that has ended, or None if it gave none."""
    return TestReport.merged(runner.read(command, output) for runner in _runners())


@cache
def _runners() -> list[TestRunner]:
    """Return each module of this package that has the functions of a `TestRunner`."""
    modules = (import_module(f"{__name__}.{module.name}") for module in iter_modules(__path__))
    return [module for module in modules if isinstance(module, TestRunner)]
