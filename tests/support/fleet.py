"""A real Temporal server on loopback, and a setup whose attempts are made by hosts."""

import json
import os
import secrets
import socket
import subprocess
from pathlib import Path

import pytest

from tests.support.app import AppFixture, eventually

PROGRAM = Path(__file__).parents[2] / ".agents" / "temporal" / "bin" / "temporal"


class Temporal:
    def __init__(self, folder, *options):
        if not PROGRAM.exists():
            pytest.skip("temporal is not installed: `make programs` installs it")
        self._folder = folder
        self._options = options
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.address = f"127.0.0.1:{self.port}"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        options = "--headless", "--ip=127.0.0.1", f"--port={self.port}", "--db-filename=temporal.db"
        quiet = subprocess.DEVNULL
        self._process = subprocess.Popen(
            [PROGRAM, "server", "start-dev", *options, *self._options],
            **self._place,
            stdout=quiet,
            stderr=quiet,
        )
        eventually(lambda: self._ask("workflow", "count").returncode == 0)

    def kill(self):
        self._process.kill()
        self._process.wait()

    def history(self, workflow_id):
        """As JSON, with its payloads decoded."""
        shown = self._ask("workflow", "show", "--workflow-id", workflow_id, "--detailed")
        assert shown.returncode == 0, shown.stderr
        return shown.stdout

    def workflows(self):
        return json.loads(self._ask("workflow", "list", "--output=json").stdout)

    def _ask(self, *words):
        command = [PROGRAM, *words, "--address", self.address]
        return subprocess.run(command, **self._place, capture_output=True, text=True, timeout=60)

    @property
    def _place(self):
        return {"cwd": self._folder, "env": {"PATH": os.environ["PATH"], "HOME": str(self._folder)}}


class FleetFixture(AppFixture):
    """Unless a test starts hosts of its own, one is kept running with the present config and environment."""

    def __init__(self, root, model, temporal):
        super().__init__(root, model)
        self.settings["fleet"] = {
            "address": temporal.address,
            "prefix": secrets.token_hex(4),
            "heartbeat_seconds": 2,
        }
        self.is_manned = True
        self._host = self._host_knows = None

    def host(self, name, *flags, **env):
        self.is_manned = False
        return self._start_host(name, *flags, **env)

    def start(self, *arguments, **options):
        knows = json.dumps([self.settings, self.env], default=str)
        if self.is_manned and arguments[0] in ("run", "work") and knows != self._host_knows:
            if self._host:
                self._host.terminate(), self.wait(self._host)
            self._host, self._host_knows = self._start_host("host", "--concurrency", "4"), knows
        return super().start(*arguments, **options)

    def log_of(self, name):
        return (self.root / f"{name}.log").read_text()

    def parcels(self):
        return self.git("for-each-ref", "--format=%(refname)", "refs/dispatcher").split()

    def has_pushed_a_tree(self):
        return any("checkpoints/" in self.git("show", f"{ref}:refs") for ref in self.parcels())

    def wait(self, process, exits=0, stdin=None):
        assert not any("Traceback" in log.read_text() for log in self.root.glob("*.log"))
        return super().wait(process, exits, stdin)

    def worktrees(self):
        return list(self.root.glob("*/trees/*"))

    def _start_host(self, name, *flags, **env):
        with (self.root / f"{name}.log").open("w") as log:
            env = {**os.environ, **self.env, **env}
            return super().start("host", "--state-dir", name, *flags, stderr=log, env=env)
