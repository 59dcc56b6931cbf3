"""Servers on loopback that note what reaches them, and a stand-in for the worker's name lookups."""

import select
import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.command, self.path, self.headers, body))
        _, is_redirect, location = self.path.partition("/redirect?")
        self.send_response(302 if is_redirect else 200)
        self.send_header("Location", location)
        self.end_headers()
        self.wfile.write(self.server.name.encode())

    do_POST = do_GET

    def do_CONNECT(self):
        """As an upstream proxy, it leads every tunnel to `tunnels_to`."""
        self.server.requests.append((self.command, self.path, self.headers, b""))
        self.send_response(200), self.end_headers()
        with socket.create_connection(self.server.tunnels_to) as other:
            peers = {self.connection: other, other: self.connection}
            while data := (ready := select.select(peers, [], [])[0][0]).recv(65_536):
                peers[ready].sendall(data)

    def log_message(self, *_):
        pass


@contextmanager
def noting_server(name, tls=None):
    """It answers with its name, and `/redirect?URL` redirects."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.name, server.requests, server.address = name, [], f"127.0.0.1:{server.server_port}"
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def resolve_test_names(app, unknown=()):
    """In the worker, each name under .test leads to 127.0.0.1, and is noted in the file that is returned.

    The names in `unknown` lead nowhere, and no name server is asked for them.
    """
    (folder := app.root / "site").mkdir()
    (folder / "sitecustomize.py").write_text(f"""import socket
look_up = socket.getaddrinfo
def getaddrinfo(host, *rest, **options):
    if host in {list(unknown)!r}:
        raise socket.gaierror("unknown")
    if str(host).endswith(".test"):
        with open("{folder}/names", "a") as names:
            print(host, file=names)
        if host.startswith("unknown"):
            raise socket.gaierror("unknown")
        host = "127.0.0.1"
    return look_up(host, *rest, **options)
socket.getaddrinfo = getaddrinfo
""")
    app.env["PYTHONPATH"] = str(folder)
    app.preloader = None
    (folder / "names").touch()
    return folder / "names"
