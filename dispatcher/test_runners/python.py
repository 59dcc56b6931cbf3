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

# Any version of Python has to be able to run these three.
_START = "sys.version_info >= (3, 8) and eval(compile({source!a}, '<dispatcher>', 'exec'), {given!a})"
_SITECUSTOMIZE = """\
import sys
{start}
sys.path[:] = [entry for entry in sys.path if entry != {folder!a}]
this_module = sys.modules.pop("sitecustomize")
import sitecustomize  # the one that this file hides. Python takes it that there may be none
"""
_USE_REAL_USER_BASE = (
    "import os, site; os.environ.pop('PYTHONUSERBASE', None); site.USER_BASE = site.USER_SITE = None; "
    "site.addusersitepackages(None)\n"
)


def prepare(command: GateCommand) -> Mapping[str, str]:
    folder = command.folder / "python"
    shutil.copytree(_HOOKS, folder / "hooks", ignore=shutil.ignore_patterns("__pycache__"))
    given = {"__name__": "__hooks__", "FOLDER": str(folder), "ROOT": str(command.root), "ONLY": command.only}
    start = _START.format(source=(_HOOKS / "startup.py").read_text(), given=given)
    (folder / "sitecustomize.py").write_text(_SITECUSTOMIZE.format(start=start, folder=str(folder)))
    pth = f"import os, sys; os.environ.get({VARIABLE!a}) == {str(folder)!a} and {start}\n"
    for file in _pth_files(command.root):
        with suppress(OSError):  # the environment may be read-only
            file.unlink(missing_ok=True)
            with file.open("x") as new:
                new.write(pth)
    return {
        VARIABLE: str(folder),
        **_python_path(command, folder),
        **_user_base(command, folder, pth),
        **_pytest_launcher(command, folder),
    }


def read(command: GateCommand, output: str) -> TestReport | None:
    for file in _pth_files(command.root):
        with suppress(OSError):
            file.unlink()
    return read_lines(command.folder, "python/*.jsonl", can_narrow=True)


def _python_path(command: GateCommand, folder: Path) -> dict[str, str]:
    """Put `sitecustomize` on the path, unless that would keep the project from setting its own default.

    A closing slash tells the hooks that the entry stands where the gate would have seen nothing.
    """
    if own := command.env.get("PYTHONPATH"):
        return {"PYTHONPATH": f"{folder}:{own}"}
    scripts = (text for pattern in _SCRIPTS for _, text in contents(command.root, pattern))
    return {} if any(map(_EXPECTS_UNSET.search, scripts)) else {"PYTHONPATH": f"{folder}/"}


def _pth_files(root: Path) -> Iterator[Path]:
    """Yield a place for a .pth file in each virtual environment of the checkout. Even `-I` reads those."""
    for settings in (*root.glob("*/pyvenv.cfg"), *root.glob("*/*/pyvenv.cfg")):
        for packages in settings.parent.glob("lib/*/site-packages"):
            if Path(os.path.realpath(packages)).is_relative_to(root.resolve()):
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


def _pytest_launcher(command: GateCommand, folder: Path) -> dict[str, str]:
    """Reach the `pytest` on PATH, whose virtual environment is not ours to write in.

    `python` gets no launcher, since build tools store its path, and look for other files beside it.
    """
    path = command.env.get("PATH", "")
    if not shutil.which("pytest", path=path):
        return {}
    launcher = folder / "bin/pytest"
    launcher.parent.mkdir()
    launcher.write_text(
        f"#!/bin/sh\nhooks={shlex.quote(str(folder))}\n"
        'case ":$PATH" in *":$hooks/bin:"*) PATH=${PATH%%"$hooks/bin:"*}${PATH#*"$hooks/bin:"};;\n'
        '  *) PATH=${PATH%:"$hooks/bin"};; esac\n'
        'case $PYTHONPATH in *"$hooks"*) ;; *) export PYTHONPATH="$hooks${PYTHONPATH:+:$PYTHONPATH}";; esac\n'
        'exec pytest "$@"\n'
    )
    launcher.chmod(0o755)
    return {"PATH": f"{launcher.parent}:{path}"}
