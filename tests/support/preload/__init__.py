"""Running `dispatcher` in a fork of a process that has imported it, which saves most of its time.

The command is still a process of its own, with the test's folder, environment and streams.
"""

import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

_HERE = Path(__file__).parent
# Python or an imported module reads these as it starts, so a fork would miss a change to one.
_READ_AT_START = ("PYTHON", "GIT_", "LANG", "LC_", "PATH", "TZ", "TMPDIR")


class Preloader:
    def __init__(self, address, env):
        self._address = address
        self._env = env

    def can_run(self, env):
        return all(
            env.get(name) == self._env.get(name)
            for name in {*env, *self._env}
            if name.startswith(_READ_AT_START)
        )

    @property
    def command(self):
        return [sys.executable, "-I", "-S", _HERE / "client.py", self._address]


@contextmanager
def preloader():
    env = {
        name: value
        for name, value in os.environ.items()
        if name.startswith(_READ_AT_START) and not name.startswith(("GIT_", "PYTHONDONTWRITEBYTECODE"))
    }
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with tempfile.TemporaryDirectory() as folder:
        address = f"{folder}/socket"
        command = [sys.executable, "-P", _HERE / "server.py", address]
        with subprocess.Popen(command, env=env, cwd=folder, **streams) as server:
            assert server.stdout.readline(), server.stderr.read().decode()
            yield Preloader(address, env)
