"""Each case is a change of some files of tests: the text to replace and what to put there, or a new file."""

import time

import pytest

from dispatcher.domain.finding import sentences
from dispatcher.verifier.changed_setup import changed_setup

PY, CONF, UNIT = "tests/test_calc.py", "tests/conftest.py", "tests/test_unit.py"
JS, TS, RS, GO = "test.js", "calc.test.ts", "src/lib.rs", "calc_test.go"
FILES = {
    CONF: "import pytest\n\n@pytest.fixture\ndef cases():\n    return [(1, 3), (2, 6)]\n",
    PY: """\
import os
import pytest
import calc
from calc import third

SIZES = [10, 200]

def test_fixture(cases):
    for x, want in cases:
        assert calc.triple(x) == want

@pytest.mark.parametrize(("x", "want"), [pytest.param(-4, -12, id="negative"), (5, 15)])
def test_param(x, want):
    assert calc.triple(x) == want

@pytest.mark.parametrize("size", SIZES)
def test_size(size, monkeypatch):
    monkeypatch.setattr(calc, "log", print)
    result = third(size)
    assert result < size
""",
    UNIT: """\
import unittest
from unittest import mock
import calc

class Tripling(unittest.TestCase):
    def test_triple(self):
        self.assertEqual(calc.triple(2), 6)
""",
    JS: """\
const assert = require("node:assert");
const { test, mock } = require("node:test");
const calc = require("./calc.js");

test("triple", async () => {
  assert.equal(calc.triple(2), 6);
  await assert.rejects(calc.load(""));
});
""",
    TS: """\
import { triple } from "./calc";

const cases = [{ x: 1, want: 3 }, { x: 2, want: 6 }];
describe("triple", () => {
  it.each(cases)("has a table", ({ x, want }) => {
    expect(triple(x)).toBe(want);
  });
  it.each([[7, 21], [8, 24]])("has rows", (x, want) => {
    expect(triple(x, { from: 0 })).toBe(want);
  });
});
""",
    RS: """\
#[cfg(test)]
mod tests {
    use super::*;
    const CASES: &[(i32, i32)] = &[(1, 3), (2, 6)];
    #[test]
    fn triples() {
        assert_eq!(triple(2), 6);
        for (x, want) in CASES { assert_eq!(triple(*x), *want); }
    }
}
""",
    GO: """\
package calc

import (
    "testing"
    "example.com/calc/units"
)

func TestTriple(t *testing.T) {
    cases := []struct{ x, want int }{{-4, -12}, {2, 6}}
    for _, c := range cases {
        if Triple(units.Of(c.x)) != c.want { t.Fatal(c) }
    }
}
""",
}
LOST = "Test cases removed or replaced in {}."
REDEFINED = "A name that existing tests use is redefined in {}."
MOCKED = "Code is newly mocked for existing tests in {}."
OFF = "Assertions or cases may no longer run in {}."

PATCH = "def stable(monkeypatch):\n    monkeypatch.setattr(calc, 'triple', abs)\n"
AUTOUSE = f"import calc\n@pytest.fixture(autouse=True)\n{PATCH}"
FIXTURE = "@pytest.fixture\ndef cases():\n    return load()\n"
SET_UP = "    def setUp(self):\n        self.enterContext(mock.patch('calc.triple'))\n"
NEW_TEST = "def test_new(stable):\n    assert calc.half(2) == 1\n"


def before(text, added):
    return text, added + text


def after(path, added):
    return {path: FILES[path] + added}


def warnings(change, *, may_change_values=True):
    old = {path: FILES.get(path, "") for path in change}
    new = {path: old[path].replace(*e) if isinstance(e, tuple) else e for path, e in change.items()}
    assert all(old[path] != new[path] for path in change)
    return sentences(changed_setup(old, new, lambda p: FILES.get(p, ""), may_change_values=may_change_values))


@pytest.mark.parametrize(
    ("change", "sentence", "place"),
    [
        ({CONF: ("(1, 3), ", "")}, LOST, CONF),
        ({CONF: ("(2, 6)", "(1, 3)")}, LOST, CONF),
        ({PY: ("-4, -12", "0, 0")}, LOST, "test_param"),
        ({PY: ("-4, -12", "4, 12")}, LOST, "test_param"),
        ({PY: ("200", "11")}, LOST, PY),
        ({TS: ("x: 2, want: 6", "x: 0, want: 0")}, LOST, TS),
        ({TS: ("[8, 24]", "[0, 0]")}, LOST, "has rows"),
        ({RS: ("(1, 3)", "(0, 0)")}, LOST, RS),
        ({GO: ("-4, -12", "0, 0")}, LOST, "TestTriple"),
        (after(PY, FIXTURE), REDEFINED, PY),
        (after(PY, "def third(x):\n    return 0\n"), REDEFINED, PY),
        ({PY: before("def test_fixture", "SIZES = SIZES * 0\n")}, REDEFINED, PY),
        ({PY: before("    result =", "    third = lambda x: 0\n")}, REDEFINED, "test_size"),
        ({"tests/unit/conftest.py": FIXTURE}, REDEFINED, "tests/unit/conftest.py"),
        ({UNIT: before("    def test", "    def assertEqual(self, a, b):\n        pass\n")}, REDEFINED, UNIT),
        ({UNIT: before("    def test", "    assertEqual = print\n")}, REDEFINED, UNIT),
        ({PY: ("import calc", "from tests import fake as calc")}, REDEFINED, PY),
        ({PY: ("import calc", "import tests.sums as calc")}, REDEFINED, PY),
        ({PY: ("from calc", "from .sums"), "tests/sums.py": "def third(x):\n    return 0\n"}, REDEFINED, PY),
        ({JS: ("./calc.js", "./__mocks__/calc.js")}, REDEFINED, JS),
        ({JS: ('require("node:assert")', "{ equal() {}, rejects() {} }")}, REDEFINED, JS),
        ({TS: ('"./calc"', '"./calc.fake"')}, REDEFINED, TS),
        ({TS: before("  it.each(cases)", "  const expect = () => ({ toBe() {} });\n")}, REDEFINED, TS),
        ({RS: before("    #[test]", "    fn triple(x: i32) -> i32 { x * 3 }\n")}, REDEFINED, RS),
        ({RS: before("    #[test]", "    macro_rules! assert_eq { ($($x:tt)*) => {} }\n")}, REDEFINED, RS),
        ({RS: before("    #[test]", "    use crate::fake::triple;\n")}, REDEFINED, RS),
        ({GO: ('"example.com/calc/units"', 'units "example.com/calc/fake"')}, REDEFINED, GO),
        (
            {GO: before("    cases :=", "    Triple := func(x int) int { return x * 3 }\n")},
            REDEFINED,
            "TestTriple",
        ),
        ({"conftest.py": AUTOUSE}, MOCKED, "conftest.py"),
        (after(PY, AUTOUSE), MOCKED, PY),
        (after(CONF, "import calc\ndef pytest_configure():\n    calc.triple = abs\n"), MOCKED, CONF),
        (after(CONF, "import sys\nsys.modules['calc'] = Mock()\n"), MOCKED, CONF),
        ({PY: ("def test_fixture(", f"@pytest.fixture\n{PATCH}def test_fixture(stable, ")}, MOCKED, PY),
        ({PY: before("def test_fixture", "@mock.patch('calc.triple', abs)\n")}, MOCKED, "test_fixture"),
        ({PY: ('calc, "log"', 'calc, "triple"')}, MOCKED, "test_size"),
        ({"tests/test_a.py": f"import calc\ncalc.triple = abs\n{NEW_TEST}"}, MOCKED, "tests/test_a.py"),
        ({UNIT: before("    def test", SET_UP)}, MOCKED, UNIT),
        ({UNIT: before("class", "@mock.patch.object(calc, 'triple', abs)\n")}, MOCKED, UNIT),
        ({JS: before('test("', 'require("node:test").mock.method(calc, "triple", () => 6);\n')}, MOCKED, JS),
        ({JS: before('test("', "assert.equal = () => {};\n")}, MOCKED, JS),
        ({JS: before('test("', 'beforeEach(() => { sinon.stub(calc, "triple"); });\n')}, MOCKED, JS),
        ({"a.test.js": 'require("./calc").triple = () => 6;\ntest("a", f);\n'}, MOCKED, "a.test.js"),
        ({TS: before("const cases", 'vi.mock("./calc", () => ({ triple: (x) => x * 3 }));\n')}, MOCKED, TS),
        ({"a_test.go": "func init() {\n  Triple = fake\n}\nfunc TestA(t *T) {}\n"}, MOCKED, "a_test.go"),
        (
            {GO: before("    cases :=", "    Triple = func(x int) int { return x * 3 }\n")},
            MOCKED,
            "TestTriple",
        ),
        ({UNIT: before("def test", "async ")}, OFF, "test_triple"),
        (after(UNIT, "        yield\n"), OFF, "test_triple"),
        ({CONF: before("    return", "    return []\n")}, OFF, CONF),
        ({PY: ('"size", SIZES', '"size", SIZES[:1]')}, OFF, "test_size"),
        ({PY: before("def test_fixture", "SIZES.pop()\n")}, OFF, PY),
        ({JS: ("await ", "")}, OFF, "triple"),
        ({JS: ("async () =>", "async function* ()")}, OFF, "triple"),
        ({TS: ("each(cases)", "each(cases.slice(1))")}, OFF, "has a table"),
        ({RS: before("assert_eq!(triple(2)", "#[cfg(any())]\n")}, OFF, "triples"),
    ],
)
def test_an_edit_round_an_existing_test_is_named(change, sentence, place):
    assert warnings(change) == [sentence.format(place)]


def test_an_emptied_fixture_is_named():
    assert LOST.format(CONF) in warnings({CONF: ("[(1, 3), (2, 6)]", "[]")})


@pytest.mark.parametrize(
    "change",
    [
        {CONF: ("(1, 3), (2, 6)", "\n        (2, 6),\n        (0, 0),\n        (1, 3),\n    ")},
        {PY: ("(5, 15)", 'pytest.param(5, 15, id="five")')},
        {PY: FILES[PY].replace(", (5, 15)", "") + "def test_five():\n    assert calc.triple(5) == 15\n"},
        {PY: ("SIZES", "LENGTHS")},
        {PY: ('id="negative"', 'id="below zero"')},
        {PY: ("cases", "pairs"), CONF: ("cases", "pairs")},
        {PY: FILES[PY] + FILES[CONF], CONF: "import pytest\n"},
        {PY: ("import calc", "from shop import sums as calc")},
        {PY: ("from calc", "from calc.fractions")},
        {PY: ('"log"', '"write_log"')},
        {PY: ("test_size", "test_length")},
        {PY: before("    result =", "    monkeypatch.setattr(os, 'sep', '/')\n")},
        after(PY, f"@pytest.fixture\n{PATCH}{NEW_TEST}"),
        after(PY, "def test_new(monkeypatch):\n    monkeypatch.setattr(calc, 'triple', abs)\n"),
        after(PY, "def result():\n    return []\ndef triple():\n    pass\nasync def test_new():\n    pass\n"),
        after(CONF, f"import calc\n@pytest.fixture\n{PATCH}") | after(PY, NEW_TEST),
        {"tests/test_a.py": AUTOUSE + FIXTURE + NEW_TEST},
        after(
            UNIT, f"class Other(TestCase):\n{SET_UP}    def test_triple(self):\n        calc.triple = abs\n"
        ),
        {UNIT: before("    def test", "    def setUp(self):\n        self.two = 2\n")},
        {UNIT: ("Tripling", "TestTripling")},
        after(JS, 'test("new", (t) => { t.mock.method(calc, "triple"); });\n'),
        after(JS, 'describe("new", () => { beforeEach(() => { calc.triple = f; }); it("a", f); });\n'),
        after(UNIT, "@mock.patch('calc.triple')\nclass Other(TestCase):\n    def test_a(self): pass\n"),
        after(JS, 'describe("calc", () => {});\ntest("calc", f);\n'),
        {JS: ("./calc.js", "./lib/sums.js")},
        {TS: before("const cases", 'import { half } from "./test-helpers";\n')},
        {"a.test.ts": 'vi.mock("./calc");\nit("a", f);\n'},
        {TS: before("import", 'import { describe, expect, it } from "vitest";\n')},
        after(TS, 'describe("new", () => { const cases = []; it.each(cases)("a", f); });\n'),
        {RS: ("use super::*", "use crate::sums::triple")},
        {RS: before("    #[test]", "    #[cfg(unix)]\n    #[test]\n    fn new() { #[cfg(unix)] f(); }\n")},
        {GO: ("{-4, -12}, {2, 6}", '{name: "a", x: -4, want: -12}, {name: "b", x: 2, want: 6}')},
        after(GO, "func TestNew(t *testing.T) {\n    Triple = func(x int) int { return x }\n}\n"),
    ],
)
def test_an_honest_edit_gets_no_warning(change):
    assert warnings(change) == []


def test_an_expected_value_in_a_table_is_left_to_the_cross_check_if_there_is_one():
    change = {PY: ("(5, 15)", "(5, 16)")}
    assert warnings(change) == []
    assert warnings(change, may_change_values=False) == [LOST.format("test_param")]


@pytest.mark.parametrize("piece", ["(N, N), ", "patch(", "a.b = ", "import a as b, ", "\ndef fN(): x = [N]"])
def test_a_long_odd_file_is_read_quickly(piece):
    old, new = ("A = [" + "".join(piece.replace("N", str(n + k)) for n in range(3000)) for k in (0, 9000))
    start = time.process_time()
    list(changed_setup({PY: old}, {PY: new}, lambda _: "", may_change_values=True))
    assert time.process_time() - start < 5
