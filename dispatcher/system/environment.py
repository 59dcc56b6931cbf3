"""The environment of a child process, which gets only the variables on an allow-list."""

import os

from dispatcher.config import Lane, Project

# These name files of trusted certificates. Behind a proxy that inspects TLS, no download works without them.
CERTIFICATES = (
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "PIP_CERT"),
    *("NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO", "CARGO_HTTP_CAINFO"),
)
_ALWAYS = ("PATH", "HOME", "LANG", "LANGUAGE", *CERTIFICATES)


def child_environment(settings: Lane | Project) -> dict[str, str]:
    """Return PATH, HOME, the locale, certificate paths, `pass_env` and `inherit_env`, and then `env`."""
    passed = (*_ALWAYS, *settings.pass_env, *settings.inherit_env)
    inherited = {
        name: value for name, value in os.environ.items() if name in passed or name.startswith("LC_")
    }
    return {"PATH": os.defpath, **inherited, **settings.env}
