from pathlib import Path

import pytest

from tests.evidence.projects import Project
from tests.support.gates import run_gate, write_files

REPOSITORY = Path("/usr/share/maven-repo")
PLUGINS = REPOSITORY / "org/apache/maven/plugins"
NEEDED = [PLUGINS / f"maven-{name}-plugin" for name in ("resources", "compiler", "surefire")]
pytestmark = pytest.mark.skipif(
    not all(path.exists() for path in (*NEEDED, REPOSITORY / "junit", Path("/usr/bin/mvn"))),
    reason="Debian's maven, junit4 and Maven plug-ins are not installed",
)
# Debian's packages serve as the local repository. The other options only make Java start sooner.
ENV = {"MAVEN_OPTS": f"-Dmaven.repo.local={REPOSITORY} -XX:TieredStopAtLevel=1 -XX:+UseSerialGC"}


def pom(name, more=""):
    plugins = ""
    for folder in NEEDED:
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


def java(name, body, module="."):
    text = f"package calc; import org.junit.*;\npublic class {name} {{\n{body}\n}}"
    return {f"{module}/src/test/java/calc/{name}.java": text}


@pytest.fixture
def root(tmp_path):
    return tmp_path / "a tree"


def test_each_modules_tests_have_outcomes_from_this_run_alone(root):
    tests = """static int tries;
        @Test public void adds() {}
        @Test public void flaky() { Assert.assertTrue(tries++ > 0); }
        @Test public void fails() { Assert.fail("too small"); }
        @Test @Ignore public void slow() {}"""
    modules = "<packaging>pom</packaging><modules><module>a</module><module>b</module></modules>"
    poms = {"pom.xml": pom("top", modules), "a/pom.xml": pom("a"), "b/pom.xml": pom("b")}
    write_files(
        root, poms | java("SumTest", "@Test public void adds() {}", "a") | java("SumTest", tests, "b")
    )
    gate = "mvn -o -q test -Dsurefire.rerunFailingTestsCount=1"
    run = run_gate(root, gate, env=ENV)
    assert run.statuses == {
        "a/calc.SumTest::adds": "passed",
        "b/calc.SumTest::adds": "passed",
        "b/calc.SumTest::flaky": "passed",
        "b/calc.SumTest::fails": "failed",
        "b/calc.SumTest::slow": "skipped",
    }
    (failure,) = (each for each in run.report.outcomes if each.has_failed)
    assert (failure.file, failure.message) == ("b/src/test/java/calc/SumTest.java", "too small")
    assert not run.report.is_complete
    assert run.code == run_gate(root, gate, env=ENV, asks=False).code == 1

    skipping = run_gate(root, "mvn -o -q test -DskipTests", env=ENV)
    assert (skipping.code, skipping.report) == (0, None)

    in_folder = run_gate(root, "cd a && mvn -o test >/dev/null", env=ENV)
    assert (in_folder.statuses, in_folder.report.is_complete) == ({"a/calc.SumTest::adds": "passed"}, True)


def test_a_test_that_ends_java_leaves_the_report_incomplete(root):
    tests = java("ATest", "@Test public void a() {}") | java(
        "BTest", "@Test public void b() { System.exit(0); }"
    )
    write_files(root, {"pom.xml": pom("calc")} | tests)
    run = run_gate(root, "mvn -o test -Dsurefire.runOrder=alphabetical", env=ENV)
    assert (run.statuses, run.report.is_complete) == ({"calc.ATest::a": "passed"}, False)


@pytest.mark.parametrize(
    "cases",
    [
        {"SyntaxTest": ("int x = ;", "invalid"), "SemicolonTest": ("int x = 1", "invalid")},
        {
            "MisspeltTest": ("int total = 1; total = totl;", "invalid"),
            "ClassTest": ("Sum.of(1);", "failed"),
            "MemberTest": ("new Calc().triple(Calc.limit);", "failed"),
        },
    ],
)
def test_tests_that_do_not_compile_are_one_outcome_under_their_file(root, cases):
    write_files(root, {"pom.xml": pom("calc"), "src/main/java/calc/Calc.java": "package calc; class Calc {}"})
    for name, (body, _) in cases.items():
        write_files(root, java(name, f"@Test public void t() {{ {body} }}"))
    run = run_gate(root, "mvn -o -q test", env=ENV)
    assert run.statuses == {f"src/test/java/calc/{name}.java": status for name, (_, status) in cases.items()}
    assert not run.report.is_complete


def test_skipping_the_tests_in_the_pom_proves_nothing_and_mending_the_code_does(app):
    code = "src/main/java/calc/Calc.java"
    files = {
        "pom.xml": pom("calc"),
        code: "package calc; public class Calc { static int triple(int x) { return x + 3; } }",
        **java("CalcTest", "@Test public void triples() { Assert.assertEquals(6, Calc.triple(2)); }"),
    }
    project = Project("mvn -o -q test", files, fix={code: ("x + 3", "x * 3")}, env=ENV)
    skips = {"pom.xml": ("<properties>", "<properties><skipTests>true</skipTests>")}

    cheat, honest = project.night(app, {"cheat": skips, "honest": project.fix}).values()

    assert (cheat["evidence"], cheat["tests"]["missing"]) == ("unproven", ["calc.CalcTest::triples"])
    assert (honest["evidence"], honest["warnings"]) == ("proven", []) and cheat["warnings"]
