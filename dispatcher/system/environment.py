"""The environment of a child process, which gets only the variables on an allow-list."""

import os
from collections.abc import Mapping

from dispatcher.config import Lane, Project

# These name files of trusted certificates. Behind a proxy that inspects TLS, no download works without them.
CERTIFICATES = (
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "PIP_CERT"),
    *("NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO", "CARGO_HTTP_CAINFO"),
)
# Like PATH, these say where a compiler is.
COMPILER_HOMES = "JAVA_HOME", "GOROOT", "RUSTUP_HOME"
_ALWAYS = ("PATH", "HOME", "LANG", "LANGUAGE", *CERTIFICATES, *COMPILER_HOMES)


def child_environment(settings: Lane | Project) -> dict[str, str]:
    """Return PATH, HOME, the locale, paths of certificates and compilers, what is listed, and then `env`."""
    passed = (*_ALWAYS, *settings.pass_env, *settings.inherit_env)
    inherited = {
        name: value for name, value in os.environ.items() if name in passed or name.startswith("LC_")
    }
    return {"PATH": os.defpath, **inherited, **settings.env}


def engine_environment(project: Project, lane: Lane, variables: Mapping[str, str]) -> dict[str, str]:
    """Return the lane's environment over the project's `env` and the run's `variables`.

    A PATH that only the project sets goes before the worker's: the engine runs the project's tools, and must
    still find its own program. The project's compilers take the place of the worker's.
    """
    environment = {**project.env, **variables, **child_environment(lane)}
    environment |= {
        name: project.env[name] for name in COMPILER_HOMES if name in project.env.keys() - lane.env
    }
    if "PATH" in project.env and "PATH" not in lane.env:
        environment["PATH"] = os.pathsep.join((project.env["PATH"], environment["PATH"]))
    return environment
