"""Maven."""

from collections.abc import Iterator

from dispatcher.scaffold.toolchains.java import JavaToolchain

# Maven downloads a parent before it needs any plug-in.
_POM = (
    "<project><modelVersion>4.0.0</modelVersion><artifactId>probe</artifactId><parent>"
    "<groupId>org.junit</groupId><artifactId>junit-bom</artifactId><version>5.9.2</version><relativePath/>"
    "</parent></project>"
)


class Maven(JavaToolchain):
    program = "mvn"
    wrapper = "mvnw"
    manifests = ("pom.xml",)
    installs = r"(\./)?mvnw?( -\S+)* dependency:(go-offline|resolve\S*)( -\S+)*$"
    # Without the last option, Maven would remember a failed download, and not try it again.
    probe = f"echo '{_POM}' > pom.xml && mvn --batch-mode --quiet validate --update-snapshots"
    locks = ".mvn/wrapper/maven-wrapper.properties", ".mvn/settings.xml"
    settings = ".m2/settings.xml", ".m2/toolchains.xml", ".mavenrc"
    variables = "JAVA_TOOL_OPTIONS", "MAVEN_OPTS", "MAVEN_ARGS", "MVNW_REPOURL"

    def tests(self) -> Iterator[str]:
        for launcher in self.launchers():
            yield f"{launcher} --batch-mode test"
            if "<module>" in self.files.text("pom.xml"):  # one module may need the jar of another
                yield f"{launcher} --batch-mode package"
