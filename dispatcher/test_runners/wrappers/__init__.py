"""Runners that no variable can ask for a report. A wrapper of the same name goes before each on PATH.

The other modules here run inside the gate, where only the standard library can be imported.
"""

import os
import shlex
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from dispatcher.domain.test_report import TestReport
from dispatcher.test_runners.contract import GateCommand
from dispatcher.test_runners.report_files import read_lines

# A Rust target with a harness of its own may reject the arguments that would narrow cargo.
_CAN_NARROW = {"cargo": False, "go": True}


def prepare(command: GateCommand) -> Mapping[str, str]:
    """Wrap those programs that are installed, so that a gate which looks for one finds what it would have.

    The wrappers outlast the command, since a build tool such as CMake stores the path of a program. They
    find the command's folder on PATH, which is the one variable that every tool passes on.
    """
    path = command.env["PATH"]
    if not (programs := [name for name in _CAN_NARROW if shutil.which(name, path=path)]):
        return {}
    wrappers = command.folder.with_name("wrappers")
    wrappers.mkdir(exist_ok=True)
    for module in Path(__file__).parent.glob("[a-z]*.py"):
        shutil.copyfile(module, wrappers / module.name)
    for name in programs:
        code = (
            f"import sys; sys.path.append({str(wrappers.parent)!r}); from wrappers import {name}, wrapping; "
            f"wrapping.main({name!r}, {name}.run, {str(command.root.resolve())!r})"
        )
        python = shlex.join([sys.executable, "-I", "-S", "-B", "-c", code])
        (wrappers / name).write_text(f'#!/bin/sh\nexec {python} "$LC_CTYPE" "$@"\n')
        (wrappers / name).chmod(0o755)
    reports = command.folder / "wrapped"
    reports.mkdir()
    (reports / "only").write_text("\n".join(command.only), encoding="utf-8")
    return {"PATH": os.pathsep.join([str(wrappers), str(reports), path])}


def read(command: GateCommand, output: str) -> TestReport | None:
    return TestReport.merged(
        read_lines(command.folder, f"wrapped/{name}-*", can_narrow=can_narrow)
        for name, can_narrow in _CAN_NARROW.items()
    )
