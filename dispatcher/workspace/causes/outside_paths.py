"""Files and programs outside the repository, which a checkout cannot find, read or write."""

import contextlib
import errno
import os
import re
import shutil
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from dispatcher.workspace.access_advice import NOT_FOUND, with_tilde
from dispatcher.workspace.causes.contract import Cause, Failure, path_names
from dispatcher.workspace.checkout import Checkout
from dispatcher.workspace.private_home import installation, toolchains
from dispatcher.workspace.sandbox import Needs, Sandbox, holds_credentials
from dispatcher.workspace.sandbox_plan import ROOT

_REFUSED_WRITE = re.compile(rf"{os.strerror(errno.EROFS)}|\bEROFS\b", re.IGNORECASE)
# Where installers put programs. A shell's start-up file adds these to PATH, and a service reads none.
_IN_HOME = (
    ".*/shims",
    ".local/share/*/shims",
    "bin",
    ".*/bin",
    "go/bin",
    ".local/share/pnpm",
    ".nvm/versions/*/*/bin",
)
_ON_MACHINE = "usr/local/*/bin", "opt/*/bin", "snap/bin"
_MOST_SEARCHED = 20_000  # files, for a socket among them


def causes(failure: Failure) -> Iterator[Cause]:
    lines = [line for line in failure.output.splitlines() if NOT_FOUND.search(line)]
    programs = dict.fromkeys(re.findall(r"(?<![\w./-])\w[\w.+-]*(?<!\.)(?![\w/])", "\n".join(lines)))
    on_path = {name: shutil.which(name, path=failure.environment["PATH"]) for name in programs}
    yield from _missing_from_path(failure, [name for name in programs if not on_path[name]])
    if sandbox := failure.workspace.sandbox:
        view = _View(failure, sandbox)
        yield from view.refused_writes()
        yield from view.hidden_paths()
        for name, program in on_path.items():
            yield from view.hidden_interpreter(name, Path(program)) if program else ()


def _missing_from_path(failure: Failure, names: list[str]) -> Iterator[Cause]:
    places = [
        *(Path(folder) for folder in os.get_exec_path() if folder.startswith("/")),
        *(folder for pattern in _IN_HOME for folder in sorted(Path.home().glob(pattern), reverse=True)),
        *(folder for pattern in _ON_MACHINE for folder in sorted(ROOT.glob(pattern), reverse=True)),
    ]
    # What is installed in a clone is for `setup` to install in a checkout.
    places = [each for each in places if not any(map(each.is_relative_to, failure.project.local_folders))]
    found = {name: shutil.which(name, path=os.pathsep.join(map(str, places))) for name in names}
    for name, program in found.items():
        if program:
            folder = Path(program).parent
            reason = f"{name} is in {with_tilde(folder)}, which is not on the PATH of setup and the gate."
            yield Cause("env", f"PATH={folder}", reason, name)


class _View:
    """What the sandbox shows to the project's commands."""

    def __init__(self, failure: Failure, sandbox: Sandbox) -> None:
        workspace, project = failure.workspace, failure.project
        self._failure = failure
        with workspace.temporary_folder() as folder:
            checkout = Checkout(Path(folder), workspace.mirror, workspace.redact)
            self._plan = sandbox.plan(checkout, Needs(project, failure.environment, Path(folder)))
        self._home = Path.home().resolve()
        # No setting is advised for these. A listed clone would be tested in place of the work.
        own = sandbox.state_dir, workspace.state_dir.checkouts, sandbox.config, ROOT / "dev", ROOT / "proc"
        self._closed = [*own, *project.hidden, *sandbox.clones, *checkout.clone_folders]

    def hidden_paths(self) -> Iterator[Cause]:
        for name, path in self._paths_in(self._failure.output):
            if os.access(path, os.F_OK):
                is_program = path.parent.name == "bin"
                yield from self._if_hidden(self._installation(path) if is_program else path, name)
            elif os.access(path.parent, os.F_OK):  # the command may want to make a file there
                yield from self._if_hidden(path.parent, "")

    def hidden_interpreter(self, name: str, program: Path) -> Iterator[Cause]:
        """A shell says that a script is not found when it is the interpreter that is missing."""
        with contextlib.suppress(OSError), program.open("rb") as file:
            if match := re.match(rb"#! *(/[^\s\0]+)", file.read(300)):
                yield from self._if_hidden(self._installation(Path(os.fsdecode(match[1]))), name)

    def refused_writes(self) -> Iterator[Cause]:
        """An installation is never advised, since an agent could then change the maintainer's programs."""
        folders = [Path(folder) for folder in self._failure.environment["PATH"].split(os.pathsep)]
        installed = [ROOT / "etc", *toolchains(ROOT, folders, ()), *toolchains(self._home, folders, ())]
        for line in filter(_REFUSED_WRITE.search, self._failure.output.splitlines()):
            for name, path in self._paths_in(line):
                steps = [path, *path.parents]
                existing = next(each for each in steps if os.access(each, os.F_OK))
                is_whole = self._is_too_wide(existing) or ("mkdir" in line and existing == path.parent)
                place = steps[max(steps.index(existing) - 1, 0)] if is_whole else existing
                is_open = self._plan.at(place).kind == "write" or place in (ROOT, self._home)
                if not (is_open or holds_credentials(place) or any(map(place.is_relative_to, installed))):
                    reason = f"The sandbox refused a write to {with_tilde(path)}."
                    yield Cause("writable", str(place), reason, name, may_try=False)

    def _paths_in(self, text: str) -> Iterator[tuple[str, Path]]:
        for name in (name for name in path_names(text) if name.startswith(("/", "~/"))):
            path = Path(os.path.realpath(self._home / name.removeprefix("~/")))
            if not any(map(path.is_relative_to, self._closed)):
                yield name, path

    def _if_hidden(self, path: Path, clue: str) -> Iterator[Cause]:
        is_closed = any(map(path.is_relative_to, self._closed))
        if os.access(path, os.F_OK) and not (self._plan.shows(path) or is_closed or self._is_too_wide(path)):
            reason = f"The sandbox hides {with_tilde(path)}, which is on this machine."
            if is_secret := holds_credentials(path):
                reason += " It may hold your credentials."
            yield Cause(
                "readable", str(path), reason, clue, may_try=not (is_secret or _may_have_socket(path))
            )

    def _installation(self, program: Path) -> Path:
        return Path(os.path.realpath(installation(program.parent, self._home)))

    def _is_too_wide(self, path: Path) -> bool:
        """Return whether it holds much else, as /var, ~/.config or a folder around a clone does."""
        around = (self._home / ".local/share", self._home / ".config", self._home / ".cache", *self._closed)
        is_emptied = path in self._plan and not self._plan.shows(path)
        return (
            len(path.parts) <= 2
            or any(each.is_relative_to(path) for each in around)
            or (is_emptied and not holds_credentials(path))
        )


def _may_have_socket(path: Path) -> bool:
    """A socket leads out of the sandbox, even in a folder that cannot be written."""
    names = (Path(folder, name) for folder, _, files in os.walk(path) for name in files)
    files = [path, *islice(names, _MOST_SEARCHED)]
    with contextlib.suppress(OSError):
        return len(files) > _MOST_SEARCHED or any(each.is_socket() or each.is_fifo() for each in files)
    return True
