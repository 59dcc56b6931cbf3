"""Bubblewrap's arguments for a plan, and whether it works on this machine."""

import os
import shutil
from pathlib import Path

from dispatcher.errors import DispatcherError
from dispatcher.system import process
from dispatcher.system.redact import Redactor
from dispatcher.workspace.sandbox_plan import SandboxPlan

_ISOLATION = "--unshare-pid", "--unshare-ipc", "--new-session", "--die-with-parent", "--cap-drop", "ALL"
_OPTIONS = {
    "read": "--ro-bind",
    "write": "--bind",
    "link": "--symlink",
    "hidden": "--tmpfs",
    "scratch": "--tmpfs",
    "devices": "--dev",
    "processes": "--proc",
}
_INSTALL = "Install the bubblewrap package, as with `sudo apt install bubblewrap`"
_APPARMOR = (
    "On Ubuntu 24.04, AppArmor stops it until it has a profile: `sudo apt install apparmor-profiles && "
    "sudo cp /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/ && "
    "sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict`. Elsewhere, allow user namespaces"
)


class NoSandbox(DispatcherError):
    """Bubblewrap is not installed, or does not work on this machine."""


def bwrap_prefix(program: str, plan: SandboxPlan, *, network: bool) -> list[str]:
    """Return the words that go before a command, to run it under the plan."""
    words = [program, *_ISOLATION, *(() if network else ["--unshare-net"])]
    for path in sorted(plan, key=lambda path: len(path.parts)):
        words += _OPTIONS[plan[path].kind], *map(str, filter(None, (plan[path].source, path)))
    for path, mount in plan.items():  # last, since bubblewrap makes the mount points inside them
        if mount.kind == "hidden":
            words += "--remount-ro", str(path)
    return [*words, "--"]


def working_bwrap() -> str:
    """Return bubblewrap's path after trying it out. Raises `NoSandbox`, with the remedy.

    Being installed is not enough: a kernel, a container or a unit file can forbid what bubblewrap does.
    """
    if not (program := shutil.which("bwrap")):
        raise NoSandbox(f"bwrap is not installed. {_INSTALL}")
    if not shutil.which("nsenter"):
        raise NoSandbox("nsenter is not installed. Install the util-linux package")
    trial = [*bwrap_prefix(program, SandboxPlan.whole_machine(), network=False), "/bin/sh", "-c", ":"]
    result = process.run(trial, cwd=Path(os.sep), env={}, redact=Redactor(), timeout=30)
    if result.code != 0:
        raise NoSandbox(
            f"bwrap does not work here: {result.output.strip() or 'it gave no answer'}. {_APPARMOR}"
        )
    return program
