"""The versions of its tools that a project asks for, and what makes a version manager give them."""

import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from dispatcher.scaffold.project_files import ProjectFiles, Table
from dispatcher.workspace import mise

# In one folder, mise lets the first of these decide.
_MISE_FILES = """.mise.toml mise.toml mise/config.toml .mise/config.toml .config/mise.toml
    .config/mise/mise.toml .config/mise/config.toml""".split()  # noqa: SIM905
_OWN_FILES = {"node": (".nvmrc", ".node-version")}  # any other tool's is named like .python-version
_OTHER_NAMES = {"node": "nodejs", "go": "golang"}
# They say where a version manager keeps its tools, or which of a project's configs it reads.
_SHELL_VARIABLES = "PYENV_VERSION", "ASDF_DIR", "ASDF_DATA_DIR", "MISE_DATA_DIR", "MISE_ENV"


def pinned_version(files: ProjectFiles, tool: str) -> str | None:
    """Return the version that the nearest file asks for, such as "3.12". Of several, it is the first."""
    workdir = PurePosixPath("/", files.workdir)
    versions = (each for folder in (workdir, *workdir.parents) for each in _versions_in(files, folder, tool))
    version = next(filter(None, versions), None)
    return version and re.sub(r"^v(?=\d)", "", version)


def version_manager_env(files: ProjectFiles) -> dict[str, str]:
    """Return the `env` with which a checkout gets the versions that the maintainer's clone gets.

    Shims read a checkout's tracked files by themselves. This is for what only the maintainer's shell does, as
    with nvm and `mise activate`, and for what only their own disk says.
    """
    env = {name: os.environ[name] for name in _SHELL_VARIABLES if os.environ.get(name)}
    search_path = [Path(folder) for folder in os.get_exec_path() if folder]
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    if pyenv / "shims" in search_path and (versions := _untracked_python_versions(files)):
        env.setdefault("PYENV_VERSION", ":".join(versions))
    if first := [folder for folder in (_mise_shims(files), _nvm_folder(files, search_path)) if folder]:
        # No checkout can use a folder of the clone, and `mise activate` has chosen its own for this shell.
        left_out = files.root, mise.data_folder(os.environ) / "installs"
        rest = [folder for folder in search_path if not any(map(folder.is_relative_to, left_out))]
        if (folders := list(dict.fromkeys([*first, *rest]))) != list(dict.fromkeys(search_path)):
            env["PATH"] = os.pathsep.join(map(str, folders))
    return env


def _versions_in(files: ProjectFiles, folder: PurePosixPath, tool: str) -> Iterator[str]:
    names = tool, _OTHER_NAMES.get(tool, tool), f"core:{tool}"
    for file in _MISE_FILES:
        tools = files.toml(str(folder / file)).table("tools")
        for value in (tools.get(name) for name in names):
            first = value[0] if isinstance(value, list) and value else value
            yield first if isinstance(first, str) else Table.of(first).text("version")
    lines = _lines(files.text(str(folder / ".tool-versions")))
    yield from (words[1] for words in lines if words[0] in names and words[1:])
    for file in _OWN_FILES.get(tool, [f".{tool}-version"]):
        yield from (words[0] for words in _lines(files.text(str(folder / file))))


def _lines(text: str) -> list[list[str]]:
    """Return the words of each line that has any outside a comment."""
    return [words for line in text.splitlines() if (words := line.partition("#")[0].split())]


def _untracked_python_versions(files: ProjectFiles) -> list[str]:
    """Return what pyenv reads in the clone, if that is from a file which no checkout has."""
    workdir = files.root / files.workdir
    places = (folder / ".python-version" for folder in (workdir, *workdir.parents))
    file = next(filter(os.path.isfile, places), None)
    if not file or os.path.relpath(file, files.root) in files.tracked:
        return []
    return [words[0] for words in _lines(file.read_text("utf-8-sig", "replace"))]


def _mise_shims(files: ProjectFiles) -> Path | None:
    """Return mise's shims, if the project has a config for them and they do not serve it yet."""
    data = mise.data_folder(os.environ)
    is_needed = (
        files.nearest(*_MISE_FILES, ".tool-versions") and str(data / "shims") not in os.get_exec_path()
    )
    is_activated = any(Path(folder).is_relative_to(data / "installs") for folder in os.get_exec_path())
    return data / "shims" if (is_needed or is_activated) and (data / "shims").is_dir() else None


def _nvm_folder(files: ProjectFiles, search_path: list[Path]) -> Path | None:
    """Return the folder that `nvm use` would put on PATH: that of the newest Node which suits .nvmrc."""
    nvm = Path(os.environ.get("NVM_DIR") or Path.home() / ".nvm")
    lines = _lines(files.text(files.nearest(".nvmrc")))
    if not lines or not any(folder.is_relative_to(nvm) for folder in search_path):
        return None
    wanted = lines[0][0]
    for _ in range(3):  # "lts/*" leads to "lts/iron", and that to a version
        if os.path.isfile(alias := nvm / "alias" / wanted) and nvm in alias.resolve().parents:  # noqa: PTH113
            wanted = alias.read_text("utf-8", "replace").strip()
    prefix = "v" if wanted in ("node", "stable") else f"v{wanted.removeprefix('v')}."
    suitable = [each for each in nvm.glob("versions/node/*/bin") if f"{each.parent.name}.".startswith(prefix)]
    return max(suitable, key=lambda each: [*map(int, re.findall(r"\d+", each.parent.name))], default=None)
