"""A real Gitea server on loopback, with SQLite, and a proxy in front of its API that can be made to fail."""

import itertools
import os
import shutil
import socket
import subprocess
from pathlib import Path

import pytest
import requests

from tests.support.app import eventually
from tests.support.fakes.server import TOKEN, Answer, StandIn

PROGRAM = Path(__file__).parents[2] / ".agents" / "gitea" / "bin" / "gitea"
PASSWORD = "dummy-password-0123"
USERS = "maintainer", "robot", "reader", "stranger"
CONFIG = """\
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[api]
MAX_RESPONSE_ITEMS = 5
[cron.update_checker]
ENABLED = false
[indexer]
ISSUE_INDEXER_TYPE = db
[log]
LEVEL = Error
"""


class GiteaServer:
    def __init__(self, folder):
        if not PROGRAM.exists():
            pytest.skip("gitea is not installed: `make programs` installs it")
        self._reserved = socket.socket()  # bound and not listening, so only Gitea can share its port
        self._reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._reserved.bind(("127.0.0.1", 0))
        port = self._reserved.getsockname()[1]
        self.url = f"http://127.0.0.1:{port}"
        self._folder = folder
        self._numbers = itertools.count(1)
        self._env = {"PATH": f"{Path(shutil.which('git')).parent}:{os.defpath}", "HOME": str(folder)}
        self._command = [PROGRAM, "--work-path", folder, "--config", folder / "app.ini"]
        self._session = requests.Session()
        self._session.trust_env = False
        (folder / "app.ini").write_text(CONFIG.format(port=port))

    def __enter__(self):
        self._run("migrate")
        self.tokens = {user: self._create_user(user) for user in USERS}
        with (self._folder / "log").open("w") as log:
            self._process = subprocess.Popen([*self._command, "web"], env=self._env, stdout=log, stderr=log)
        try:
            eventually(self._is_up)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        self._session.close()
        self._reserved.close()

    def request(self, user, method, path, body=None, **query):
        headers = {"Authorization": f"token {self.tokens[user]}"}
        return self._session.request(
            method,
            f"{self.url}/api/v1{path}",
            json=body,
            params=query,
            headers=headers,
            allow_redirects=False,
        )

    def call(self, user, method, path, body=None, **query):
        response = self.request(user, method, path, body, **query)
        assert response.ok, response.text
        return response.json() if response.content else None

    def post_form(self, user, path, /, **fields):
        """Do in the web interface what the API has no route for."""
        with requests.Session() as browser:
            browser.trust_env = False
            browser.post(f"{self.url}/user/login", data={"user_name": user, "password": PASSWORD})
            browser.get(self.url)
            browser.post(
                self.url + path, data={"_csrf": browser.cookies["_csrf"], **fields}
            ).raise_for_status()

    def create_repository(self):
        """Return the name of a new, public repository, to which `robot` can write and `reader` cannot."""
        name = f"quiz{next(self._numbers)}"
        self.call("maintainer", "POST", "/user/repos", {"name": name, "default_branch": "main"})
        for user, permission in (("robot", "write"), ("reader", "read")):
            self.call(
                "maintainer",
                "PUT",
                f"/repos/maintainer/{name}/collaborators/{user}",
                {"permission": permission},
            )
        return f"maintainer/{name}"

    def create_token(self, user, *scopes):
        """Return a name under which `tokens` has one of the user's with only these scopes."""
        name = f"{user}{next(self._numbers)}"
        body = {"name": name, "scopes": scopes}
        response = self._session.post(
            f"{self.url}/api/v1/users/{user}/tokens", json=body, auth=(user, PASSWORD)
        )
        self.tokens[name] = response.json()["sha1"]
        return name

    def _run(self, *arguments):
        done = subprocess.run([*self._command, *arguments], env=self._env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def _create_user(self, name):
        account = "--username", name, "--email", f"{name}@example.org", "--password", PASSWORD
        token = "--access-token", "--access-token-scopes", "all"
        output = self._run("admin", "user", "create", *account, "--must-change-password=false", *token)
        return next(line.split()[-1] for line in output.splitlines() if "token" in line.lower())

    def _is_up(self):
        assert self._process.poll() is None, (self._folder / "log").read_text()
        try:
            return self._session.get(f"{self.url}/api/v1/version").ok
        except requests.ConnectionError:
            return False


class GiteaProxy(StandIn):
    """Passes each request on to the real server as `user`, unless a fault has been ordered for it."""

    def __init__(self, gitea, user="robot"):
        super().__init__()
        self.gitea = gitea
        self.user = user

    def _apply(self, request):
        if request.headers.get("Authorization") != f"Bearer {TOKEN}":
            return Answer(401, {"message": f"invalid token {request.headers.get('Authorization')}"})
        response = self.gitea.request(self.user, request.method, request.path, request.body, **request.query)
        headers = {name: response.headers[name] for name in ("Link", "Location") if name in response.headers}
        if response.is_redirect:
            headers["Location"] = headers["Location"].removeprefix("/api/v1")
        return Answer(response.status_code, response.content, **headers)
