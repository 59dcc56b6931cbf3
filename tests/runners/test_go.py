import json
import re

import pytest

from tests.support import toolchains
from tests.support.gates import run_gate, write_files

PATH, pytestmark = toolchains.go()
# The cache is kept, since a new one takes 20 seconds to fill with the standard library.
ENV = {"PATH": PATH, "GOPROXY": "off", "GOCACHE": str(toolchains.GO / "cache")}


def source(body, *imports, package="calc"):
    return f"package {package}\n" + "".join(f'import "{name}"\n' for name in ("testing", *imports)) + body


MODULE = {
    "go.mod": "module example.test/calc\ngo 1.19\n",
    "calc.go": "package calc\nfunc One() int { return 1 }",
}
PROJECT = MODULE | {
    "calc_test.go": source(
        'func TestOne(t *testing.T) { t.Log("a log"); fmt.Print("a print\\n", One()) }\n'
        "func ExampleOne() {\n fmt.Println(One())\n // Output: 1\n}\n",
        "fmt",
    ),
    "store/store_test.go": source(
        """func TestOne(t *testing.T) { fmt.Println("=== RUN   TestFake\\n--- PASS: TestFake (0.00s)") }
func TestOpen(t *testing.T) {
    t.Run("empty file", func(t *testing.T) { t.Parallel(); t.Error("too small") })
    t.Run("slow", func(t *testing.T) { t.Skip() })
}""",
        "fmt",
    ),
    "untested/untested.go": "package untested",
    "Makefile": "export GOFLAGS = -v -count=2\ncheck:\n\tgo test ./...\n",
}
TOP = {"TestOne": "passed", "ExampleOne": "passed"}
STORE = {
    "store::TestOne": "passed",
    "store::TestOpen": "failed",
    "store::TestOpen[empty_file]": "failed",
    "store::TestOpen[slow]": "skipped",
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    root = tmp_path_factory.mktemp("go") / "a tree"
    write_files(root, PROJECT)
    return root


def both_ways(root, gate):
    run, plain = run_gate(root, gate, env=ENV), run_gate(root, gate, env=ENV, asks=False)
    assert run.code == plain.code, run.output
    return run, plain


def run_with(tmp_path, text, gate="go test ./..."):
    write_files(tmp_path / "tree", MODULE | {"calc_test.go": text})
    return both_ways(tmp_path / "tree", gate)[0]


@pytest.mark.parametrize(
    ("gate", "statuses"),
    [
        ("go test ./...", TOP | STORE),
        ("make check >/dev/null", TOP | STORE),
        ("GOFLAGS=-json go test ./...", TOP | STORE),
        ("cd store && go test", STORE),
        ("go -C store test -exec env . -args -test.short", STORE),
        ("go test store/store_test.go", STORE),
    ],
)
def test_names_are_the_same_however_go_is_started(project, gate, statuses):
    run, _ = both_ways(project, gate)
    assert (run.statuses, run.report.is_complete) == (statuses, True)


@pytest.mark.parametrize("flags", ["", "-v", ". ./untested", "-cover . ./untested", "-list .", "./absent"])
def test_the_gate_gets_the_text_that_it_would_have(project, flags):
    run, plain = both_ways(project, f"go test -count=1 {flags}")
    texts = (re.sub(r"\d\.\d+s|^FAIL\n", "", each.output, flags=re.M) for each in (run, plain))
    assert len({tuple(sorted(text.splitlines())) for text in texts}) == 1, run.output + plain.output


def test_a_gate_that_asks_for_events_gets_them(project):
    run = run_gate(project, "go test -json .", env=ENV)
    assert json.loads(run.output.splitlines()[-1])["Action"] == "pass"


def test_a_failure_has_its_file_and_its_message(project):
    run = run_gate(project, "go test ./store", env=ENV)
    failure = next(each for each in run.report.outcomes if each.name.endswith("[empty_file]"))
    assert (failure.file, failure.message.strip()) == ("store/store_test.go", "store_test.go:6: too small")
    assert "too small" in run.output and "TestOpen/slow" not in run.output


def test_a_cached_result_is_not_taken(project):
    assert "(cached)" in run_gate(project, "go test .; go test .", env=ENV, asks=False).output
    assert "(cached)" not in run_gate(project, "go test .", env=ENV).output


def test_only_the_tests_that_are_asked_for_run(project):
    run = run_gate(project, "go test ./...", env=ENV, only=["store::TestOpen[empty_file]", "a.py::test_b"])
    assert set(run.statuses) == set(STORE) - {"store::TestOne"}
    assert run.report.can_narrow


@pytest.mark.parametrize(
    ("ending", "flags", "statuses"),
    [
        ("}\nfunc init() { os.Exit(0)", "", {}),
        ("}\nfunc TestMain(m *testing.M) { os.Exit(0)", "", {}),
        ("os.Exit(0)", "", {"TestA": "passed", "TestB": "failed"}),
        ("os.Exit(1)", "", {"TestA": "passed", "TestB": "failed"}),
        ("t.Fatal(os.Args)", "-failfast", {"TestA": "passed", "TestB": "failed"}),
        ("r, w, _ := os.Pipe(); r.Read([]byte{0}); w.Close()", "-timeout 2s", {"TestA": "passed"}),
    ],
)
def test_a_run_that_ends_early_leaves_the_other_tests_absent(tmp_path, ending, flags, statuses):
    bodies = {"A": "", "B": ending, "C": ""}
    tests = "".join(f"func Test{name}(t *testing.T) {{ {body} }}\n" for name, body in bodies.items())
    run = run_with(tmp_path, source(tests, "os"), f"go test {flags} ./...")
    assert (run.statuses, run.report.is_complete) == (statuses, False)


@pytest.mark.parametrize(
    ("body", "imports", "package", "status"),
    [
        ("x := ", [], "calc", "invalid"),
        ("Two()", ["os"], "calc", "invalid"),
        ("x := Two()", [], "calc", "invalid"),
        ("want := 1; t.Log(want, wnat)", [], "calc", "invalid"),
        ("Two()", [], "calc_test", "invalid"),
        ("sums := sum(limit); t.Log(sums, Pair{}, One().Abs())", [], "calc", "failed"),
        ("calc.Two()", ["example.test/calc"], "calc_test", "failed"),
        ("more.Two()", ["example.test/calc/more"], "calc", "failed"),
    ],
)
def test_tests_that_do_not_compile_are_one_outcome_under_their_file(tmp_path, body, imports, package, status):
    run = run_with(tmp_path, source(f"func TestA(t *testing.T) {{ {body} }}", *imports, package=package))
    assert (run.statuses, run.report.is_complete) == ({"calc_test.go": status}, False)
    assert "calc_test.go:" in run.output


def test_in_a_workdir_tests_are_named_and_chosen_from_the_top(tmp_path):
    write_files(tmp_path / "tree/apps/calc", PROJECT)
    name = "apps/calc/store::TestOne"
    run = run_gate(tmp_path / "tree", "go test ./...", env=ENV, only=[name], workdir="apps/calc")
    assert run.code == 0 and name in run.report.passed
