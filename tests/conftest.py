import json
import os
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from hypothesis import settings

from tests.support.app import AppFixture
from tests.support.forge_drivers import open_forge
from tests.support.gitea import GiteaServer
from tests.support.preload import preloader
from tests.support.scripted_model import ScriptedModel
from tests.support.tracker_drivers import open_driver

# These start every command from its installed script, as a user or systemd does.
NEVER_PRELOADED = "tests/manual/", "tests/system/test_service.py"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def closed_address():
    """An address of our own at which connections are refused."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{reserved.getsockname()[1]}"


@pytest.fixture(autouse=True)
def _own_home(tmp_path, monkeypatch, closed_address):
    """No test sees the developer's git config, dispatcher config, proxy, keys or Ollama."""
    for name in list(os.environ):
        if name.upper().startswith(("DISPATCHER_", "GIT_", "XDG_")) or name.upper().endswith(
            ("_PROXY", "_KEY", "_BASE_URL")
        ):
            monkeypatch.delenv(name)
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # or each command compiles the package anew
    monkeypatch.setenv("OLLAMA_HOST", closed_address)
    home = tmp_path / "home"
    home.mkdir()
    (home / ".gitconfig").write_text("[user]\nname = Maintainer\nemail = maintainer@localhost\n")
    monkeypatch.setenv("HOME", str(home))


@pytest.fixture
def model():
    with ScriptedModel() as model:
        yield model
    assert not model.protocol_errors


@pytest.fixture(scope="session")
def preloaded(request):
    if request.config.getoption("--no-preload"):
        yield None
        return
    with preloader() as server:
        yield server


@pytest.fixture
def app(tmp_path, model, request, preloaded):
    with AppFixture(tmp_path, model) as app:
        if not request.node.nodeid.startswith(NEVER_PRELOADED):
            app.preloader = preloaded
        yield app


@pytest.fixture
def driver(request, app, monkeypatch):
    with open_driver(request, app, monkeypatch) as driver:
        yield driver


@pytest.fixture(scope="session")
def gitea(tmp_path_factory):
    with GiteaServer(tmp_path_factory.mktemp("gitea")) as server:
        yield server


@pytest.fixture
def forge(request, app, monkeypatch):
    with open_forge(request, app, monkeypatch) as forge:
        yield forge


@pytest.fixture
def webhook(app):
    """A webhook for apprise. It refuses while `is_down`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.messages += [] if server.is_down else [body]
            self.send_response(503 if server.is_down else 200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.messages, server.is_down = [], False
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        app.settings["notify"] = {"urls_env": "WEBHOOK"}
        app.env["WEBHOOK"] = f"json://127.0.0.1:{server.server_port}/private-path"
        yield server
        server.shutdown()


def pytest_addoption(parser):
    parser.addoption(
        "--no-preload", action="store_true", help="Start every command from its installed script."
    )
    parser.addoption("--screenshots", metavar="DIR", help="Keep a picture of each screen of the page here.")
    parser.addoption("--seeds", type=int, default=4, help="How many seeds each generated test is run with.")


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        metafunc.parametrize("seed", range(metafunc.config.getoption("--seeds")))


def pytest_sessionfinish(session):
    """CI installs every outside program, so a skip there is a test that silently did not run."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("CI") and reporter and reporter.stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
