"""The request that exchanges a refresh token for new tokens."""

import contextlib
import json
import ssl
import urllib.request
from collections.abc import Mapping
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.parse import urlencode

import certifi

from engines.logins.formats import Grant, Tokens

_SECONDS = 30  # Claude Code takes over a lock that is a minute old
_MOST_BYTES = 65_536
# A network that inspects TLS has these set for the programs.
_CERTIFICATES = "NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE", "CODEX_CA_CERTIFICATE"


def request_tokens(grant: Grant, environment: Mapping[str, str], *, as_json: bool) -> Tokens:
    """Return the new tokens. Raises `OSError`, which never quotes the answer, as that may hold a token."""
    fields = {
        "grant_type": "refresh_token",
        "refresh_token": grant.refresh_token,
        "client_id": grant.client_id,
        **({"scope": grant.scope} if grant.scope else {}),
    }
    body = json.dumps(fields) if as_json else urlencode(fields)
    content_type = "application/json" if as_json else "application/x-www-form-urlencoded"
    headers = {"Content-Type": content_type, "Accept": "application/json", "User-Agent": "dispatcher"}
    try:
        request = urllib.request.Request(grant.url, body.encode(), headers)
        with _opener(environment).open(request, timeout=_SECONDS) as answer:
            return Tokens.model_validate_json(answer.read(_MOST_BYTES))
    except HTTPError as error:
        error.close()
        advice = ". Log in again with the agent's own program" if error.code in (400, 401) else ""
        raise OSError(f"{grant.url} answered {error.code}{advice}") from None
    except OSError as error:
        raise OSError(f"cannot reach {grant.url}: {getattr(error, 'reason', error)}") from None
    except (ValueError, HTTPException):
        raise OSError(f"{grant.url} gave no tokens") from None


def _opener(environment: Mapping[str, str]) -> urllib.request.OpenerDirector:
    """Return an opener with the proxy and the certificates that the lane's program would use."""
    tls = ssl.create_default_context()
    for path in filter(None, (certifi.where(), *map(environment.get, _CERTIFICATES))):
        with contextlib.suppress(OSError):  # another tool's variable may be out of date
            tls.load_verify_locations(path)
    proxies = urllib.request.getproxies()
    if proxy := environment.get("https_proxy") or environment.get("HTTPS_PROXY"):
        proxies["https"] = proxy
    return urllib.request.build_opener(
        urllib.request.ProxyHandler(proxies), urllib.request.HTTPSHandler(context=tls)
    )
