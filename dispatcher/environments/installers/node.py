"""When what npm or pnpm installs depends on nothing but the manifest and the lock file."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dispatcher.environments.installers.contract import Installer, NotReusable

_LOCKS = "package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "yarn.lock"
_SETTINGS = *_LOCKS, "pnpm-workspace.yaml", "node_modules/.package-lock.json"
_LOCAL_FILES = re.compile(r'\b(file|link|workspace):\S+|"link": true|patchedDependencies|pnpmfile')
_PROJECT_SCRIPT = re.compile(r"(pre|post)?(install|prepare|dependencies)|prepublish|pnpm:devPreinstall")
_PACKAGE_SCRIPT = re.compile(r"(pre|post)?install")
# A dependency's script is told where the project is, and some, such as Prisma's, read it. The scripts of
# these common packages only check their own binary or print a message.
_SELF_CONTAINED = {"esbuild", "core-js", "core-js-pure"}
_REMEDY = "To reuse the dependencies, install with --ignore-scripts, and run the scripts after a `&&`"


def _inspect(root: Path, words: Sequence[str], _tracked: Sequence[str]) -> None:
    manifest = _manifest(root / "package.json")
    settings = {name: (root / name).read_text("utf-8") for name in _SETTINGS if (root / name).exists()}
    if "workspaces" in manifest or "packages" in settings.get("pnpm-workspace.yaml", ""):
        raise NotReusable("the project has workspaces")
    if local := _LOCAL_FILES.search("\n".join(settings.values())):
        raise NotReusable(f"the install uses files of the project ({local[0]})")
    if "--ignore-scripts" in words:
        return
    if script := _script(manifest, _PROJECT_SCRIPT):
        raise NotReusable(f"package.json has a `{script}` script. {_REMEDY}")
    if (root / "binding.gyp").exists():
        raise NotReusable(f"the install compiles binding.gyp. {_REMEDY}")
    for folder in (root / "node_modules", *root.glob("node_modules/**/node_modules")):
        for file in (*folder.glob("*/package.json"), *folder.glob("@*/*/package.json")):
            name = str(file.parent.relative_to(folder))
            if name not in _SELF_CONTAINED and _script(_manifest(file), _PACKAGE_SCRIPT):
                raise NotReusable(f"the dependency {name} has an install script. {_REMEDY}")


def _manifest(file: Path) -> dict[str, Any]:
    return dict(json.loads(file.read_bytes()))


def _script(manifest: dict[str, Any], pattern: re.Pattern[str]) -> str | None:
    return next(filter(pattern.fullmatch, manifest.get("scripts") or ()), None)


NODE = Installer(
    program="(?:npm +ci|p?npm +i(?:nstall)?)",
    options="--(?:frozen-lockfile|ignore-scripts|offline|prefer-offline|no-audit|no-fund|no-progress|silent"
    r"|quiet|legacy-peer-deps|prod|(?:omit|include|loglevel)[ =]\w+)",
    reads=("/binding.gyp", "/.pnpmfile.*"),
    makes=("/node_modules", "/package.json", *(f"/{name}" for name in _LOCKS), "/pnpm-workspace.yaml"),
    inspect=_inspect,
)
