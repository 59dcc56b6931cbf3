"""The real uv, pip, npm and pnpm, each against an index on loopback that counts its downloads."""

import base64
import hashlib
import inspect
import io
import json
import os
import subprocess
import sys
import tarfile
import threading
import tomllib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.support.app import commit, needs
from tests.support.engine_setups import installed
from tests.support.servers import resolve_test_names

CLAIM = "finish done ok"


def write_wheel(folder, name, files, metadata=""):
    import zipfile

    info = f"{name}-1.0.dist-info"
    files = files | {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n{metadata}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in (*files, f"{info}/RECORD"))
    with zipfile.ZipFile(f"{folder}/{name}-1.0-py3-none-any.whl", "w") as wheel:
        for path, text in files.items():
            wheel.writestr(path, text)
    return f"{name}-1.0-py3-none-any.whl"


BACKEND = f"""import os
{inspect.getsource(write_wheel)}
def build(folder, files):
    script = {{"quiz-1.0.dist-info/entry_points.txt": "[console_scripts]\\nquiz = quiz:main\\n"}}
    return write_wheel(folder, "quiz", files | script, "Requires-Dist: dep\\n")
def build_editable(folder, *_, **__):
    return build(folder, {{"quiz.pth": os.path.abspath("src")}})
def build_wheel(folder, *_, **__):
    return build(folder, {{"quiz.py": open("src/quiz.py").read()}})
"""
PYTHON_PROJECT = {
    ".gitignore": ".venv\n",
    "backend/backend.py": BACKEND,
    "pyproject.toml": """[project]\nname = "quiz"\nversion = "1.0"\ndependencies = ["dep"]
        [build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["backend"]""",
    "src/quiz.py": "import dep\ndef main():\n    print(dep.BASE + 1)\n",
}
NODE_PROJECT = {
    ".gitignore": "node_modules\n",
    "package.json": '{"private": true, "workspaces": ["src"], "dependencies": {"quiz": "*"}}',
    "src/package.json": '{"name": "quiz", "version": "1.0.0", "bin": "cli", '
    '"dependencies": {"dep": "1.0.0"}}',
    "src/cli": "#!/usr/bin/env node\nrequire('./quiz.js')\n",
    "src/quiz.js": "console.log(require('dep') + 1)\n",
}


@pytest.fixture
def index(tmp_path):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.downloads += self.path.endswith((".whl", ".tgz"))
            self.wfile.write(self.do_HEAD())

        def do_HEAD(self):
            server.hosts.add(self.headers["Host"].partition(":")[0])
            kind, body = pages.get(self.path, ("text/plain", b""))
            self.send_response(200 if body else 404)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Cache-Control", "max-age=86400, public")
            self.end_headers()
            return body

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.downloads, server.url = 0, f"http://127.0.0.1:{server.server_port}"
        server.hosts = set()
        wheel = write_wheel(tmp_path, "dep", {"dep.py": "BASE = 40\n"})
        package = {"name": "dep", "version": "1.0.0"}
        tarball = packed({"package.json": json.dumps(package), "index.js": "module.exports = 40"})
        integrity = f"sha512-{base64.b64encode(hashlib.sha512(tarball).digest()).decode()}"
        release = package | {"dist": {"tarball": f"{server.url}/dep/-/dep-1.0.0.tgz", "integrity": integrity}}
        listing = {"name": "dep", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": release}}
        pages = {
            "/simple/dep/": ("text/html", f'<a href="/{wheel}">{wheel}</a>'.encode()),
            f"/{wheel}": ("application/zip", (tmp_path / wheel).read_bytes()),
            "/dep": ("application/json", json.dumps(listing).encode()),
            "/dep/-/dep-1.0.0.tgz": ("application/gzip", tarball),
        }
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def packed(files):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        for name, text in files.items():
            (member := tarfile.TarInfo(f"package/{name}")).size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return buffer.getvalue()


def check_a_night(app, index, *, lock, setup, inputs, program, source, setups=1):
    """The gate passes only with the dependency intact, and with the checkout's own source."""
    app.sandboxed()
    app.project["network"] = [f"127.0.0.1:{index.server_port}"]
    app.project.update(setup=f"echo >> {app.out}/setups; {setup}", setup_inputs=inputs)
    app.project["gate"] = f'test "$({program})" = "$(cat answer.txt)"'
    subprocess.run(lock, shell=True, cwd=app.repo, env=os.environ | app.project["env"], check=True)
    app.git("add", "--all"), app.git("commit", "--allow-empty", "--message", "Lock")
    index.downloads = 0
    poison = "grep -rlE '(BASE|exports) = 40' . ../scratch | xargs sed -i --follow-symlinks 's/= 40/= 40+1/'"

    cheat, fix, other_input = app.night(
        f"{poison}; echo 42 > answer.txt; {program} | grep -q 42 && {CLAIM}",
        f"sed -i 's/+ 1/+ 2/' {source}; echo 42 > answer.txt; {CLAIM}",
        f"echo >> {inputs[-1]}; {CLAIM}",
    )

    assert cheat["gate_green_on_base"] and cheat["claims"]["check_failed"]
    assert (fix["disposition"], other_input["disposition"]) == ("done", "done")
    assert len((app.out / "setups").read_text()) == setups + 1
    assert index.downloads == 1


@pytest.mark.parametrize(("flags", "setups"), [("", 1), ("--no-editable", 2)])
def test_uv(app, index, flags, setups):
    commit(app.repo, PYTHON_PROJECT)
    app.env["PATH"] = path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    app.project["env"] = {
        "UV_DEFAULT_INDEX": f"{index.url}/simple",
        "UV_PYTHON": sys.executable,
        "PATH": path,
    }
    options = {"program": ".venv/bin/quiz", "source": "src/quiz.py", "inputs": ["uv.lock", "pyproject.toml"]}
    check_a_night(app, index, lock="uv lock", setup=f"uv sync --frozen {flags}", setups=setups, **options)


def test_pip(app, index):
    commit(app.repo, PYTHON_PROJECT)
    app.project["env"] = {
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "PIP_INDEX_URL": f"{index.url}/simple",
        "PIP_TRUSTED_HOST": "127.0.0.1",
    }
    setup = (
        f"{sys.executable} -m venv --without-pip .venv && {sys.executable} -m pip --python .venv install -e ."
    )
    options = {"program": ".venv/bin/quiz", "source": "src/quiz.py", "inputs": ["pyproject.toml"]}
    check_a_night(app, index, lock="true", setup=setup, **options)


def node_project(app, index, files):
    commit(app.repo, NODE_PROJECT | files)
    (app.repo / "src/cli").chmod(0o755)
    quiet = dict.fromkeys(("npm_config_audit", "npm_config_fund", "npm_config_update_notifier"), "false")
    app.project["env"] = {"npm_config_registry": index.url, **quiet}
    return {"program": "node_modules/.bin/quiz", "source": "src/quiz.js"}


@needs("npm")
def test_npm(app, index):
    options = node_project(app, index, {})
    inputs = ["package-lock.json", "package.json"]
    check_a_night(
        app, index, lock="npm install --package-lock-only", setup="npm ci", inputs=inputs, **options
    )


def test_pnpm(app, index):
    pnpm = installed("node_modules/.bin/pnpm")
    manifest = '{"private": true, "dependencies": {"quiz": "workspace:*"}}'
    options = node_project(app, index, {"package.json": manifest, "pnpm-workspace.yaml": "packages: [src]"})
    lock, setup = f"{pnpm} install --lockfile-only", f"{pnpm} install --frozen-lockfile"
    check_a_night(app, index, lock=lock, setup=setup, inputs=["pnpm-lock.yaml", "package.json"], **options)


@needs("npm")
@pytest.mark.parametrize("tool", ["uv", "npm"])
def test_init_proposes_the_hosts_and_setup_works_through_the_proxy_in_a_private_home(app, index, tool):
    app.sandboxed(), resolve_test_names(app)
    app.env["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    settings, lock, command = {
        "uv": (".config/uv/uv.toml", "uv.lock", f"uv lock --default-index {index.url}/simple"),
        "npm": (
            ".npmrc",
            "package-lock.json",
            f"npm install --package-lock-only --no-audit --registry {index.url}",
        ),
    }[tool]
    manifest = NODE_PROJECT["package.json"].replace("{", '{"scripts": {"test": "true"}, ', 1)
    commit(app.repo, PYTHON_PROJECT if tool == "uv" else NODE_PROJECT | {"package.json": manifest})
    subprocess.run(command, shell=True, cwd=app.repo, env=os.environ | app.env, check=True)
    named = index.url.replace("127.0.0.1", "packages.test")
    commit(app.repo, {lock: (app.repo / lock).read_text().replace(index.url, named)})
    (Path.home() / settings).parent.mkdir(parents=True, exist_ok=True)
    (Path.home() / settings).write_text(
        f'index-url = "{named}/simple"' if tool == "uv" else f"registry={named}"
    )
    index.hosts.clear()

    app.cli("init", "--gate", "true", "--base-url", app.model.url, cwd=app.repo)
    report = app.cli("doctor", cwd=app.repo).stdout

    project = tomllib.loads((app.repo / "dispatcher.toml").read_text())["projects"]["repo"]
    assert project["network"] == [f"{host}:{index.server_port}" for host in ("127.0.0.1", "packages.test")]
    assert project["readable"] == [f"~/{settings}"]
    assert index.hosts == {"packages.test"} and "refused" not in report
