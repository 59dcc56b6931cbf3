"""Access control, needed because any page in the browser and any local process can reach loopback."""

import hmac
import re
from collections.abc import Sequence

from flask import Flask, Response, abort, redirect, request
from werkzeug.wrappers import Response as BaseResponse

_LOOPBACK = "127.0.0.1", "localhost", "[::1]"
_COOKIE_SECONDS = 90 * 24 * 3600
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def require_token(app: Flask, token: str, hosts: Sequence[str], cookie: str) -> None:
    """Make the app refuse a request with an unknown host name, a foreign origin or no valid token.

    The token may come as a bearer token, in the cookie named `cookie`, or in the address, which sets that
    cookie. Static files need none. Every response also gets the security headers.
    """
    allowed_hosts = {*_LOOPBACK, *(_without_port(host.lower()) for host in hosts)}

    def is_token(text: str) -> bool:
        return hmac.compare_digest(text.encode(errors="replace"), token.encode())

    @app.before_request
    def check_request() -> BaseResponse | None:
        # A name that is not ours may be a hostile site's, pointed at this address. Any port will do: ssh -L.
        host = request.headers.get("Host", "").lower()
        if _without_port(host) not in allowed_hosts:
            abort(403, "This page answers only to localhost, and to names given with --allow-host.")
        origin = request.headers.get("Origin")
        is_write = request.method not in ("GET", "HEAD")
        has_bearer = is_token(request.headers.get("Authorization", "").removeprefix("Bearer "))
        # A browser sends the cookie by itself, so a write must also come from this very page.
        if (origin or (is_write and not has_bearer)) and origin not in (f"http://{host}", f"https://{host}"):
            abort(403, "That request came from another page.")
        if not is_write and is_token(request.args.get("token", "")):
            response = redirect("/" + request.path.lstrip("/\\"))  # to take the token out of the address bar
            response.set_cookie(cookie, token, _COOKIE_SECONDS, httponly=True, samesite="Lax")
            return response
        if not (has_bearer or is_token(request.cookies.get(cookie, "")) or request.endpoint == "static"):
            abort(401, "This browser has not been given the token, or the token has been changed.")
        return None

    @app.after_request
    def add_security_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response


def _without_port(host: str) -> str:
    return re.sub(r":\d+$", "", host)
