"""Where the compilers and package tools are that the tests drive. `make programs` installs most of them."""

import os
import subprocess
from pathlib import Path

import pytest

PROGRAMS = (Path(__file__).parents[2] / ".agents").resolve()
GO = PROGRAMS / "go"
# rustup looks for a toolchain in the home folder, which tests replace. So it is asked before any test starts.
_RUST = Path(subprocess.getoutput("rustc --print sysroot 2>/dev/null"))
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
    return path_with(_RUST / "bin", "cargo")


def rust_installation():
    if not (_RUST / "bin/cargo").exists():
        pytest.skip("cargo is not installed")
    return _RUST


def installation_of(program):
    return (folder_of(program) / program).resolve().parents[1]


def go():
    return path_with(GO / "bin", "go")
