"""What mise needs in a sandbox, to give a checkout the tools that it gives the maintainer's clone.

It trusts a config by its path, which for a checkout is new each time.
"""

import contextlib
import os
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from dispatcher.workspace.checkout import Checkout
from dispatcher.workspace.sandbox_plan import SandboxPlan

TRUSTED_PATHS = "MISE_TRUSTED_CONFIG_PATHS"
_TABLES_OF_VERSIONS = "tools", "alias", "tool_alias"


def data_folder(environment: Mapping[str, str]) -> Path:
    """Return the folder that has mise's tools and shims."""
    return _folder(environment, "DATA", ".local/share")


def mise_variables(checkout: Checkout, environment: Mapping[str, str], plan: SandboxPlan) -> dict[str, str]:
    """Return the variables for a sandboxed command. A maintainer who has never run mise needs none."""
    state = _folder(os.environ, "STATE", ".local/state")
    if not (os.access(state, os.F_OK) or os.access(data_folder(environment), os.F_OK)):
        return {}
    config = _global_config()
    variables = {"MISE_STATE_DIR": str(checkout.scratch / "mise")}
    if trusted := [*_trusted_in(checkout, state, config)]:
        variables[TRUSTED_PATHS] = os.pathsep.join(map(str, trusted))
    if config and not plan.shows(_global_file().resolve()):  # its [env] may hold secrets
        file = checkout.home / "mise-versions.toml"
        if not file.exists():
            import tomlkit  # slow to import

            versions = {name: config[name] for name in _TABLES_OF_VERSIONS if name in config}
            file.write_text(
                tomlkit.dumps({**versions, "settings": _switches(config.get("settings"))}), "utf-8"
            )
        variables["MISE_GLOBAL_CONFIG_FILE"] = str(file)
    return variables


def _folder(environment: Mapping[str, str], kind: str, usual: str) -> Path:
    around = environment.get(f"XDG_{kind}_HOME") or Path(environment.get("HOME") or Path.home(), usual)
    return Path(environment.get(f"MISE_{kind}_DIR") or Path(around, "mise"))


def _global_file() -> Path:
    usual = _folder(os.environ, "CONFIG", ".config") / "config.toml"
    return Path(os.environ.get("MISE_GLOBAL_CONFIG_FILE") or usual)


def _global_config() -> dict[str, Any]:
    """Return the tables of the maintainer's own configs, merged. Mise itself reports a malformed one."""
    folder = _folder(os.environ, "CONFIG", ".config")
    merged: dict[str, Any] = {}
    for file in (*sorted(folder.glob("conf.d/*.toml")), _global_file()):
        with contextlib.suppress(OSError, ValueError):
            for name, table in tomllib.loads(file.read_text("utf-8-sig")).items():
                if isinstance(table, dict):
                    merged[name] = merged.get(name, {}) | table
    return merged


def _switches(settings: dict[str, Any] | None) -> dict[str, Any]:
    """Return the settings without those that are text, since a text may be a key or hold a login."""
    return {
        name: _switches(value) if isinstance(value, dict) else value
        for name, value in (settings or {}).items()
        if not isinstance(value, str)
    }


def _trusted_in(checkout: Checkout, state: Path, config: Mapping[str, Any]) -> Iterator[Path]:
    """Yield the checkout's counterpart of each path that the maintainer trusts in their clone."""
    if not checkout.clone_folders:
        return
    clone = checkout.clone_folders[0]
    setting = config.get("settings", {}).get("trusted_config_paths")
    listed = os.environ.get(TRUSTED_PATHS, "").split(os.pathsep) + (
        setting if isinstance(setting, list) else []
    )
    with_subfolders = [Path(os.path.realpath(os.path.expanduser(str(path)))) for path in listed if path]  # noqa: PTH111
    if any(map(clone.is_relative_to, with_subfolders)):
        yield checkout.root
    for path in (*with_subfolders, *map(Path, map(os.path.realpath, state.glob("trusted-configs/*")))):
        if path.is_relative_to(clone):
            yield checkout.root / path.relative_to(clone)
