"""A stand-in for the providers of subscriptions, and the files in which each program keeps its login.

It is an HTTPS proxy on loopback that answers for every host itself, so nothing leaves the machine. It is as
strict as a provider may be: a refresh token works once, and a renewal revokes the old access token.
"""

import base64
import json
import ssl
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from http.server import ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl

from tests.support.scripted_model import Step, _Handler, _whole, error

HOSTS = ["platform.claude.com", "api.anthropic.com", "auth.openai.com", "chatgpt.com", "auth.x.ai"]
FILES = {
    "claude-code": ".claude/.credentials.json",
    "codex": ".codex/auth.json",
    "acp": ".local/share/opencode/auth.json",
}
CODEX_CONFIG = """check_for_update_on_startup = false\nanalytics.enabled = false
features = { apps = false, plugins = false, enable_request_compression = false }"""
_ACCOUNT = {
    "id": "mine",
    "plan_type": "plus",
    "structure": "personal",
    "account_routing_override": "NO_CONSTRAINT",
}
_ACCOUNTS = {"accounts": [{**_ACCOUNT, "workspace_backend_origin": "https://chatgpt.com"}]}


def jwt(generation, lifetime):
    account = {"chatgpt_account_id": "mine", "chatgpt_user_id": "me", "chatgpt_plan_type": "plus"}
    claims = {"exp": int(time.time() + lifetime), "https://api.openai.com/auth": account}
    parts = (base64.urlsafe_b64encode(json.dumps(p).encode()).decode().rstrip("=") for p in ({}, claims))
    return ".".join([*parts, f"access{generation}"])


def log_in(engine, lifetime, generation=1):
    """Write the user's login, which expires in so many seconds. Returns its file."""
    access, refresh, at = (
        jwt(generation, lifetime),
        f"refresh-{generation}",
        int(time.time() + lifetime) * 1000,
    )
    claude = {"accessToken": access, "refreshToken": refresh, "expiresAt": at, "scopes": ["user:inference"]}
    codex = {"id_token": access, "access_token": access, "refresh_token": refresh, "account_id": "mine"}
    opencode = {"type": "oauth", "access": access, "refresh": refresh, "expires": at, "accountId": "mine"}
    document = {
        "claude-code": {"claudeAiOauth": {**claude, "subscriptionType": "max"}},
        "codex": {"auth_mode": "chatgpt", "tokens": codex, "last_refresh": "2026-01-01T00:00:00Z"},
        "acp": {"openai": opencode, "other": {"type": "api", "key": "dummy"}},
    }[engine]
    file = Path.home() / FILES[engine]
    file.parent.mkdir(parents=True, exist_ok=True)
    (draft := file.with_name("draft")).write_text(json.dumps(document))
    draft.replace(file)
    return file


class _Provider(_Handler):
    def do_CONNECT(self):
        self.send_response(200), self.end_headers()
        with suppress(OSError), self.server.tls.wrap_socket(self.connection, server_side=True) as inner:
            _Provider(inner, self.client_address, self.server)
            inner.unwrap()

    def do_GET(self):
        if "Upgrade" in self.headers:  # Codex then does without a WebSocket
            return self._send(*_whole(error(426)))
        is_known = self.path.endswith("/accounts/check")
        return self._send(*_whole(self._refusal() or (Step(body=_ACCOUNTS) if is_known else error(404))))

    def do_POST(self):
        if self.path.endswith("/token"):
            return self._send(*_whole(self._renew()))
        if refusal := self._refusal():
            self.rfile.read(int(self.headers["Content-Length"]))
            return self._send(*_whole(refusal))
        self.path = self.path.replace("/backend-api/codex/", "/v1/")
        return super().do_POST()

    def _refusal(self):
        is_current = self.headers.get("Authorization", "").endswith(f".access{self.server.generation}")
        return None if is_current else error(401)

    def _renew(self):
        server, kind = self.server, self.headers["Content-Type"]
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        fields = json.loads(body) if kind == "application/json" else dict(parse_qsl(body))
        server.renewals.append({"url": self.headers["Host"] + self.path, "type": kind, **fields})
        if step := server.on_renewal():
            return step
        if fields["refresh_token"] != f"refresh-{server.generation}":
            return Step(status=400, body={"error": "invalid_grant"})
        server.generation += 1
        access = jwt(server.generation, 3600)
        tokens = {"access_token": access, "id_token": access, "refresh_token": f"refresh-{server.generation}"}
        return Step(body={**tokens, "expires_in": 3600, "scope": "user:inference"})


@contextmanager
def subscription_provider(folder, model):
    """Its `env` leads a program to it. `on_renewal` may return a step to answer with."""
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    names = ",".join(f"DNS:{host}" for host in HOSTS)
    subprocess.run(
        f"{new} -subj /CN=authority -addext keyUsage=keyCertSign -keyout ca.key -out ca.pem && "
        f"{new} -subj /CN=provider -CA ca.pem -CAkey ca.key -keyout tls.key -out tls.pem "
        f"-addext basicConstraints=CA:false -addext subjectAltName={names}",
        shell=True,
        cwd=folder,
        check=True,
        capture_output=True,
    )
    with ThreadingHTTPServer(("127.0.0.1", 0), _Provider) as server:
        server.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        server.tls.load_cert_chain(folder / "tls.pem", folder / "tls.key")
        server.model, server.generation, server.renewals, server.on_renewal = model, 1, [], lambda: None
        server.env = dict.fromkeys(["NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE"], str(folder / "ca.pem"))
        server.env["HTTPS_PROXY"] = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
