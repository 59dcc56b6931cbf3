"""Where the compilers are that tests/runners drives."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

GO = (Path(__file__).parents[2] / ".agents" / "go").resolve()


def path_with(folder, program):
    """Return a PATH that starts with the program's folder, and a mark that skips a test without it."""
    is_absent = not (folder / program).exists()
    return f"{folder}:{os.defpath}", pytest.mark.skipif(is_absent, reason=f"{program} is not installed")


def rust():
    """rustup looks for a toolchain in the home folder, which tests replace. So this names the toolchain."""
    ask = "rustc", "--print", "sysroot"
    sysroot = subprocess.run(ask, capture_output=True, text=True).stdout if shutil.which("rustc") else ""
    return path_with(Path(sysroot.strip(), "bin"), "cargo")


def go():
    return path_with(GO / "bin", "go")
