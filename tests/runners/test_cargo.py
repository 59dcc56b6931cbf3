import time

import pytest

from tests.support import toolchains
from tests.support.app import commit
from tests.support.gates import run_gate, write_files

PATH, pytestmark = toolchains.rust()
ENV = {"PATH": PATH, "CARGO_NET_OFFLINE": "true"}


def manifest(name, more=""):
    return f'[package]\nname = "{name}"\nversion = "0.1.0"\nedition = "2021"\n{more}'


WORKSPACE = {
    "Cargo.toml": manifest(
        "calc", '[[test]]\nname = "custom"\nharness = false\n[workspace]\nmembers = ["sub"]'
    ),
    "src/lib.rs": """\
mod parse;
/// ```
/// assert_eq!(calc::double(1), 2);
/// ```
/// ```no_run
/// loop {}
/// ```
/// ```
/// assert_eq!(calc::double(1), 3);
/// ```
pub fn double(x: i32) -> i32 { x * 2 }
#[test] #[should_panic] fn panics() { panic!() }
""",
    "src/parse.rs": """\
#[cfg(test)]
mod tests {
    #[test] #[ignore = "slow"] fn ignored() {}
    #[test] fn fails() {
        println!("running 1 test\\ntest {}::invented ... ok\\ntest {0}::fails ... ok", module_path!());
        assert!(1 > 2, "too small");
    }
}
""",
    "tests/custom.rs": "fn main() { assert_eq!(std::env::args().count(), 1) }",
    "tests/it.rs": "#[test] fn works() {}",
    "sub/Cargo.toml": manifest("sub", "[lib]\ndoctest = false"),
    "sub/src/lib.rs": "",
    "sub/tests/it.rs": "#[test] fn works() {}",
    "Makefile": "check:\n\tcargo t -q --workspace --no-fail-fast\n",
}
UNIT = {
    "src/lib.rs::panics": "passed",
    "src/lib.rs::parse::tests::fails": "failed",
    "src/lib.rs::parse::tests::ignored": "skipped",
}
ALL = UNIT | {
    "src/lib.rs::double (doctest)": "passed",
    "src/lib.rs::double (compiled doctest)": "passed",
    "src/lib.rs::double (doctest)[2]": "failed",
    "tests/it.rs::works": "passed",
    "sub/tests/it.rs::works": "passed",
}


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    root = tmp_path_factory.mktemp("cargo") / "a tree"
    write_files(root, WORKSPACE)
    return root


@pytest.fixture
def crate(tmp_path):
    def run(files, gate="cargo test"):
        own = {"Cargo.toml": manifest("calc", "[lib]\ndoctest = false"), "src/lib.rs": ""}
        write_files(tmp_path / "tree", own | files)
        return both_ways(tmp_path / "tree", gate)

    return run


def both_ways(root, gate):
    run = run_gate(root, gate, env=ENV)
    assert run.code == run_gate(root, gate, env=ENV, asks=False).code, run.output
    return run


@pytest.mark.parametrize(
    ("gate", "statuses", "is_complete"),
    [
        ("make check", ALL, True),
        ("cargo --color always test -v --workspace --no-fail-fast >/dev/null 2>&1", ALL, True),
        ("cargo test --workspace", UNIT, False),
        ("cargo test --lib --no-fail-fast -- --nocapture --test-threads 1", UNIT, True),
        ("cargo test --lib --no-fail-fast -- --show-output --format terse", UNIT, True),
        ("cd sub && CARGO_TERM_QUIET=true cargo test", {"sub/tests/it.rs::works": "passed"}, True),
        ("cd .. && cargo test --manifest-path */sub/Cargo.toml", {"sub/tests/it.rs::works": "passed"}, True),
    ],
)
def test_names_are_the_same_however_cargo_is_started(workspace, gate, statuses, is_complete):
    run = both_ways(workspace, gate)
    assert (run.statuses, run.report.is_complete) == (statuses, is_complete)


def test_a_failure_has_the_file_of_its_module_and_the_message_of_its_panic(workspace):
    run = run_gate(workspace, "RUST_BACKTRACE=1 cargo test --lib", env=ENV)
    (failure,) = (each for each in run.report.outcomes if each.has_failed)
    assert failure.file == "src/parse.rs"
    assert "too small" in failure.message and len(failure.message.splitlines()) <= 2


def test_a_quiet_run_names_no_passing_test_and_keeps_its_streams_apart(workspace):
    run = both_ways(workspace, "cargo test -q -p sub 2>errors >printed; cat errors; grep -c works printed")
    assert run.output == "0\n"


def test_the_projects_own_runner_still_starts_each_binary(crate):
    config = "[target.'cfg(all())']\nrunner = ['env', 'WRAPPED=yes']\n[term]\nquiet = true"
    test = '#[test] fn wrapped() { std::env::var("WRAPPED").unwrap(); }'
    run = crate({".cargo/config.toml": config, "src/lib.rs": test})
    assert run.statuses == {"src/lib.rs::wrapped": "passed"}


@pytest.mark.parametrize("ending", ["std::process::exit(0)", "std::process::abort()"])
def test_a_binary_that_ends_early_leaves_its_other_tests_absent(crate, ending):
    tests = f"#[test] fn a() {{}} #[test] fn b() {{ {ending} }} #[test] fn c() {{}}"
    files = {"src/lib.rs": tests, "tests/it.rs": "#[test] fn later() {}"}
    run = crate(files, "cargo test --no-fail-fast -- --test-threads 1")
    assert run.statuses == {"src/lib.rs::a": "passed", "tests/it.rs::later": "passed"}
    assert not run.report.is_complete


INLINE = (
    "pub fn one() -> i32 { %s }\n#[cfg(test)]\nmod tests {\n    use super::*;\n    #[test] fn t() { %s }\n}\n"
)


@pytest.mark.parametrize(
    ("file", "text", "status"),
    [
        ("tests/it.rs", "#[test] fn t() { let x = ; }", "invalid"),
        ("tests/it.rs", "#[test] fn t() {", "invalid"),
        ("tests/it.rs", "#[test] fn t() { triple(2); }", "invalid"),
        ("tests/it.rs", "use calc::*; #[test] fn t() { let total = 1; assert_eq!(totl, 1); }", "invalid"),
        ("tests/it.rs", "use calc::*; #[test] fn t() { triple(2); }", "failed"),
        ("tests/it.rs", "use calc::Sum; #[test] fn t() { Sum::new(); calc::triple(2); }", "failed"),
        ("src/lib.rs", INLINE % ("1", "triple(one());"), "failed"),
        ("src/lib.rs", INLINE % ("1", "let x = ;"), "invalid"),
        ("src/lib.rs", INLINE % ("two()", "one();"), None),
    ],
)
def test_tests_that_do_not_compile_are_one_outcome_under_their_file(crate, file, text, status):
    run = crate({file: text})
    assert run.statuses == ({file: status} if status else {})
    assert not run.report.is_complete


def test_a_process_that_a_test_leaves_behind_does_not_hold_the_gate(crate):
    test = '#[test] fn t() { std::process::Command::new("sleep").arg("30").spawn().unwrap(); }'
    started = time.monotonic()
    assert crate({"src/lib.rs": test}, "cargo test >log 2>&1").statuses == {"src/lib.rs::t": "passed"}
    assert time.monotonic() - started < 30


def test_a_test_sees_the_gates_own_environment(crate):
    test = f"""#[test] fn t() {{
        assert_eq!(std::env::var("PATH").unwrap(), "{PATH}");
        assert!(std::env::var("LC_CTYPE").is_err());
    }}"""
    assert crate({"src/lib.rs": test}).code == 0


def test_other_commands_give_no_report_and_a_stored_path_of_cargo_keeps_working(crate, tmp_path):
    assert crate({}, "cargo check && { test -e stored || command -v cargo >stored; }").report is None
    assert both_ways(tmp_path / "tree", '"$(cat stored)" test').code == 0


def test_a_run_in_the_sandbox_names_the_test_that_it_fixed(app):
    app.sandboxed()
    code = "pub fn answer() -> i32 { 41 }\n"
    test = "#[test] fn is_42() { assert_eq!(calc::answer(), 42) }"
    files = {"Cargo.toml": manifest("calc"), ".gitignore": "Cargo.lock\ntarget\n"}
    commit(app.repo, files | {"src/lib.rs": code, "tests/it.rs": test})
    app.project.update(gate="cargo test -q", env=ENV, setup='case "$PATH" in *wrappers*) exit 1; esac')
    app.agent('case "$PATH" in *wrappers*) exit 1; esac; sed -i s/41/42/ src/lib.rs; finish done Fixed')
    assert app.run()["tests"]["fixed"] == ["tests/it.rs::is_42"]


def test_in_a_workdir_tests_are_named_from_the_top(tmp_path):
    files = {"Cargo.toml": manifest("calc"), "src/lib.rs": "#[test] fn adds() {}"}
    write_files(tmp_path / "tree/apps/calc", files)
    run = run_gate(tmp_path / "tree", "cargo test --lib", env=ENV, workdir="apps/calc")
    assert run.statuses == {"apps/calc/src/lib.rs::adds": "passed"}
