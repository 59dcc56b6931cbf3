"""Small Java projects, whose libraries and plug-ins are Debian's."""

from pathlib import Path

import pytest

DEBIAN_REPOSITORY = Path("/usr/share/maven-repo")
QUICK_JAVA = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"  # these only make it start sooner
JUNIT_5_BUILD = """
    apply plugin: 'java'
    dependencies {
        testImplementation 'org.junit.jupiter:junit-jupiter:debian'
        testRuntimeOnly 'org.junit.platform:junit-platform-launcher:debian'
    }
    test.useJUnitPlatform()
"""
_PLUGINS = [
    DEBIAN_REPOSITORY / f"org/apache/maven/plugins/maven-{name}-plugin"
    for name in ("resources", "compiler", "surefire")
]


def skip_without_debians_java():
    needed = (
        *_PLUGINS,
        DEBIAN_REPOSITORY / "junit",
        DEBIAN_REPOSITORY / "org/junit/jupiter",
        Path("/usr/bin/mvn"),
    )
    if not all(path.exists() for path in needed):
        pytest.skip("Debian's maven, junit4, junit5 and Maven plug-ins are not installed")


def pom(name, more=""):
    plugins = ""
    for folder in _PLUGINS:
        version = max(
            (each.name for each in folder.glob("[0-9]*")), key=lambda text: [*map(int, text.split("."))]
        )
        plugins += f"<plugin><artifactId>{folder.name}</artifactId><version>{version}</version></plugin>"
    return f"""<project><modelVersion>4.0.0</modelVersion>
        <groupId>test.example</groupId><artifactId>{name}</artifactId><version>1</version>{more}
        <properties><maven.compiler.source>8</maven.compiler.source><maven.compiler.target>8</maven.compiler.target></properties>
        <dependencies><dependency>
            <groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version>
        </dependency></dependencies>
        <build><plugins>{plugins}</plugins></build></project>"""


def java(name, body, module=".", junit="org.junit"):
    text = f"package calc; import {junit}.*;\npublic class {name} {{\n{body}\n}}"
    return {f"{module}/src/test/java/calc/{name}.java": text}
