"""With the real mise, a checkout gets the versions that the maintainer's clone gets."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.containment.test_doctor_advice import check, put
from tests.support.app import commit
from tests.support.toolchains import folder_of

CONFIG = '[tools]\nnode = "18"\n[tasks.test]\nrun = "node | grep 18.1.0"\n'


def mise(app, *arguments, folder=""):
    environment = {"HOME": str(Path.home()), "MISE_OFFLINE": "1", "PATH": app.env["PATH"]}
    subprocess.run(["mise", *arguments], cwd=app.repo / folder, env=environment, check=True)


@pytest.fixture
def app(app):
    """Mise has two versions of a `node` that prints its version. One is only linked."""
    app.sandboxed()
    app.project["gate"] = "true"
    home = Path.home()
    put(home, {".local/share/mise/installs/node/20.1.0/bin/node": "#!/bin/sh\necho 20.1.0"})
    put(home, {"built/node/bin/node": "#!/bin/sh\necho 18.1.0", "built/node/lib/a": ""})
    put(home, {".config/mise/config.toml": '[tools]\nnode = "20"\n[env]\nTOKEN = "SECRET"\n'})
    app.env["PATH"] = f"{folder_of('mise')}:{os.defpath}"
    mise(app, "link", "node@18.1.0", home / "built/node")
    mise(app, "reshim")
    app.agent("true")
    return app


def with_shims(app):
    app.env["PATH"] = f"{Path.home()}/.local/share/mise/shims:{app.env['PATH']}"


@pytest.mark.parametrize("home", ["private", "readable"])
def test_a_config_that_is_trusted_in_the_clone_works_for_the_gate_and_the_engine(app, home):
    commit(app.repo, {"api/mise.toml": CONFIG})
    mise(app, "trust", folder="api")
    app.settings["home"] = home
    app.project.update(workdir="api", gate="mise run test")
    app.agent("cd $(git rev-parse --show-toplevel)/api; mise exec -- node > version 2>&1; finish done ok")
    assert app.read(app.run()["branch"], "api/version") == "18.1.0"


def test_a_config_that_is_not_trusted_gets_its_line(app):
    commit(app.repo, {"mise.toml": CONFIG})
    with_shims(app)
    app.project.update(gate="node | grep 18.1.0", env={"MODE": "test"})
    level, settings, detail = check(app)
    expected = {"env": {"MODE": "test", "MISE_TRUSTED_CONFIG_PATHS": str(app.state / "trees")}}
    assert (level, settings, "It passed" in detail) == ("fail", expected, True)


def test_the_global_config_gives_its_versions_and_settings_but_none_of_its_variables(app):
    commit(app.repo, {"a/.tool-versions": "nodejs 18.1.0\n", "b/.nvmrc": "18\n"})
    mise(app, "settings", "add", "idiomatic_version_file_enable_tools", "node")
    with_shims(app)
    versions = "test $(node)-$(cd a; node)-$(cd b; node) = 20.1.0-18.1.0-18.1.0"
    app.project["gate"] = f"{versions} && ! (mise env; grep -rs . ~/.config) | grep SECRET"
    level, _, detail = check(app)
    assert level == "ok", detail
