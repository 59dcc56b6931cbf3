"""For each tool, a small project with one dependency, and a user whose settings lead to the registry.

The tools are in the user's home folder, where sdkman, rustup and their like put them.
"""

import io
import zipfile
from dataclasses import dataclass
from pathlib import Path

from tests.support import toolchains
from tests.support.app import commit
from tests.support.gates import write_files
from tests.support.java import JUNIT_5_BUILD, java, pom, skip_without_debians_java
from tests.support.registry import CRATE, GO_MODULE, GO_VERSION


@dataclass
class Sample:
    setup: str | None
    gate: str
    settings: str  # in the home folder
    hosts: tuple[str, ...] = ("packages.test",)


def install(app, place, installation):
    (link := Path.home() / place).parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(installation.resolve())
    app.env["PATH"] = f"{link}/bin:{app.env['PATH']}"


def go(app, registry):
    """A workspace, whose top is no module."""
    install(app, "sdk/go", toolchains.installation_of("go"))
    settings = f"GOPROXY={registry.url()}\nGOSUMDB={registry.go_sumdb}\n"
    write_files(Path.home(), {".config/go/env": settings})
    app.env["GOFLAGS"] = "-tags=answer -vet=off"
    test = 'import "testing"\n\nfunc TestAnswer(t *testing.T) {\n\tif Answer != 42 {\n\t\tt.Fail()\n\t}\n}\n'
    files = {
        "go.work": "go 1.21\n\nuse ./quiz\n",
        "quiz/go.mod": f"module example.org/quiz\n\ngo 1.21\n\nrequire {GO_MODULE} {GO_VERSION}\n",
        "quiz/go.sum": registry.go_sum,
        "quiz/quiz.go": f'package quiz\n\nimport "{GO_MODULE}"\n\nconst Answer = uuid.Base + 2\n',
        "quiz/quiz_test.go": f"//go:build answer\n\npackage quiz\n\n{test}",
    }
    commit(app.repo, files)
    return Sample("go mod download", "go test $(go list -m -f '{{.Path}}/...')", ".config/go/env")


def cargo(app, registry):
    """A library, which neither tracks nor ignores its Cargo.lock."""
    install(app, ".rustup/toolchains/stable", toolchains.rust_installation())
    mirror = (
        f'[source.crates-io]\nreplace-with = "own"\n[source.own]\nregistry = "sparse+{registry.url()}/"\n'
    )
    write_files(Path.home(), {".cargo/config.toml": f"{mirror}[net]\nretry = 0\n"})
    files = {
        ".gitignore": "target\n",
        "Cargo.toml": f'[package]\nname = "quiz"\nversion = "1.0.0"\n[dependencies]\n{CRATE} = "1"\n',
        "src/lib.rs": f"extern crate {CRATE};\npub const ANSWER: i32 = {CRATE}::BASE + 2;\n",
        "tests/answer.rs": "extern crate quiz;\n#[test]\nfn answer() { assert_eq!(quiz::ANSWER, 42) }\n",
    }
    commit(app.repo, files)
    return Sample("cargo fetch", "cargo test", ".cargo/config.toml", ("packages.test", "files.test"))


def maven(app, registry):
    """Debian's Maven 3.8, which downloads with Wagon."""
    skip_without_debians_java()
    mirror = f"<mirror><id>own</id><mirrorOf>*</mirrorOf><url>{registry.url()}/maven</url></mirror>"
    settings = f"""<settings xmlns="http://schemas.test/SETTINGS/1.0.0">
        <!-- See http://manual.test --><mirrors>{mirror}</mirrors></settings>"""
    write_files(Path.home(), {".m2/settings.xml": settings})
    app.env["MAVEN_OPTS"] = "-Xmx256m"
    commit(app.repo, {".gitignore": "target\n", "pom.xml": pom("quiz"), **_java_files(registry, "org.junit")})
    return Sample(None, "mvn --batch-mode test", ".m2/settings.xml")


def maven_3_9(app, registry):
    """It downloads with a client of its own, which has to be told to read Java's settings for a proxy."""
    install(app, ".sdkman/candidates/maven/current", toolchains.installation_of("mvn"))
    return maven(app, registry)


def gradle(app, registry):
    install(app, ".sdkman/candidates/gradle/current", toolchains.installation_of("gradle"))
    skip_without_debians_java()
    mirror = f"allprojects {{ repositories.all {{ url = '{registry.url()}/maven' }} }}"
    write_files(Path.home(), {".gradle/init.d/mirror.gradle": mirror})
    build = {".gitignore": "build\n", "build.gradle": f"repositories.mavenCentral()\n{JUNIT_5_BUILD}"}
    commit(app.repo, build | _java_files(registry, "org.junit.jupiter.api"))
    return Sample(None, "gradle test --continue", ".gradle/init.d")


def gradlew(app, registry):
    """The user has no Gradle. The wrapper is Gradle's own, behind a script that is shorter than the usual."""
    installation = toolchains.installation_of("gradle")
    with zipfile.ZipFile(distribution := io.BytesIO(), "w") as archive:
        for path in (installation, *sorted(installation.rglob("*"))):
            archive.write(path, Path("gradle", path.relative_to(installation)))
    registry.pages["/gradle-bin.zip"] = distribution.getvalue()
    with zipfile.ZipFile(next(installation.rglob("gradle-wrapper-main-*.jar"))) as archive:
        archive.extract("gradle-wrapper.jar", app.repo / "gradle/wrapper")
    app.git("add", "gradle")
    files = {
        "gradlew": 'exec java $GRADLE_OPTS -jar gradle/wrapper/gradle-wrapper.jar "$@"\n',
        "gradle/wrapper/gradle-wrapper.properties": f"distributionUrl={registry.url()}/gradle-bin.zip\n",
    }
    commit(app.repo, files)
    return Sample(None, "sh gradlew --version", ".gradle/init.d")


def _java_files(registry, junit):
    """The test, in the JVM that is forked for it, uses the network too."""
    test = f"""@Test public void answer() throws Exception {{
        assert Quiz.answer() == 42;
        assert new java.net.URL("{registry.url()}/config.json").openConnection().getContentLength() > 0;
    }}"""
    code = "package calc; class Quiz { static int answer() { return 42; } }"
    return {"src/main/java/calc/Quiz.java": code, **java("QuizTest", test, junit=junit)}
