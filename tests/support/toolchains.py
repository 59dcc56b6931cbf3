"""Where the compilers and package tools are that the tests drive. `make programs` installs most of them."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

PROGRAMS = (Path(__file__).parents[2] / ".agents").resolve()
GO = PROGRAMS / "go"
_FOLDERS = {
    **dict.fromkeys(("just", "mise", "bun"), "toolchains/bin"),
    **dict.fromkeys(("gradle", "mvn"), "jvm/bin"),
    "go": "go/bin",
    "poetry": "poetry/bin",
    "pnpm": "node_modules/.bin",
    "yarn": "yarn/node_modules/.bin",
}


def folder_of(program):
    """Return the folder to put on PATH for a program that `make programs` installs, or skip the test."""
    if not ((folder := PROGRAMS / _FOLDERS[program]) / program).exists():
        pytest.skip(f"{program} is not installed: `make programs` installs it")
    return folder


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
