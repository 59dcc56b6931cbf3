"""What `init` would try for Go, Cargo, Maven and Gradle."""

import re

import pytest

from dispatcher.scaffold.project_files import ProjectFiles
from dispatcher.scaffold.toolchains.cargo import Cargo
from dispatcher.scaffold.toolchains.go import Go
from dispatcher.scaffold.toolchains.gradle import Gradle
from dispatcher.scaffold.toolchains.maven import Maven
from tests.support.gates import write_files

WORKSPACE = {"Cargo.toml": "[workspace]", "Cargo.lock": ""}
SCRIPT = "#!/bin/sh"  # a file with this text is executable


@pytest.mark.parametrize(
    ("kind", "workdir", "files", "setup", "gate"),
    [
        (Go, "", {"go.mod": ""}, "go mod download", "go test ./..."),
        (Go, "", {"go.mod": "", "vendor/modules.txt": ""}, None, "go test ./..."),
        (Go, "", {"go.work": ""}, "go mod download", "go test $(go list -m -f '{{.Path}}/...')"),
        (Go, "api", {"go.work": "", "api/go.mod": ""}, "go mod download", "go test ./..."),
        (Cargo, "", {"Cargo.toml": ""}, "cargo fetch", "cargo test"),
        (Cargo, "", WORKSPACE, "cargo fetch --locked", "cargo test --workspace --locked"),
        (Cargo, "a", WORKSPACE | {"a/Cargo.toml": ""}, "cargo fetch --locked", "cargo test --locked"),
        (Cargo, "a", {"Cargo.toml": "", "Cargo.lock": "", "a/Cargo.toml": ""}, "cargo fetch", "cargo test"),
        (Maven, "", {"pom.xml": ""}, None, "mvn --batch-mode test"),
        (Maven, "", {"pom.xml": "", "mvnw": SCRIPT}, None, "./mvnw --batch-mode test"),
        (Maven, "", {"pom.xml": "", "mvnw": ""}, None, "sh mvnw --batch-mode test"),
        (Gradle, "", {"settings.gradle.kts": ""}, None, "gradle test --continue"),
        (Gradle, "a", {"a/build.gradle": "", "gradlew": SCRIPT}, None, "../gradlew test --continue"),
    ],
)
def test_the_first_candidate_follows_the_projects_files(tmp_path, kind, workdir, files, setup, gate):
    write_files(tmp_path, files)
    for name, text in files.items():
        (tmp_path / name).chmod(0o755 if text == SCRIPT else 0o644)
    toolchain = kind(ProjectFiles(tmp_path, frozenset(files), workdir))
    assert toolchain.is_used
    assert (next(toolchain.setups()), next(toolchain.tests())) == (setup, gate)


@pytest.mark.parametrize(
    ("kind", "command", "only_installs"),
    [
        (Go, "go mod download -x", True),
        (Go, "go get -d -t ./...", True),
        (Go, "go mod tidy -diff", False),
        (Cargo, "cargo +stable fetch --locked", True),
        (Cargo, "cargo fmt --check", False),
        (Maven, "./mvnw -B -q dependency:go-offline", True),
        (Maven, "mvn -B dependency:go-offline verify", False),
        (Maven, "mvn dependency:analyze", False),
        (Gradle, "./gradlew dependencies --no-daemon", True),
        (Gradle, "./gradlew dependencies test", False),
    ],
)
def test_a_command_of_ci_that_checks_something_is_no_install(kind, command, only_installs):
    assert bool(re.match(kind.installs, command)) == only_installs
