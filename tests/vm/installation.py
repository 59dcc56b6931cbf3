"""dispatcher as a maintainer would set it up on a server, with the system units of `service install`."""

import json
import shlex

from tests.support.app import GATE, toml
from tests.vm.guest.servers import PORTS
from tests.vm.machine import Machine

SERVICE = "dispatcher.service"
NIGHTLY = "dispatcher-nightly.service"
TIMER = "dispatcher-nightly.timer"
CONFIG = "/etc/dispatcher/dispatcher.toml"
# The units make /home and /etc read-only, but for the paths that `service install` lists.
REPO = "/home/dispatcher/quiz"
STATE = "/etc/dispatcher/.dispatcher"  # the default, beside the config
MIRROR = f"{STATE}/mirrors/quiz.git"
KEY = "sk-dummy-0123456789"
ADDRESSES = {name: f"127.0.0.1:{port}" for name, port in PORTS.items()}
ENDPOINT = {"base_url": f"http://{ADDRESSES['model']}/v1", "api_key_env": "MODEL_KEY"}
FINISH = "finish", {"disposition": "done", "summary": "All done."}
_SERVERS = f"""[Unit]
Before={SERVICE}
[Service]
ExecStart=/usr/bin/python3 /opt/guest/servers.py
ExecStartPost=/usr/bin/curl -s --retry 60 --retry-delay 1 --retry-connrefused {ADDRESSES["unlisted"]}/requests
[Install]
WantedBy=multi-user.target
"""


def bash(command):
    return "bash", {"command": command}


class Installation(Machine):
    """Its gate is red until answer.txt says 42. Edit the tables, and then call `save_config`."""

    def install(self):
        self.run("useradd --system --create-home dispatcher")
        self.as_user("git config --global user.name Maintainer; git config --global user.email me@localhost")
        self._configure()
        self.run(f"dispatcher service install --system --config {CONFIG}")
        self.run(f"echo MODEL_KEY={KEY} >> /etc/dispatcher/env")
        self.write("/etc/systemd/system/servers.service", _SERVERS)
        self.run("systemctl enable servers.service")

    def reset(self):
        """Undo what a test has done. A boot for each test would take half as long again."""
        self.run(f"""systemctl disable --now {SERVICE} {TIMER}; systemctl stop {NIGHTLY}
            systemctl reset-failed
            rm -rf /etc/systemd/system/dispatcher*.d; systemctl daemon-reload
            rm -rf {REPO}; find {STATE} -mindepth 1 -delete
            journalctl --rotate; rm -f /{{run,var}}/log/journal/*/*@*
            systemctl restart servers.service""")
        self._configure()

    def _configure(self):
        self.as_user(f"""git init --initial-branch main {REPO}; cd {REPO}
            echo 41 > answer.txt; git add answer.txt; git commit --message Start""")
        self.project = {"repo": REPO, "gate": GATE, "network": [ADDRESSES["listed"]]}
        self.lanes = {"local": {"engine": "native", "model": "scripted", **ENDPOINT}}
        self.settings = {
            "sandbox": "bubblewrap",
            "home": "private",
            "poll_seconds": 2,
            "projects": {"quiz": self.project},
            "lanes": self.lanes,
        }
        self.save_config()

    def print_journal(self):
        """pytest shows this if the test fails."""
        print(self.run("journalctl --output short-monotonic --unit 'dispatcher*'"))

    def save_config(self):
        self.write(CONFIG, "".join(f"{key} = {toml(value)}\n" for key, value in self.settings.items()))

    def shorten(self, unit, *lines):
        """Give a unit a drop-in. It is only for times, so that all else is as `service install` wrote it."""
        section = "Timer" if unit == TIMER else "Service"
        self.write(f"/etc/systemd/system/{unit}.d/times.conf", "\n".join([f"[{section}]", *lines, ""]))
        self.run("systemctl daemon-reload")

    def unit(self, name):
        """Return a unit's properties."""
        return dict(line.split("=", 1) for line in self.run(f"systemctl show {name}").splitlines())

    def wait_for_log(self, pattern):
        return self.wait_for(f"journalctl --boot --output cat --unit 'dispatcher*' --grep '{pattern}'")

    def as_user(self, script):
        return self.run(f"runuser --user dispatcher -- bash -ec {shlex.quote(script)}")

    def json(self, arguments):
        return json.loads(self.as_user(f"dispatcher {arguments} --json --config {CONFIG}"))

    def git(self, arguments, folder=REPO):
        return self.as_user(f"git -C {folder} {arguments}")

    def add(self):
        self.json("add 'Fix the answer'")

    def script(self, *calls):
        body = shlex.quote(json.dumps(calls))
        self.run(f"curl -fsS --request PUT --data {body} {ADDRESSES['model']}")

    def requests(self, server):
        return json.loads(self.run(f"curl -fsS {ADDRESSES[server]}/requests"))

    def processes(self):
        """Return the command line of each process of the service's user."""
        return self.attempt("pgrep --list-full --uid dispatcher")[1].splitlines()

    def wait_for_result(self, item=1):
        """Wait until the item is delivered, and return its runs. It must have ended in `review`."""
        query = f"select count(*) from items where id = {item} and status in ('review', 'waiting')"
        code = f"import sqlite3; assert sqlite3.connect('tracker.sqlite3').execute({query!r}).fetchone()[0]"
        # Under emulation, polling with `dispatcher show` would leave the worker little time.
        self.wait_for(f"cd {STATE}; runuser --user dispatcher -- python3 -S -c {shlex.quote(code)}")
        shown = self.json(f"show {item}")
        assert shown["item"]["status"] == "review", shown["runs"][-1]
        return shown["runs"]
