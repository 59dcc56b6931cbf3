"""Which versions a project asks for, and the `env` that gives a checkout those of the clone."""

from pathlib import Path

import pytest

from dispatcher.scaffold.project_files import ProjectFiles
from dispatcher.scaffold.versions import pinned_version, version_manager_env


@pytest.fixture(autouse=True)
def _plain_shell(monkeypatch):
    for name in "PYENV_ROOT PYENV_VERSION NVM_DIR ASDF_DIR ASDF_DATA_DIR MISE_DATA_DIR MISE_ENV".split():  # noqa: SIM905
        monkeypatch.delenv(name, raising=False)


def put(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def project(files, untracked=()):
    put(root := Path.home() / "src/clone", {**files, **dict(untracked)})
    return ProjectFiles(root, frozenset(files), "api")


@pytest.mark.parametrize(
    ("files", "tool", "version"),
    [
        ({".python-version": "\ufeff# ours\r\n\r\n3.12.1\r\n3.11\r\n"}, "python", "3.12.1"),
        ({".nvmrc": "v20.1.0 # current\n"}, "node", "20.1.0"),
        ({".nvmrc": "lts/iron"}, "node", "lts/iron"),
        ({".nvmrc": "", "api/.node-version": "22"}, "node", "22"),
        ({".tool-versions": "python\nnodejs 20.1.0 18.0.0\n"}, "node", "20.1.0"),
        ({".tool-versions": "python\n# python 3.8\n"}, "python", None),
        ({"mise.toml": '[tools]\npython = ["3.13", "3.12"]', ".python-version": "3.9"}, "python", "3.13"),
        ({"mise.toml": '[tools]\npython = "3.13"', "api/.python-version": "3.9"}, "python", "3.9"),
        ({".config/mise/config.toml": 'tools.go = { version = "1.24" }'}, "go", "1.24"),
        ({"mise.toml": "[tools", "web/.nvmrc": "20"}, "node", None),
    ],
)
def test_the_nearest_file_gives_the_version(files, tool, version):
    assert pinned_version(project(files), tool) == version


@pytest.mark.parametrize(
    ("files", "untracked", "path", "env"),
    [
        ({".python-version": "3.9"}, {}, "~/.pyenv/shims", {}),
        ({}, {".python-version": "3.9\n3.8"}, "~/.pyenv/shims", {"PYENV_VERSION": "3.9:3.8"}),
        ({}, {"../.python-version": "3.9"}, "~/.pyenv/shims", {"PYENV_VERSION": "3.9"}),
        ({}, {".python-version": "3.9"}, "/bin", {}),
        ({"mise.toml": ""}, {}, "~/.local/share/mise/shims:/bin", {}),
        ({}, {}, "/bin", {}),
        (
            {"mise.toml": ""},
            {},
            "~/.local/share/mise/installs/node/20/bin:~/src/clone/.venv/bin:/bin",
            {"PATH": "~/.local/share/mise/shims:/bin"},
        ),
        ({".nvmrc": "20"}, {}, "~/.nvm/versions/node/v20.10.0/bin:/bin", {}),
        ({".nvmrc": "2"}, {}, "~/.nvm/versions/node/v20.9.0/bin", {}),
        (
            {".nvmrc": "lts/*"},
            {},
            "~/.nvm/versions/node/v20.9.0/bin",
            {"PATH": "~/.nvm/versions/node/v20.10.0/bin:~/.nvm/versions/node/v20.9.0/bin"},
        ),
    ],
)
def test_env_has_only_what_a_checkout_would_not_find_by_itself(monkeypatch, files, untracked, path, env):
    home = Path.home()
    put(home / ".nvm/versions/node", {"v20.9.0/bin/node": "", "v20.10.0/bin/node": ""})
    put(home / ".nvm/alias/lts", {"*": "lts/iron\n", "iron": "v20.10.0\n"})
    put(home, {".local/share/mise/shims/node": ""})
    monkeypatch.setenv("PATH", path.replace("~", str(home)))
    found = version_manager_env(project(files, untracked))
    assert {name: value.replace(str(home), "~") for name, value in found.items()} == env
