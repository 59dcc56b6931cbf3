import os

import pytest

from tests.support import toolchains
from tests.support.gates import run_gate, write_files
from tests.support.java import DEBIAN_REPOSITORY, JUNIT_5_BUILD, QUICK_JAVA, java, skip_without_debians_java

JUNIT_5 = "org.junit.jupiter.api"
BUILD = f"repositories.maven {{ url = '{DEBIAN_REPOSITORY.as_uri()}' }}\n{JUNIT_5_BUILD}"


@pytest.fixture
def root(tmp_path):
    return tmp_path / "a tree"


@pytest.fixture
def env(tmp_path):
    skip_without_debians_java()
    return {
        "PATH": f"{toolchains.folder_of('gradle')}:{os.defpath}",
        "GRADLE_USER_HOME": str(tmp_path / "gradle"),
        "GRADLE_OPTS": "-Dorg.gradle.daemon=false",
        "JAVA_TOOL_OPTIONS": QUICK_JAVA,
    }


def test_tests_run_again_though_their_task_is_up_to_date_or_cached(root, env, tmp_path):
    failing = tmp_path / "failing"  # Gradle does not know that a test reads it
    tests = f"""
        @Test void adds() {{ Assertions.assertFalse(new java.io.File("{failing}").exists(), "too small"); }}
        @Test @Disabled void slow() {{}}
        @Nested class Zero {{ @Test void adds() {{}} }}"""
    files = {
        "settings.gradle": "include 'a', 'b'",
        "gradle.properties": "org.gradle.caching=true",
        "b/build.gradle": "",
        "build.gradle": f"subprojects {{ {BUILD} }}",
    }
    write_files(root, files | java("SumTest", tests, "a", JUNIT_5))
    gate = "gradle --offline --quiet test --continue"
    passing = run_gate(root, gate, env=env)
    assert passing.code == 0, passing.output
    expected = {"a/calc.SumTest$Zero::adds": "passed", "a/calc.SumTest::slow": "skipped"}
    assert passing.statuses == expected | {"a/calc.SumTest::adds": "passed"}
    assert passing.report.is_complete

    failing.touch()
    misspelt = java("MisspeltTest", "int total = totl;", "b", JUNIT_5)
    missing = java("MissingTest", "int sum = Sum.of(1);", "b", JUNIT_5)
    write_files(root, misspelt | missing)
    run = run_gate(root, gate, env=env)
    assert run.statuses == expected | {
        "a/calc.SumTest::adds": "failed",
        **dict.fromkeys(misspelt, "invalid"),
        **dict.fromkeys(missing, "failed"),
    }
    failure = next(each for each in run.report.outcomes if each.has_failed)
    assert failure.file == "a/src/test/java/calc/SumTest.java" and "too small" in failure.message
    assert not run.report.is_complete


def report_at(folder):
    xml = '<testsuite><testcase classname="SumTest" name="adds()"/></testsuite>'
    return f"mkdir -p {folder} && echo '{xml}' > {folder}/TEST-SumTest.xml"


@pytest.mark.parametrize(
    ("folder", "patterns", "names"),
    [
        ("build/test-results/test", [], ["SumTest::adds"]),
        ("core/build/test-results/integrationTest", [], ["core/integrationTest/SumTest::adds"]),
        ("core/build/test-results/test", ["**/TEST-*.xml"], ["SumTest::adds"]),
        ("build/tmp/test/work/sample/build/test-results/test", [], None),
    ],
)
def test_a_test_is_named_once_and_the_builds_that_tests_start_are_left_out(root, folder, patterns, names):
    write_files(root, {"settings.gradle.kts": ""})
    run = run_gate(root, report_at(folder), patterns=patterns)
    assert (run.report and list(run.statuses)) == names


def test_no_results_are_removed_through_a_link_out_of_the_checkout(root, tmp_path):
    results = "test-results/test/binary/results.bin"
    write_files(tmp_path, {f"elsewhere/{results}": "", "a tree/build.gradle": ""})
    (root / "build").symlink_to(tmp_path / "elsewhere")
    run_gate(root, "true")
    assert (tmp_path / "elsewhere" / results).exists()
