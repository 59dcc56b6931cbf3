"""One TLS server on loopback: a Go module proxy and checksum database, and a registry for Cargo and Maven.

Its names are under .test. Only the worker can look those up, so a request has come through its proxy.
"""

import base64
import hashlib
import io
import json
import ssl
import subprocess
import tarfile
import threading
import zipfile
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from tests.support.java import DEBIAN_REPOSITORY

HOSTS = "packages.test", "sums.test", "files.test"
# These have the names of the packages that the probes of `init` ask for.
GO_MODULE, GO_VERSION = "github.com/google/uuid", "v1.6.0"
CRATE = "itoa"


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        if body := self.do_HEAD():
            if self.path.endswith((".zip", ".jar", "/download")):
                self.server.packages_sent.append(self.path)
            self.wfile.write(body)

    def do_HEAD(self):
        self.server.hosts.add(self.headers["Host"].partition(":")[0])
        body = self.server.pages.get(self.path) or _from_debian(self.path)
        self.send_response(200 if body else 404)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return body

    def log_message(self, *_):
        pass


class Registry(ThreadingHTTPServer):
    def __init__(self, certificates):
        super().__init__(("127.0.0.1", 0), _Handler)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(certificates / "tls.pem", certificates / "tls.key")
        self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.hosts, self.packages_sent, self.pages = set(), [], {}
        self._add_go_module()
        self._add_crate()

    def entry(self, host="packages.test"):
        return f"{host}:{self.server_port}"

    def url(self, host="packages.test"):
        return f"https://{self.entry(host)}"

    def _add_go_module(self):
        manifest = f"module {GO_MODULE}\n"
        files = {"go.mod": manifest, "uuid.go": "package uuid\n\nconst Base = 40\n"}
        files = {f"{GO_MODULE}@{GO_VERSION}/{name}": text for name, text in files.items()}
        self.go_sum = (
            f"{GO_MODULE} {GO_VERSION} {_go_hash(files)}\n"
            f"{GO_MODULE} {GO_VERSION}/go.mod {_go_hash({'go.mod': manifest})}\n"
        )
        # The database is a signed tree of one record, so the record's hash is the tree's.
        leaf, key = hashlib.sha256(b"\0" + self.go_sum.encode()).digest(), Ed25519PrivateKey.generate()
        public = b"\1" + key.public_key().public_bytes_raw()
        key_id = hashlib.sha256(b"sums.test\n" + public).digest()[:4]
        tree = f"go.sum database tree\n1\n{_base64(leaf)}\n"
        signed = f"{tree}\n\N{EM DASH} sums.test {_base64(key_id + key.sign(tree.encode()))}\n"
        self.go_sumdb = f"sums.test+{key_id.hex()}+{_base64(public)} {self.url('sums.test')}"
        self.pages |= {
            f"/{GO_MODULE}/@v/{GO_VERSION}.info": json.dumps({"Version": GO_VERSION}).encode(),
            f"/{GO_MODULE}/@v/{GO_VERSION}.mod": manifest.encode(),
            f"/{GO_MODULE}/@v/{GO_VERSION}.zip": zipped(files),
            f"/lookup/{GO_MODULE}@{GO_VERSION}": f"0\n{self.go_sum}\n{signed}".encode(),
            "/tile/8/0/000.p/1": leaf,
        }

    def _add_crate(self):
        files = {
            "Cargo.toml": f'[package]\nname = "{CRATE}"\nversion = "1.0.0"\n',
            "src/lib.rs": "pub const BASE: i32 = 40;\n",
        }
        with tarfile.open(fileobj=(crate := io.BytesIO()), mode="w:gz") as archive:
            for name, text in files.items():
                (member := tarfile.TarInfo(f"{CRATE}-1.0.0/{name}")).size = len(text)
                archive.addfile(member, io.BytesIO(text.encode()))
        checksum = hashlib.sha256(crate.getvalue()).hexdigest()
        release = {"name": CRATE, "vers": "1.0.0", "deps": [], "features": {}, "cksum": checksum}
        self.pages |= {
            "/config.json": json.dumps({"dl": self.url("files.test")}).encode(),
            f"/{CRATE[:2]}/{CRATE[2:4]}/{CRATE}": json.dumps(release).encode(),
            f"/{CRATE}/1.0.0/download": crate.getvalue(),
        }


@contextmanager
def registry(certificates):
    with Registry(certificates) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def make_certificates(folder):
    """Write the server's key, and the folder `trusted` with its authority, as PEM and as a store for Java."""
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    names = ",".join(f"DNS:{host}" for host in HOSTS)
    script = f"""set -e; mkdir trusted
        {new} -subj /CN=authority -addext keyUsage=keyCertSign -keyout ca.key -out trusted/ca.pem
        {new} -subj /CN=registry -CA trusted/ca.pem -CAkey ca.key -keyout tls.key -out tls.pem \
            -addext basicConstraints=CA:false -addext subjectAltName={names}
        keytool -importcert -noprompt -file trusted/ca.pem -keystore trusted/ca.jks -storetype jks \
            -storepass unused"""
    subprocess.run(script, shell=True, cwd=folder, check=True, capture_output=True)
    return folder


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def _from_debian(path):
    file = DEBIAN_REPOSITORY / path.removeprefix("/maven/").removesuffix(".sha1")
    if not (path.startswith("/maven/") and file.is_file()):
        return b""
    content = file.read_bytes()
    return hashlib.sha1(content).hexdigest().encode() if path.endswith(".sha1") else content


def _go_hash(files):
    lines = (f"{hashlib.sha256(files[name].encode()).hexdigest()}  {name}\n" for name in sorted(files))
    return "h1:" + _base64(hashlib.sha256("".join(lines).encode()).digest())


def _base64(data):
    return base64.b64encode(data).decode()
