"""Gradle."""

from collections.abc import Iterator

from dispatcher.scaffold.toolchains.java import JavaToolchain

# It asks the two repositories that Gradle itself knows: the one for libraries, and the one for plug-ins.
_BUILD = """
def files = ["mavenCentral", "gradlePluginPortal"].collect { name ->
    repositories.clear()
    repositories."$name"()
    def bom = dependencies.create("org.junit:junit-bom:5.9.2@pom")
    configurations.detachedConfiguration(bom).incoming.artifactView { lenient = true }.files.files
}
assert files.every()
"""


class Gradle(JavaToolchain):
    program = "gradle"
    wrapper = "gradlew"
    manifests = "build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"
    installs = r"(\./)?gradlew?( -\S+)* dependencies( -\S+)*$"
    probe = f"touch settings.gradle && echo '{_BUILD}' > build.gradle && gradle --quiet help"
    locks = ("gradle/wrapper/gradle-wrapper.properties",)
    settings = ".gradle/gradle.properties", ".gradle/init.gradle", ".gradle/init.gradle.kts", ".gradle/init.d"
    variables = "JAVA_TOOL_OPTIONS", "JAVA_OPTS", "GRADLE_OPTS"

    def tests(self) -> Iterator[str]:
        """With `--continue`, one module's failure does not hide the tests of the others."""
        for launcher in self.launchers():
            yield f"{launcher} test --continue"
