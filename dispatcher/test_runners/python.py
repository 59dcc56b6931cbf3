"""pytest, unittest and doctest, which report through hooks that each Python of the gate loads as it starts.

A gate may overwrite PYTHONPATH, or have Python ignore it. So the hooks are offered in several ways, none of
which a process depends on: one that is reached by none runs as usual, and reports nothing.
"""

import os
import re
import shlex
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from dispatcher.domain.test_report import TestReport
from dispatcher.domain.workdir import folders_down_to
from dispatcher.test_runners.contract import GateCommand
from dispatcher.test_runners.python_hooks.startup import VARIABLE
from dispatcher.test_runners.report_files import contents, read_lines

_HOOKS = Path(__file__).with_name("python_hooks")
_PTH = "dispatcher-hooks.pth"
_LIBRARIES = "python2.7", *(f"python3.{minor}" for minor in range(6, 21))
_SCRIPTS = "*[Mm]akefile", "*.mk", "*.sh", "scripts/*", "tox.ini"
# Such as `PYTHONPATH ?= src` and `${PYTHONPATH:-src}`, which mean something else once the variable is set.
_EXPECTS_UNSET = re.compile(
    rb"PYTHONPATH\s*[?+]=|\{(env:PYTHONPATH:|PYTHONPATH:?[-=])[^}]|(ifn?def|-z) \W*PYTHONPATH"
)

# Any version of Python has to be able to run the next three.
_START = "sys.version_info >= (3, 8) and eval(compile({source!a}, '<dispatcher>', 'exec'), {given!a})"
_SITECUSTOMIZE = """\
import sys
{start}
sys.path[:] = [entry for entry in sys.path if entry != {folder!a}]
this_module = sys.modules.pop("sitecustomize")
import sitecustomize  # the one that this file hides. Python takes it that there may be none
"""
_USE_REAL_USER_BASE = (
    "import os, site; os.environ.pop('PYTHONUSERBASE', None); real = os.path.expanduser('~/.local'); "
    "site.USER_SITE = site.USER_SITE.replace(site.USER_BASE, real); site.USER_BASE = real; "
    "site.addusersitepackages(None)\n"
)

_LAUNCHER = """\
#!/bin/sh
case $PYTHONPATH in "" | *"${hooks}"*) ;; *) PYTHONPATH=${hooks}:$PYTHONPATH ;; esac
exec {program} "$@"
"""


def prepare(command: GateCommand) -> Mapping[str, str]:
    folder = command.folder / "python"
    launchers = command.folder.parent / "python-launchers"
    shutil.copytree(_HOOKS, folder / "hooks", ignore=shutil.ignore_patterns("__pycache__"))
    given = {
        "__name__": "__hooks__",
        "FOLDER": str(folder),
        "LAUNCHERS": str(launchers),
        "ROOT": str(command.root),
        "ONLY": command.only,
    }
    start = _START.format(source=(_HOOKS / "startup.py").read_text(), given=given)
    (folder / "sitecustomize.py").write_text(_SITECUSTOMIZE.format(start=start, folder=str(folder)))
    pth = f"import os, sys; os.environ.get({VARIABLE!a}) == {str(folder)!a} and {start}\n"
    for file in _pth_files(command):
        with suppress(OSError):  # the environment may be read-only
            file.unlink(missing_ok=True)
            with file.open("x") as new:
                new.write(pth)
    return {
        VARIABLE: str(folder),
        **_python_path(command, folder),
        **_user_base(command, folder, pth),
        **_launchers(command, launchers),
    }


def read(command: GateCommand, output: str) -> TestReport | None:
    for file in _pth_files(command):
        with suppress(OSError):
            file.unlink()
    return read_lines(command.folder, "python/*.jsonl", can_narrow=True)


def virtual_environments(root: Path, workdir: str) -> set[Path]:
    """Return those within two levels of `workdir`, or of a folder above it, where a workspace has its own."""
    return {
        settings.parent
        for folder in folders_down_to(workdir)
        for pattern in ("*/pyvenv.cfg", "*/*/pyvenv.cfg")
        for settings in (root / folder).glob(pattern)
    }


def _python_path(command: GateCommand, folder: Path) -> dict[str, str]:
    """Put `sitecustomize` on the path, unless that would keep the project from setting its own default.

    A closing slash tells the hooks that the entry stands where the gate would have seen nothing.
    """
    if own := command.env.get("PYTHONPATH"):
        return {"PYTHONPATH": f"{folder}:{own}"}
    folders = [command.root / folder for folder in folders_down_to(command.workdir)]
    scripts = (text for folder in folders for pattern in _SCRIPTS for _, text in contents(folder, pattern))
    expects_unset = any(map(_EXPECTS_UNSET.search, (os.fsencode(command.script), *scripts)))
    return {} if expects_unset else {"PYTHONPATH": f"{folder}/"}


def _pth_files(command: GateCommand) -> Iterator[Path]:
    """Yield a place for a .pth file in each virtual environment of the checkout. Even `-I` reads those."""
    for environment in virtual_environments(command.root, command.workdir):
        for packages in environment.glob("lib/*/site-packages"):
            if Path(os.path.realpath(packages)).is_relative_to(command.root.resolve()):
                yield packages / _PTH


def _user_base(command: GateCommand, folder: Path, pth: str) -> dict[str, str]:
    """Reach a Python that is in no virtual environment, through a .pth file among the user's packages."""
    if "PYTHONUSERBASE" in command.env:
        return {}
    packages = folder / "user/lib/any/site-packages"
    packages.mkdir(parents=True)
    (packages / _PTH).write_text(_USE_REAL_USER_BASE + pth)
    in_use = Path(command.env.get("HOME", "/")).glob(".local/lib/py*")
    for name in {*_LIBRARIES, *(library.name for library in in_use)}:
        (folder / "user/lib" / name).symlink_to("any")
    return {"PYTHONUSERBASE": str(folder / "user")}


def _launchers(command: GateCommand, launchers: Path) -> dict[str, str]:
    """Reach a virtual environment that is on PATH, and is not ours to write in, by a script for each program.

    They last as long as the checkout, since a build tool may store the path at which it found Python.
    """
    path = command.env.get("PATH", "").split(":")
    outside = (
        Path(entry) for entry in path if entry.startswith("/") and not entry.startswith(f"{command.root}/")
    )
    if not (
        programs := next((each for each in outside if os.access(each.parent / "pyvenv.cfg", os.R_OK)), None)
    ):
        return {}
    with suppress(FileExistsError):
        launchers.mkdir()
        for program in programs.glob("*"):
            if shutil.which(program):
                launcher = launchers / program.name
                launcher.write_text(_LAUNCHER.format(hooks=VARIABLE, program=shlex.quote(str(program))))
                launcher.chmod(0o755)
    path.insert([Path(entry) for entry in path].index(programs), str(launchers))
    return {"PATH": ":".join(path)}
