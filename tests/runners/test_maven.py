import pytest

from tests.evidence.projects import Project
from tests.support.gates import run_gate, write_files
from tests.support.java import DEBIAN_REPOSITORY, QUICK_JAVA, java, pom, skip_without_debians_java

# Debian's packages serve as the local repository.
ENV = {"MAVEN_OPTS": f"-Dmaven.repo.local={DEBIAN_REPOSITORY} {QUICK_JAVA}"}


@pytest.fixture(autouse=True)
def root(tmp_path):
    skip_without_debians_java()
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


def test_the_reports_of_a_deep_workdir_are_found(root):
    write_files(root / "a/b/c", {"pom.xml": pom("c"), **java("SumTest", "@Test public void adds() {}")})
    run = run_gate(root, "mvn -o -q test", env=ENV, workdir="a/b/c")
    assert run.statuses == {"a/b/c/calc.SumTest::adds": "passed"}
