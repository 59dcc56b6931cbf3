"""Gradle."""

from collections.abc import Iterator

from dispatcher.scaffold.toolchains.contract import Toolchain


class Gradle(Toolchain):
    program = "gradle"
    manifests = "build.gradle", "build.gradle.kts"
    suffixes = ".java", ".kt"
    installs = r"gradle dependencies"
    probe = "true"

    def setups(self) -> Iterator[str | None]:
        yield None

    def tests(self) -> Iterator[str]:
        yield "./gradlew test"
