"""Running `dispatcher` in a fork of a process that has imported it, which saves most of its time.

The command is still a process of its own, with the test's folder, environment and streams.
"""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

# Python or an imported module reads these as it starts, so a fork would miss a change to one.
_READ_AT_START = ("PYTHON", "GIT_", "LANG", "LC_", "PATH", "TZ", "TMPDIR")
# It reads an exit code, or a signal's number with a minus sign, and ends in that way itself.
_END_AS_TOLD = "read code && case $code in -*) kill $code $$;; *) exit $code;; esac"


class Fork:
    """A command that the server has forked. It is used like a `Popen` whose streams are pipes of text.

    A process can wait only for its own children, so the server tells a shell how the command ended.
    """

    def __init__(self, address, arguments, cwd, env, stderr=None):
        their_in, our_in = os.pipe()
        our_out, their_out = os.pipe()
        our_err, their_err = (None, os.dup(stderr.fileno())) if stderr else os.pipe()
        with socket.socket(socket.AF_UNIX) as server:
            server.connect(address)
            socket.send_fds(server, [b"."], [their_in, their_out, their_err])
            server.sendall(json.dumps([arguments, cwd, env], default=os.fsdecode).encode())
            server.shutdown(socket.SHUT_WR)
            self.pid = int.from_bytes(server.recv(4))
            assert self.pid, "the preloader has ended"
            self._shell = subprocess.Popen(["/bin/sh", "-c", _END_AS_TOLD], stdin=server, text=True)
        for descriptor in (their_in, their_out, their_err):
            os.close(descriptor)
        self._shell.stdin = os.fdopen(our_in, "w")
        self._shell.stdout = os.fdopen(our_out)
        self._shell.stderr = None if stderr else os.fdopen(our_err)

    def __getattr__(self, name):
        return getattr(self._shell, name)

    def send_signal(self, number):
        if self._shell.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


class Preloader:
    def __init__(self, address, env):
        self._address = address
        self._env = env

    def can_start(self, cwd, env, stderr=None, **other_options):
        """Whether a fork would be the same as a process that `Popen` starts with these options."""
        names = (name for name in {*env, *self._env} if name.startswith(_READ_AT_START))
        is_same_at_start = all(env.get(name) == self._env.get(name) for name in names)
        return is_same_at_start and not other_options and not isinstance(stderr, int)

    def start(self, arguments, **options):
        return Fork(self._address, arguments, **options)


@contextlib.contextmanager
def preloader():
    env = {
        name: value
        for name, value in os.environ.items()
        if name.startswith(_READ_AT_START) and not name.startswith(("GIT_", "PYTHONDONTWRITEBYTECODE"))
    }
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with tempfile.TemporaryDirectory() as folder:
        address = f"{folder}/socket"
        command = [sys.executable, "-P", Path(__file__).with_name("server.py"), address]
        with subprocess.Popen(command, env=env, cwd=folder, **streams) as server:
            assert server.stdout.readline(), server.stderr.read().decode()
            yield Preloader(address, env)
