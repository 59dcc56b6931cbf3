"""Real packages for uv, pip, npm and pnpm, and an index on loopback that counts their downloads."""

import base64
import hashlib
import inspect
import io
import json
import os
import sys
import tarfile
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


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
# Each is the npm package of that name. The second one copies a folder of the project that installs it.
NODE_PACKAGES = {
    "dep": {},
    "generator": {"scripts": {"postinstall": 'cp -r "$INIT_CWD/src" generated'}},
}


@contextmanager
def package_index(tmp_path):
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
        wheel = write_wheel(tmp_path, "dep", {"dep.py": "BASE = 40\n", "dated.py": r"INVALID = '\d'"})
        server.pages = pages = {
            "/simple/dep/": ("text/html", f'<a href="/{wheel}">{wheel}</a>'.encode()),
            f"/{wheel}": ("application/zip", (tmp_path / wheel).read_bytes()),
        }
        for name, fields in NODE_PACKAGES.items():
            package, path = {"name": name, "version": "1.0.0", **fields}, f"/{name}/-/{name}-1.0.0.tgz"
            tarball = packed({"package.json": json.dumps(package), "index.js": "module.exports = 40"})
            integrity = f"sha512-{base64.b64encode(hashlib.sha512(tarball).digest()).decode()}"
            release = package | {"dist": {"tarball": server.url + path, "integrity": integrity}}
            listing = {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": release}}
            pages[f"/{name}"] = "application/json", json.dumps(listing).encode()
            pages[path] = "application/gzip", tarball
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def packed(files):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        for name, text in files.items():
            (member := tarfile.TarInfo(f"package/{name}")).size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return buffer.getvalue()


def tool_variables(index):
    """Point uv and npm at the index."""
    quiet = dict.fromkeys(("npm_config_audit", "npm_config_fund", "npm_config_update_notifier"), "false")
    return quiet | {
        "npm_config_registry": index.url,
        "UV_DEFAULT_INDEX": f"{index.url}/simple",
        "UV_PYTHON": sys.executable,
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
    }


def stand_in_for_npm(app, script):
    (tools := app.root / "tools").mkdir(exist_ok=True)
    (tools / "npm").write_text(f"#!/bin/sh\n{script}\n")
    (tools / "npm").chmod(0o755)
    app.project.setdefault("env", {})["PATH"] = f"{tools}:{os.environ['PATH']}"
