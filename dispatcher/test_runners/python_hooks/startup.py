"""Runs as each Python process of a gate starts, and waits for a test runner to be imported.

It imports next to nothing, so that other processes lose no time.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

# The line that runs this file gives these four.
FOLDER: str = globals().get("FOLDER", "")
LAUNCHERS: str = globals().get("LAUNCHERS", "")
ROOT: str = globals().get("ROOT", "")
ONLY: frozenset[str] = frozenset(globals().get("ONLY", ()))

VARIABLE = "DISPATCHER_PYTHON_HOOKS"
_PACKAGE = "_dispatcher_hooks"
_HOOKS = {
    "_pytest.config": "pytest_hook",
    "unittest": "unittest_hook",
    "doctest": "doctest_hook",
    "tox": "tox_hook",
    "nox": "tox_hook",
}


def with_hooks(env: Mapping[str, str]) -> dict[str, str]:
    """Return the variables to add to an environment, so that a Python that is given it loads the hooks."""
    own = env.get("PYTHONPATH", "")
    path = own if FOLDER in own else ":".join(filter(None, [FOLDER, own]))
    return {VARIABLE: FOLDER, "PYTHONPATH": path}


def without_hooks(env: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that the worker has changed, as they would have been. An empty one is unset."""
    changed = {}
    for name in (VARIABLE, "PATH", "PYTHONPATH", "PYTHONUSERBASE"):
        entries = ("" if entry == f"{FOLDER}/" else entry for entry in env.get(name, "").split(":"))
        own = ":".join(entry for entry in entries if not entry.startswith((FOLDER, LAUNCHERS)))
        if own != env.get(name, ""):
            changed[name] = own
    return changed


class _Importer:
    """Installs a hook when its runner has been imported, and imports the hooks themselves.

    Their code is given no file name, so that coverage does not count it as the project's.
    """

    def __init__(self) -> None:
        self._searching: set[str] = set()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name.startswith(f"{_PACKAGE}."):
            return type(sys.__spec__)(name, self)  # type: ignore[arg-type]
        if name not in _HOOKS or name in self._searching:
            return None
        self._searching.add(name)
        try:
            finders = (finder for finder in sys.meta_path if hasattr(finder, "find_spec"))
            spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        finally:
            self._searching.discard(name)
        if spec and hasattr(spec.loader, "exec_module"):
            spec.loader = _Loader(spec)  # type: ignore[assignment]
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        with open(f"{FOLDER}/hooks/{module.__name__.partition('.')[2]}.py", "rb") as file:
            exec(compile(file.read(), "<dispatcher>", "exec"), vars(module))


class _Loader:
    """Stands in for a runner's own loader until the runner is imported."""

    def __init__(self, spec: ModuleSpec) -> None:
        self._spec = spec
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._spec.loader = self._loader
        self._loader.exec_module(module)
        try:  # noqa: SIM105
            __import__(f"{_PACKAGE}.{_HOOKS[self._spec.name]}", fromlist=["install"]).install(module)
        except Exception:  # it is another module of that name, or a version that the hook does not fit
            pass


def _start() -> None:
    package = sys.modules[_PACKAGE] = type(sys)(_PACKAGE)
    package.__path__ = []
    this_module = sys.modules[f"{_PACKAGE}.startup"] = type(sys)(f"{_PACKAGE}.startup")
    vars(this_module).update(globals(), __name__=this_module.__name__)
    sys.meta_path.insert(0, _Importer())
    if FOLDER in sys.path:
        # With nothing set, `PYTHONPATH=src:$PYTHONPATH` has an empty entry, which is the working directory.
        own = without_hooks(os.environ).get("PYTHONPATH")
        place = sys.path.index(FOLDER)
        is_lost = own and "" in own.split(":") and os.getcwd() not in sys.path
        sys.path[place : place + 1] = [os.getcwd()] if is_lost else []
    elif "PYTHONUSERBASE" not in os.environ:  # it is unset once it has served, but workers need the hooks too
        os.environ.update(with_hooks(os.environ))
    sys.path[:] = [entry for entry in sys.path if not entry.startswith(FOLDER)]


if __name__ == "__hooks__" and _PACKAGE not in sys.modules:
    _start()
