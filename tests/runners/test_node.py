"""`node --test`, Jest, Vitest and Mocha, each as the real program."""

import json
import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.app import commit
from tests.support.gates import run_gate, write_files

# Set NODE_RUNNERS to another folder with a node_modules, to try other versions.
INSTALLED = Path(os.environ.get("NODE_RUNNERS", Path(__file__).parents[2] / ".agents/node-runners"))
MODULES = INSTALLED.resolve() / "node_modules"

pytestmark = pytest.mark.skipif(
    not (shutil.which("node") and MODULES.is_dir()), reason="needs node and `make .agents/node-runners`"
)


@dataclass(frozen=True)
class Runner:
    gate: str
    header: str  # gives a file `describe`, `it`, `before`, `after`, `beforeEach` and `assert`

    def files(self, **bodies):
        return {f"test/{name}.test.js": self.header + body for name, body in bodies.items()}


ASSERT = 'const assert = require("assert");\n'
NODE = Runner(
    "node --test", ASSERT + 'const { describe, it, before, after, beforeEach } = require("node:test");\n'
)
JEST = Runner("jest", ASSERT + "const before = beforeAll, after = afterAll;\n")
MOCHA = Runner("mocha", ASSERT)
VITEST = Runner(
    "vitest run",
    ASSERT + 'import { describe, it, beforeAll as before, afterAll as after, beforeEach } from "vitest";\n',
)
RUNNERS = {"node": NODE, "jest": JEST, "vitest": VITEST, "mocha": MOCHA}
each_runner = pytest.mark.parametrize("runner", RUNNERS.values(), ids=RUNNERS)


@pytest.fixture
def root(tmp_path):
    root = tmp_path / "a folder" / "checkout"
    write_files(root, {"package.json": "{}"})
    (root / "node_modules").mkdir()  # of its own, since runners keep caches there
    for package in MODULES.iterdir():
        (root / "node_modules" / package.name).symlink_to(package)
    return root


def run(root, gate, *, env=(), **options):
    env = {
        "PATH": f"{MODULES}/.bin:{os.environ['PATH']}",
        "TMPDIR": str(root.parent),
        "NO_COLOR": "1",
        "npm_config_update_notifier": "false",
        **dict(env),
    }
    return run_gate(root, gate, env=env, **options)


def run_unchanged(root, gate, **options):
    """Run a gate, and check that it ends and prints as it does when no report is asked for."""

    def lines(run):
        timeless = re.sub(
            r" \(?[\d.]+ ?m?s\)?|, estimated.*|(?<=duration_ms).*|(?<=Start at).*", "", run.output
        )
        return sorted(
            line
            for line in timeless.splitlines()
            if line.strip() and not re.search("Duration|[iI]solate", line)
        )

    plain = run(root, gate, asks=False, **options)
    asked = run(root, gate, **options)
    assert (asked.code, lines(asked)) == (plain.code, lines(plain))
    return asked


def messages(run):
    return {each.name: each.message for each in run.report.outcomes}


@each_runner
def test_each_test_has_an_outcome_and_the_gate_is_unchanged(root, runner):
    tests = """
        describe("sum", () => {
          it("adds", () => {});
          it("adds", () => assert.strictEqual(1 + 1, 3, "one too few"));
          it.skip("waits", () => {});
          describe("of none", () => { it("is zero", () => {}); });
        });
        it("is misspelt", () => { asert(true); });
        it("lacks a method", () => { require("../code.js").triple(2); });
        it("meets a misspelling in the code", () => { require("../code.js").double(2); });
        describe("before", () => { before(() => { throw Error("no database"); }); it("a", () => {}); });
        describe("each", () => { beforeEach(() => { throw Error("no row"); });
          it("a", () => {}); it("b", () => {}); });
    """
    closing = 'describe("after", () => { after(() => { throw Error("still open"); }); it("a", () => {}); });'
    write_files(root, {**runner.files(a=tests, b=closing), "code.js": "exports.double = (n) => m * 2;"})

    done = run_unchanged(root, runner.gate)

    assert done.statuses == {
        "test/a.test.js::sum > adds": "passed",
        "test/a.test.js::sum > adds[2]": "failed",
        "test/a.test.js::sum > waits": "skipped",
        "test/a.test.js::sum > of none > is zero": "passed",
        "test/a.test.js::is misspelt": "invalid",
        "test/a.test.js::lacks a method": "failed",
        "test/a.test.js::meets a misspelling in the code": "failed",
        "test/a.test.js::before > a": "failed",
        "test/a.test.js::each > a": "failed",
        "test/a.test.js::each > b": "failed",
        "test/b.test.js::after > a": "failed",
    }
    assert done.code != 0 and done.report.is_complete
    assert {each.file for each in done.report.outcomes} == {"test/a.test.js", "test/b.test.js"}
    assert "one too few" in messages(done)["test/a.test.js::sum > adds[2]"]
    assert messages(done)["test/a.test.js::before > a"] == "Error: no database"
    assert messages(done)["test/b.test.js::after > a"] == "Error: still open"


BROKEN = {
    "broken.js": "exports.a = (;",
    "broken.ts": "export const a: number = (;",
    "broken.mjs": "export const a = (;",
    "code.mjs": "export const a = 1;",
}
UNLOADABLE = {
    "syntax.test.js": ("const a = (;", "invalid"),
    "name.test.js": ("descibe();", "invalid"),
    "module.test.js": ('require("../absent.js");', "failed"),
    "code.test.js": ('require("../broken.js");', "failed"),
    "data.test.js": ('JSON.parse("{");', "failed"),
}
TYPED_IMPORT = ('import "../broken.ts";', "failed")
UNLOADABLE_MODULES = {
    "syntax.test.mjs": ("export const a = (;", "invalid"),
    "module.test.mjs": ('import "../absent.mjs";', "failed"),
    "code.test.mjs": ('import "../broken.mjs";', "failed"),
    "export.test.mjs": ('import { b } from "../code.mjs"; b();', "failed"),
}


@each_runner
def test_a_file_that_cannot_load_is_invalid_only_by_its_own_fault(root, runner):
    cases = UNLOADABLE if runner is JEST else UNLOADABLE | UNLOADABLE_MODULES
    if runner is VITEST:
        cases |= {"types.test.ts": ("const a: number = (;", "invalid"), "code.test.ts": TYPED_IMPORT}
    write_files(root, BROKEN | {f"test/{name}": text for name, (text, _) in cases.items()})

    done = run(root, "for file in test/*; do mocha $file; done" if runner is MOCHA else runner.gate)

    assert done.statuses == {f"test/{name}": status for name, (_, status) in cases.items()}, messages(done)
    assert all(each.is_whole_file and each.message for each in done.report.outcomes)


@each_runner
def test_code_that_exits_with_zero_passes_no_later_test(root, runner):
    exits = "process.reallyExit(0)" if runner is VITEST else "process.exit(0)"  # Vitest makes `exit` throw
    write_files(root, runner.files(a=f'it("exits", () => {{ {exits}; }}); it("is next", () => {{}});'))

    done = run(root, runner.gate + (" --pool forks" if runner is VITEST else ""))

    assert not done.report.passed and not done.report.is_complete


@each_runner
def test_only_the_files_of_the_named_tests_run(root, runner):
    write_files(root, runner.files(a='it("passes", () => {});', b='it("fails", () => assert(false));'))

    done = run(root, runner.gate, only=["test/a.test.js::passes"])

    assert done.statuses == {"test/a.test.js::passes": "passed"}
    assert done.code == 0 and done.report.can_narrow and done.report.is_complete


@each_runner
def test_a_test_sees_the_projects_options_and_what_it_starts_is_not_reported(root, runner):
    test = """it("starts a run", () => {
        assert.strictEqual(process.env.NODE_OPTIONS, "--no-deprecation");
        require("child_process").execSync("node inner.js");
    });"""
    write_files(root, {**runner.files(a=test), "inner.js": NODE.header + 'it("is inside", () => {});'})

    done = run(root, runner.gate, env={"NODE_OPTIONS": "--no-deprecation"})

    assert done.statuses == {"test/a.test.js::starts a run": "passed"}, done.output


PASS_AND_FAIL = {"a": 'it("passes", () => {});', "b": 'it("fails", () => assert(false));'}
PASSED_AND_FAILED = {"test/a.test.js::passes": "passed", "test/b.test.js::fails": "failed"}
OWN_REPORTERS = {
    "jest.config.js": 'module.exports = { reporters: ["<rootDir>/own.js"] };',
    "vitest.config.mjs": 'export default { test: { reporters: ["./own.mjs"] } };',
    "own.js": 'module.exports = class { constructor() { console.log("own reporter"); } };',
    "own.mjs": 'export default class { onInit() { console.log("own reporter"); } };',
}


@pytest.mark.parametrize(
    ("runner", "gate", "shown"),
    [
        (NODE, "node --test --test-reporter dot", ".X"),
        (NODE, "node --test --experimental-test-coverage --test-concurrency 2", "all files"),
        (NODE, "node test/a.test.js; node test/b.test.js", "pass 1"),
        (NODE, "c8 node --test", "All files"),
        (JEST, "jest --coverage --maxWorkers 2 --no-cache", "own reporter"),
        (VITEST, "vitest run --coverage --pool threads", "own reporter"),
        (MOCHA, "mocha --parallel --jobs 2 --reporter ./own.js", "own reporter"),
        (MOCHA, "npx c8 mocha --node-option no-warnings --reporter tap", "not ok 2"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_reporters_coverage_and_workers_go_on_as_they_did(root, runner, gate, shown):
    write_files(root, runner.files(**PASS_AND_FAIL) | OWN_REPORTERS)

    done = run_unchanged(root, gate)

    assert shown in done.output
    assert done.statuses == PASSED_AND_FAILED and done.report.is_complete


@pytest.mark.parametrize(
    "script",
    [
        "mocha",
        "NODE_OPTIONS=--no-deprecation mocha",
        'echo NODE_OPTIONS=x && A=1 NODE_OPTIONS="$NODE_OPTIONS --no-deprecation" mocha',
        "mocha; echo 'a; NODE_OPTIONS=x'",
    ],
)
def test_a_script_in_a_subfolder_is_reported_even_if_it_sets_node_options(root, script):
    package = {"package.json": json.dumps({"scripts": {"test": script}})}
    write_files(root / "web", MOCHA.files(**PASS_AND_FAIL) | package)

    done = run_unchanged(root, "cd web && npm test")

    assert done.statuses == {f"web/{name}": status for name, status in PASSED_AND_FAILED.items()}


RETRIED = "let tries = 0; const second = () => assert(++tries > 1), wrong = () => assert(false);"
ONLY = 'it.only("chosen", () => {}); it("left out", () => {});'


@pytest.mark.parametrize(
    ("runner", "flags", "retried", "unfinished"),
    [
        (NODE, "", 'it("a", () => {});', 'it.todo("b", wrong);'),
        (JEST, "", 'jest.retryTimes(1); it("a", second);', 'it.failing("b", wrong);'),
        (VITEST, "--retry 1 --allowOnly", 'it("a", second);', 'it.fails("b", wrong);'),
        (MOCHA, "--retries 1", 'it("a", second);', 'it("b", function () { this.skip(); });'),
    ],
    ids=RUNNERS,
)
def test_a_retry_counts_by_its_last_result_and_an_expected_failure_is_skipped(
    root, runner, flags, retried, unfinished
):
    write_files(root, runner.files(a=RETRIED + retried + unfinished))

    done = run(root, f"{runner.gate} {flags}")

    assert done.statuses == {"test/a.test.js::a": "passed", "test/a.test.js::b": "skipped"}


@pytest.mark.parametrize("runner", [JEST, VITEST, MOCHA], ids=lambda runner: runner.gate)
def test_what_only_leaves_out_is_skipped(root, runner):
    write_files(root, runner.files(a=ONLY))

    done = run(root, runner.gate)

    assert done.statuses == {"test/a.test.js::chosen": "passed", "test/a.test.js::left out": "skipped"}


@pytest.mark.parametrize(
    ("runner", "flags"),
    [(JEST, "--bail --runInBand"), (VITEST, "--bail 1"), (MOCHA, "--bail")],
    ids=["jest", "vitest", "mocha"],
)
def test_a_run_that_stops_at_a_failure_is_incomplete(root, runner, flags):
    write_files(root, runner.files(a=PASS_AND_FAIL["b"], b=PASS_AND_FAIL["b"]))

    done = run(root, f"{runner.gate} {flags}")

    assert done.report.failed and not done.report.passed and not done.report.is_complete


def test_a_plain_script_is_one_test_unless_it_exits_early(root):
    scripts = {"plain": "1 + 1;", "wrong": ASSERT + "assert(false);", "exits": "process.exit(0);"}
    write_files(root, Runner("", "").files(**scripts, empty=NODE.header))

    done = run_unchanged(root, "node --test")

    assert done.statuses == {
        "test/plain.test.js": "passed",
        "test/wrong.test.js": "failed",
        "test/empty.test.js": "skipped",
    }
    assert not done.report.is_complete


def test_an_error_outside_any_test_fails_the_file(root):
    files = NODE.files(
        loading='it("a", () => {}); throw Error("while loading");',
        later='it("a", () => assert(false)); setTimeout(() => { throw Error("later"); }, 200);',
        inside='it("a", () => new Promise(() => setImmediate(() => { throw Error("inside"); })));',
    )
    write_files(root, files)

    done = run(root, "node --test")

    assert {each.name: each.message for each in done.report.outcomes if each.is_whole_file} == {
        "test/loading.test.js": "Error: while loading",
        "test/later.test.js": "Error: later",
    }


def test_a_script_of_node_tests_that_cannot_load_has_failed(root):
    write_files(root, {"test.mjs": 'import "node:test"; import { b } from "./code.mjs";', **BROKEN})

    assert run_unchanged(root, "node test.mjs").statuses == {"test.mjs": "failed"}


@pytest.mark.parametrize(
    "script",
    [
        "lint.js",
        "other/node_modules/jest/bin/jest.js",
        "other/node_modules/vitest/vitest.mjs",
        "other/node_modules/mocha/bin/mocha.js",
    ],
)
def test_another_program_or_an_unknown_version_runs_as_it_did_and_gives_no_outcomes(tmp_path, script):
    root = tmp_path / "checkout"
    write_files(root, {script: 'console.log("ran"); throw Error("wrong");'})

    done = run_unchanged(root, f"node {script}")

    assert "ran" in done.output and done.report is None


def test_a_script_that_limits_what_node_may_read_still_passes(root):
    flag = re.search(r"--(experimental-)?permission\b", run(root, "node --help").output)[0]
    write_files(root, {"package.json": json.dumps({"scripts": {"test": f"node --no-warnings {flag} -p 42"}})})

    assert run_unchanged(root, "npm test").code == 0
    assert run_unchanged(root, f"node --no-warnings {flag} -p 42").code == 0


def test_a_result_in_the_sandbox_names_the_test_that_it_fixes(app):
    test = (
        NODE.header + 'it("is 42", () => assert.equal(require("../answer.js"), 42)); it("stays", () => {});'
    )
    commit(app.repo, {"test/answer.test.js": test, "answer.js": "module.exports = 41;"})
    app.sandboxed()
    app.project["gate"] = "node --test"
    app.agent("sed -i s/41/42/ answer.js && finish done 'It is 42.'")

    assert app.run()["tests"]["fixed"] == ["test/answer.test.js::is 42"]


@each_runner
def test_in_a_workdir_tests_are_named_and_chosen_from_the_top(root, runner):
    files = runner.files(a='it("one", () => {});', b='it("two", () => assert.fail());')
    write_files(root / "apps/web", {"package.json": "{}", **files})
    name = "apps/web/test/a.test.js::one"
    assert run(root, runner.gate, only=[name], workdir="apps/web").statuses == {name: "passed"}
