"""When what `uv sync` makes depends on no source's content."""

import json
import posixpath
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from dispatcher.environments.installers.contract import EditableBuild, Installer, NotReusable

_BACKENDS = {"uv_build", "hatchling.build", "flit_core.buildapi", "setuptools.build_meta"}
_BUILD_REQUIREMENT = re.compile(r"(uv[_-]build|hatchling|flit[_-]core|setuptools|wheel)(?![\w.-]| *@)")
_BUILD_SCRIPTS = "setup.py", "setup.cfg", "hatch.toml"
_BUILD_SETTING = re.compile(
    r"build-system\.backend-path|tool\.(uv\.build-backend|hatch\.(build|metadata)|flit|setuptools|distutils)\."
)
# These only say where the packages are, or concern a source archive. Any other may be a hook, or copy a file.
_PLAIN_BUILD_SETTING = re.compile(
    r"""tool\.(
        uv\.build-backend\.(module-name|module-root|source-include|source-exclude)
        | hatch\.build\.(targets\.sdist\..*|(targets\.wheel\.)?packages)
        | hatch\.metadata\.allow-direct-references
        | flit\.(module|sdist)\..*
        | setuptools\.(packages|package-dir|py-modules|package-data|include-package-data|zip-safe)(\..*)?
    )""",
    re.VERBOSE,
)
_READ_BY_BACKENDS = "MANIFEST.in", "LICEN[CS]E*", "COPYING*", "NOTICE*", "AUTHORS*"
_NAMES_A_FILE = "project.readme", "project.readme.file", "project.license.file", "project.license-files"
_REMEDY = "To reuse the dependencies, start setup with `uv sync --frozen --no-install-local && `"


def _inspect(root: Path, words: Sequence[str], tracked: Sequence[str]) -> EditableBuild | None:
    if not (root / ".venv/pyvenv.cfg").is_file():
        raise NotReusable("uv made no .venv in the folder where setup starts")
    packages = tomllib.loads((root / "uv.lock").read_text("utf-8")).get("package", [])
    sources = [source for package in packages for source in package["source"].items()]
    for kind, place in sources:
        if kind == "registry" and _is_path(place):  # `--no-install-local` installs these too
            raise NotReusable(f"uv.lock takes packages from the folder {place}")
    if {"--frozen", "--no-install-local"} <= set(words):
        return None
    manifest = tomllib.loads((root / "pyproject.toml").read_text("utf-8"))
    project, is_built = manifest.get("project", {}), ("editable", ".") in sources
    reasons = [f"pyproject.toml has a dynamic `{field}`" for field in project.get("dynamic", ())]
    paths = (place for _, place in sources if place != "." and _is_path(place))
    reasons += (f"uv.lock takes a package from {path}" for path in paths)
    if manifest.get("tool", {}).get("uv", {}).get("workspace", {}).get("members"):
        reasons.append("a new folder could become a member of the workspace")
    if is_built:
        reasons += _why_not_plain(root, manifest)
    if reasons:
        raise NotReusable(f"{reasons[0]}. {_REMEDY}")
    if not is_built:
        return None
    folders = {posixpath.dirname(path) for path in tracked if path.endswith(".py")} - {"", "src"}
    files = ".gitignore", *(f"/{glob}" for glob in _metadata_files(manifest))
    return EditableBuild(files, frozenset(folders))


def _is_path(place: str) -> bool:
    return place.startswith("file:") or "://" not in place


def _why_not_plain(root: Path, manifest: Mapping[str, Any]) -> Iterator[str]:
    """Yield each sign that the project's own build does more than link to its sources."""
    system = manifest.get("build-system", {})
    if system.get("build-backend") not in _BACKENDS:
        yield "it is not known what the project's build backend reads"
    for requirement in system.get("requires", ()):
        if not _BUILD_REQUIREMENT.match(requirement):
            yield f"the build uses {requirement}"
    yield from (f"the build may use {name}" for name in _BUILD_SCRIPTS if (root / name).exists())
    for key, _ in _settings(manifest):
        if _BUILD_SETTING.match(key) and not _PLAIN_BUILD_SETTING.fullmatch(key):
            yield f"pyproject.toml sets {key}"
    for file in (file for glob in _metadata_files(manifest) for file in root.glob(glob)):
        if file.resolve() != root.resolve() / file.relative_to(root):
            yield f"{file.relative_to(root)} is reached through a link"
    for file in root.glob(".venv/lib/*/site-packages/*.dist-info/direct_url.json"):
        origin = json.loads(file.read_bytes())
        if "dir_info" in origin and not origin["dir_info"].get("editable"):
            yield "the project is not installed in editable mode"


def _metadata_files(manifest: Mapping[str, Any]) -> list[str]:
    """Return the globs of the files that a backend reads for the project's metadata."""
    named = (posixpath.normpath(str(value)) for key, value in _settings(manifest) if key in _NAMES_A_FILE)
    return [*_READ_BY_BACKENDS, *named]


def _settings(value: object, key: str = "") -> Iterator[tuple[str, object]]:
    """Yield each value in nested tables and lists, with its dotted key. An empty table is a value too."""
    if value and isinstance(value, dict):
        for name, inner in value.items():
            yield from _settings(inner, f"{key}.{name}" if key else name)
    elif isinstance(value, list):
        for inner in value:
            yield from _settings(inner, key)
    else:
        yield key, value


UV = Installer(
    program="uv +sync",
    options=r"-q|--(?:frozen|locked|offline|quiet|no-progress|compile-bytecode|all-extras|all-groups|dev"
    r"|no-dev|no-default-groups|no-install-(?:project|local)"
    r"|(?:extra|(?:no-|only-)?group|python)[ =]\w[\w.-]*)",
    reads=("pyproject.toml", ".python-versions", *(f"/{name}" for name in _BUILD_SCRIPTS)),
    makes=("/.venv", "/uv.lock", "*.egg-info"),
    inspect=_inspect,
    # A file that draws a warning is left uncompiled, since a gate that imports it may fail on that warning.
    precompile=".venv/bin/python -I -W error -m compileall -qq -j0 .venv/lib || true",
)
