"""A private home still has the compilers that variables name, and nothing that lies beside them."""

import os
import shutil
from pathlib import Path

import pytest

from tests.support import toolchains
from tests.support.app import needs
from tests.support.gates import write_files


@pytest.fixture
def app(app):
    app.sandboxed()
    app.env["PATH"] = os.defpath
    return app


def linked(place, target):
    (link := Path.home() / place).parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(target)
    return str(link)


def check(app, script):
    """Both `setup` and the engine have to pass it."""
    app.project.update(setup=script, gate="true", cross_check=False)
    assert app.night(f"{script} && touch new && finish done ok")[0]["disposition"] == "done"


@needs("javac")
def test_the_jdk_of_java_home_is_found_and_a_projects_own_comes_first(app):
    jdk = Path(shutil.which("javac")).resolve().parents[1]
    app.env["JAVA_HOME"] = linked(".jdks/usual", jdk)
    check(app, '"$JAVA_HOME/bin/java" --version')

    app.project["env"] = {"JAVA_HOME": linked(".jdks/own", jdk)}
    check(app, '"$JAVA_HOME/../own/bin/java" --version')


def test_each_jdk_of_sdkman_is_found(app):
    write_files(
        Path.home(), {"own/bin/java": "", "own/lib/modules": "", ".sdkman/candidates/java/21/release": ""}
    )
    app.env["PATH"] += ":" + linked(".sdkman/candidates/java/current", Path.home() / "own") + "/bin"
    check(app, "ls ~/.sdkman/candidates/java/current/lib/modules ~/.sdkman/candidates/java/21/release")


def test_the_go_of_goroot_is_found(app):
    app.env["GOROOT"] = linked("sdk/go", toolchains.installation_of("go"))
    check(app, '"$GOROOT/bin/go" list errors')


def test_rustups_toolchains_are_found_without_cargos_credentials(app):
    folder = Path.home() / "rust"
    write_files(folder, {"toolchains/stable/bin/rustc": "", "settings.toml": "", "credentials.toml": ""})
    app.env["RUSTUP_HOME"] = str(folder)
    check(app, '(cd "$RUSTUP_HOME" && ls toolchains/stable/bin/rustc settings.toml && ! ls credentials.toml)')
