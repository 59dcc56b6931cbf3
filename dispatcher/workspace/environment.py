"""A child process gets its environment by allow-list."""

import os

from dispatcher.config import Lane, Project

_ALWAYS = ("PATH", "HOME", "LANG", "LANGUAGE")


def allowed(settings: Lane | Project) -> dict[str, str]:
    """PATH, HOME, the locale, `pass_env` and `inherit_env` from the worker's own, and then `env`."""
    passed = (*_ALWAYS, *settings.pass_env, *settings.inherit_env)
    inherited = {
        name: value for name, value in os.environ.items() if name in passed or name.startswith("LC_")
    }
    return {"PATH": os.defpath, **inherited, **settings.env}
