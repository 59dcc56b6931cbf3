"""Which commands count as a known install, and when what they made may be reused."""

import json

import pytest

from dispatcher.environments.installers import leading_install
from dispatcher.environments.installers.contract import NotReusable
from dispatcher.repository.objects import Change

PROJECT = '[project]\nname = "quiz"\nreadme = "docs/intro.md"\n'
SYSTEM = '[build-system]\nbuild-backend = "hatchling.build"\nrequires = ["hatchling>=1"]\n'
LOCK = """package = [{source = {editable = "."}}, {source = {registry = "https://index.test/simple"}}]"""
PYTHON = {".venv/pyvenv.cfg": "", "pyproject.toml": PROJECT + SYSTEM, "uv.lock": LOCK}
NODE = {"package.json": '{"scripts": {"test": "jest"}}', "node_modules/dep/package.json": "{}"}
SCRIPTED = json.dumps({"scripts": {"postinstall": "node generate.js"}})


def inspect(root, command, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    tracked = ["top.py", "src/loose.py", "src/quiz/a.py", "tests/test_a.py", "docs/intro.md"]
    return leading_install(command).installer.inspect(root, command.split(), tracked)


@pytest.mark.parametrize(
    ("setup", "command", "rest"),
    [
        ("uv sync --frozen --extra dev\n", "uv sync --frozen --extra dev", None),
        ("/opt/bin/pnpm install --frozen-lockfile", "/opt/bin/pnpm install --frozen-lockfile", None),
        ("npm ci && npm run build || true", "npm ci", "true && npm run build || true"),
        ("npm install\nmake", "npm install", "true\nmake"),
    ],
)
def test_a_setup_is_split_after_its_install(setup, command, rest):
    install = leading_install(setup)
    assert (install.command, install.rest) == (command, rest)


@pytest.mark.parametrize(
    "setup",
    [
        *("make deps", "cp a package.json; npm ci", "npm ci || make", "npm ci | tee log", "npm ci & make"),
        *(
            "npm install ./src",
            "npm ci --prefix web",
            "uv sync --no-editable",
            "uv sync --extra $(cat extra)",
        ),
        *("./npm ci", "UV_NO_EDITABLE=1 uv sync", "npm install-test"),
    ],
)
def test_any_other_setup_has_no_known_install(setup):
    assert leading_install(setup) is None


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ({"pyproject.toml": f'{PROJECT}dynamic = ["version"]\n{SYSTEM}'}, "dynamic `version`"),
        ({"pyproject.toml": PROJECT + SYSTEM.replace("hatchling.build", "maturin")}, "build backend"),
        ({"pyproject.toml": PROJECT + SYSTEM.replace("hatchling>=1", "hatchling-hook")}, "hatchling-hook"),
        ({"pyproject.toml": f'{PROJECT}{SYSTEM}backend-path = ["."]'}, "backend-path"),
        ({"pyproject.toml": f"{PROJECT}{SYSTEM}[tool.hatch.build.hooks.custom]"}, "hooks.custom"),
        ({"pyproject.toml": f'{PROJECT}{SYSTEM}[tool.setuptools]\nscript-files = ["a"]'}, "script-files"),
        ({"pyproject.toml": f'{PROJECT}{SYSTEM}[tool.uv.workspace]\nmembers = ["libs/*"]'}, "workspace"),
        ({"setup.py": ""}, "setup.py"),
        ({"uv.lock": LOCK.replace('"."', '"packages/one"')}, "packages/one"),
        ({".venv/lib/p/site-packages/q.dist-info/direct_url.json": '{"dir_info": {}}'}, "editable"),
    ],
)
def test_uv_is_reused_beyond_a_plain_editable_build_only_for_the_dependencies(tmp_path, files, reason):
    with pytest.raises(NotReusable, match=reason):
        inspect(tmp_path, "uv sync --frozen", PYTHON | files)
    assert inspect(tmp_path, "uv sync --frozen --no-install-local", {}) is None


@pytest.mark.parametrize("command", ["uv sync", "uv sync --frozen --no-install-local"])
def test_a_folder_of_wheels_prevents_reuse(tmp_path, command):
    with pytest.raises(NotReusable, match="the folder wheels"):
        inspect(tmp_path, command, PYTHON | {"uv.lock": LOCK.replace("https://index.test/simple", "wheels")})


def test_a_readme_behind_a_link_prevents_reuse(tmp_path):
    (tmp_path / "docs").symlink_to("manual")
    with pytest.raises(NotReusable, match="through a link"):
        inspect(tmp_path, "uv sync", PYTHON | {"manual/intro.md": ""})


@pytest.mark.parametrize(
    ("status", "paths", "counts"),
    [
        ("M", "top.py src/quiz/a.py src/quiz/__init__.py CHANGELOG.md", False),
        ("A", "src/quiz/b.py src/quiz/b.sql tests/test_b.py", False),
        ("M", "docs/intro.md LICENSE.txt .gitignore", True),
        ("A", "other.py src/other.py src/other/a.py tests/__init__.py docs/conf.py", True),
        ("D", "src/quiz/a.py", True),
    ],
)
def test_an_editable_build_depends_on_its_metadata_and_its_layout(tmp_path, status, paths, counts):
    build = inspect(tmp_path, "uv sync", PYTHON)
    changes = [Change(status, "100644", "100644", path, "", "") for path in paths.split()]
    assert {build.depends_on(change) for change in changes} == {counts}


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ({"package.json": SCRIPTED}, "`postinstall` script"),
        ({"binding.gyp": ""}, "binding.gyp"),
        ({"node_modules/@prisma/client/package.json": SCRIPTED}, "@prisma/client"),
        ({"node_modules/.pnpm/a@1/node_modules/a/package.json": SCRIPTED}, "dependency a "),
    ],
)
def test_an_install_script_prevents_reuse_unless_scripts_are_off(tmp_path, files, reason):
    with pytest.raises(NotReusable, match=reason):
        inspect(tmp_path, "npm ci", NODE | files)
    assert inspect(tmp_path, "npm ci --ignore-scripts", {}) is None


@pytest.mark.parametrize(
    "files",
    [
        {"package.json": '{"workspaces": ["packages/*"]}'},
        {"pnpm-workspace.yaml": "packages:\n  - web"},
        {"package-lock.json": '{"resolved": "file:vendor/a.tgz"}'},
        {"pnpm-lock.yaml": "patchedDependencies:\n  dep: abc"},
    ],
)
def test_packages_and_patches_in_the_project_prevent_reuse(tmp_path, files):
    assert inspect(tmp_path, "npm ci", NODE | {"node_modules/esbuild/package.json": SCRIPTED}) is None
    with pytest.raises(NotReusable):
        inspect(tmp_path, "npm ci --ignore-scripts", files)
