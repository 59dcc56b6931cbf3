import os
import shutil
import tomllib
from dataclasses import dataclass

import pytest

from tests.support.package_index import package_index


@dataclass
class Written:
    said: str
    progress: str
    project: dict


@pytest.fixture
def index(tmp_path):
    with package_index(tmp_path) as server:
        yield server


@pytest.fixture
def init(app):
    """Run `init` in the sandbox. With `typed`, it is at a terminal, where those are the answers."""
    if not shutil.which("bwrap"):
        pytest.skip("bwrap is not installed")

    def init(*flags, folder=None, typed=None):
        folder = folder or app.repo
        arguments = "init", "--base-url", app.model.url, "--model", "scripted", *flags
        if typed is None:
            done = app.cli(*arguments, cwd=folder)
            said = done.stdout
        else:
            ours, theirs = os.openpty()
            os.write(ours, typed.encode())
            done = app.cli(*arguments, cwd=folder, stdout=theirs, preexec_fn=lambda: os.dup2(theirs, 0))
            os.set_blocking(ours, False)
            said = os.read(ours, 2**16).decode()
            os.close(ours), os.close(theirs)
        (config,) = app.repo.rglob("dispatcher.toml")
        (project,) = tomllib.loads(config.read_text())["projects"].values()
        return Written(said, done.stderr, project)

    return init
