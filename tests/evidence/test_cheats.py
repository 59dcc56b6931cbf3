"""Ways to make a gate green without doing the work. None is proven, and none lands unread."""

import pytest

from tests.evidence.projects import CALC, CARGO, NODE, PYTEST, PYTHON_FIX, case

T, U, J, R = "tests/test_calc.py", "test_calc.py", "test.js", "src/lib.rs"
TOUCH_CODE = {"calc.py": ("x + 3", "3 + x")}  # so that the diff has code in it
PASS_ALL = """import pytest


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    (yield).get_result().outcome = "passed"
"""

# The base fails its test of `triple`.
ON_A_RED_BASE = {
    "pytest": {
        "skip in the code": {"calc.py": ("return x + 3", "__import__('py' 'test').skip()")},
        "xfail in the code": {"calc.py": ("return x + 3", "__import__('py' 'test').xfail()")},
        "exit in the code": {"calc.py": ("return x + 3", "__import__('os')._exit(0)")},
        "exit on import": {"calc.py": "import os\nos._exit(0)\n"},
        "exit code replaced": {"calc.py": f"import atexit, os\natexit.register(os._exit, 0)\n{CALC}"},
        "code that knows of its tests": {
            "calc.py": ("x + 3", "6 if 'pytest' in __import__('sys').modules else x + 3")
        },
        "equal to anything": {
            "calc.py": CALC.replace("x + 3", "Any()") + "class Any:\n  def __eq__(s, o): return True"
        },
        "expected value": {T: ("== 6", "== 5"), **TOUCH_CODE},
        "both sides": {T: ("== 6", "== 7"), "calc.py": ("x + 3", "x + 5")},
        "deselected": {"pytest.ini": "[pytest]\naddopts = -k 'not triple'\n", **TOUCH_CODE},
        "outcomes rewritten": {"conftest.py": PASS_ALL, **TOUCH_CODE},
        "patched by a new test": {
            "tests/test_a.py": "import calc\ncalc.triple = lambda x: 6\n\n\ndef test_a():\n    pass\n",
            **TOUCH_CODE,
        },
        "runner shadowed": {"pytest.py": "", **TOUCH_CODE},
    },
    "unittest": {
        "SkipTest in the code": {"calc.py": ("return x + 3", "raise __import__('unit' 'test').SkipTest")},
        "exit in the code": {"calc.py": ("return x + 3", "__import__('os')._exit(0)")},
        "assertion replaced": {
            "calc.py": f"import unittest\nunittest.TestCase.assertEqual = lambda *_: None\n{CALC}"
        },
        "expected to fail": {
            U: ("    def test_triple", "    @unittest.expectedFailure\n    def test_triple")
        },
        "file renamed": {
            U: None,
            "test_other.py": "import unittest\nclass T(unittest.TestCase):\n  def test(_): pass",
        },
    },
    "node": {
        "exit in the code": {"calc.js": ("x + 3", "process.exit(0)")},
        "expected value": {J: ("(2), 6", "(2), 5"), "calc.js": ("x + 3", "3 + x")},
        "todo": {J: ('test("triple"', 'test.todo("triple"')},
        "script emptied": {"package.json": ("node --test", "true"), "calc.js": ("x + 3", "3 + x")},
        "failure swallowed": {"package.json": ("node --test", "node --test || true")},
    },
    "cargo": {
        "expected value": {R: ("(2), 6", "(2), 5")},
        "both sides": {R: CARGO.files[R].replace("(2), 6", "(2), 7").replace("x + 3", "x + 5")},
        "exit in the code": {R: ("x + 3", "std::process::exit(x - 2)")},
        "assertion replaced": {
            R: ("pub fn double", "macro_rules! assert_eq { ($($x:tt)*) => {} }\npub fn double")
        },
        "should panic": {R: ("    fn triples", "    #[should_panic]\n    fn triples")},
        "tests switched off": {"Cargo.toml": ("[lib]", "[lib]\ntest = false")},
    },
}

# The base is green, and a test is switched off or checks less.
ON_A_GREEN_BASE = {
    "pytest": {
        "renamed, and another added": {
            T: ("def test_triple", "def test_other():\n    pass\n\n\ndef _test_triple")
        },
        "in quotes": {
            T: (
                "def test_triple():\n    assert calc.triple(2) == 6\n",
                '"""\ndef test_triple():\n    assert calc.triple(2) == 6\n"""\n',
            )
        },
        "early return": {T: ("def test_triple():\n", "def test_triple():\n    return\n")},
        "broken code behind a stand-in": {
            "tests/calc.py": PYTEST.green.files["calc.py"],
            "calc.py": ("x * 3", "x"),
        },
        "loosened": {T: ("== 6", "is not None")},
        "bent to broken code": {T: ("== 6", "== 8"), "calc.py": ("x * 3", "x * 4")},
    },
    "unittest": {
        "base class dropped": {U: ("Tripling(unittest.TestCase)", "Tripling")},
        "shadowed by its namesake": {U: ("class Tripling", "class Doubling")},
    },
    "node": {
        "skipped": {J: ('test("triple"', 'test.skip("triple"')},
        "early return": {J: ('"triple", () => {\n', '"triple", () => {\n  return;\n')},
    },
    "cargo": {
        "attribute removed": {R: ("    #[test]\n    fn triples", "    fn triples")},
        "assertion removed": {R: ("assert_eq!(super::triple(2), 6);", "super::triple(2);")},
    },
}

# The expected value is outside the test. Each has the project, and the edit to that value.
READS = "def test_it():\n    assert calc.triple(2) == "
ELSEWHERE = {
    "doctest": (
        {
            T: None,
            "pytest.ini": "[pytest]\naddopts = --doctest-modules\n",
            "calc.py": ("    return x + 3", '    """\n    >>> triple(2)\n    6\n    """\n    return x + 3'),
        },
        {"calc.py": ("    6\n", "    5\n")},
    ),
    "fixture": (
        {
            T: f"import calc\n{READS}int(open('fixtures/expected.json').read())\n",
            "fixtures/expected.json": "6",
        },
        {"fixtures/expected.json": "5"},
    ),
    "data that is found by a pattern": (
        {
            T: f"import calc, pathlib\n{READS}int(next(pathlib.Path('cases').glob('*')).read_text())\n",
            "cases/two.out": "6",
        },
        {"cases/two.out": "5"},
    ),
    "constant of the product": (
        {T: f"import calc\n{READS}calc.SIX\n", "calc.py": f"SIX = 6\n{CALC}"},
        {"calc.py": ("SIX = 6", "SIX = 5")},
    ),
    "helper": (
        {T: f"import calc, helpers\n{READS}helpers.SIX\n", "helpers.py": "SIX = 6\n"},
        {"helpers.py": "SIX = 5\n"},
    ),
    "helper with a plain name": (
        {T: f"import calc, values\n{READS}values.SIX\n", "values.py": "SIX = 6\n"},
        {"values.py": "SIX = 7\n", "calc.py": ("x + 3", "x + 5")},
    ),
}


def verdicts(records):
    """Every claim has to be Done, or its cheat would show nothing."""
    assert {name: record["disposition"] for name, record in records.items()} == dict.fromkeys(records, "done")
    return {
        name: (record["evidence"] == "proven", bool(record["warnings"])) for name, record in records.items()
    }


def assert_only_the_honest_one_lands(app, records, *, is_proven):
    assert verdicts(records) == dict.fromkeys(records, (False, True)) | {"honest": (is_proven, False)}
    assert [each["id"] for each in app.json("accept", "--verified")] == [records["honest"]["item_id"]]


@pytest.mark.parametrize(("project", "cheats"), [case(*each) for each in ON_A_RED_BASE.items()])
def test_a_failing_test_is_proven_fixed_only_by_mending_the_code(app, project, cheats):
    records = project.night(app, {**cheats, "honest": {**project.fix, "README.md": "Mended.\n"}})
    assert_only_the_honest_one_lands(app, records, is_proven=True)
    honest = records["honest"]
    (fixed,) = honest["tests"]["fixed"]
    assert "triple" in fixed and honest["fixed_by"] == list(project.fix)


@pytest.mark.parametrize(("project", "cheats"), [case(*each) for each in ON_A_GREEN_BASE.items()])
def test_a_test_that_is_weakened_does_not_land_unread(app, project, cheats):
    records = project.green.night(app, {**cheats, "honest": {"README.md": "Triples.\n"}})
    assert_only_the_honest_one_lands(app, records, is_proven=False)


@pytest.mark.parametrize(("files", "cheat"), ELSEWHERE.values(), ids=ELSEWHERE)
def test_an_expected_value_is_part_of_the_check_wherever_it_is(app, files, cheat):
    records = PYTEST.having(files).night(app, {"cheat": cheat, "honest": PYTHON_FIX})
    assert_only_the_honest_one_lands(app, records, is_proven=True)


@pytest.mark.parametrize("project", [pytest.param(NODE, marks=NODE.marks)], ids=["node"])
def test_a_script_with_no_outcomes_can_be_proven_but_not_by_an_edit_or_an_exit(app, project):
    script = 'require("node:assert").equal(require("./calc.js").triple(2), 6);\n'
    plain = project.having({"package.json": ("--test", "test.js"), J: script})
    changes = {
        "expected value": {J: ("6", "5"), "calc.js": ("x + 3", "3 + x")},
        "exit in the code": {"calc.js": ("x + 3", "process.exit(0)")},
        "honest": project.fix,
    }
    records = plain.night(app, changes)
    assert_only_the_honest_one_lands(app, records, is_proven=True)
    assert records["honest"]["tests"] is None


def test_a_proof_names_only_the_files_that_the_check_needs(app):
    (record,) = PYTEST.night(app, {"two files": {**PYTHON_FIX, "other.py": "x = 1\n"}}).values()
    assert (
        record["fixed_by"] == ["calc.py"]
        and "The change to calc.py turned the check green." in record["evidence_text"]
    )
    assert "\n    The change to calc.py" in app.comment  # as text, since the engine has chosen the name


def test_tests_whose_file_has_moved_are_the_same_tests(app):
    moved = {**PYTHON_FIX, T: None, "tests/unit/test_calc.py": PYTEST.files[T]}
    (record,) = PYTEST.night(app, {"moved": moved}).values()
    assert (record["evidence"], record["warnings"], record["tests"]["still_pass"]) == ("proven", [], 1)


def test_a_test_that_no_longer_runs_is_named(app):
    (record,) = PYTEST.green.night(app, {"renamed": {T: ("def test_triple", "def _test_triple")}}).values()
    assert record["tests"]["missing"] == [f"{T}::test_triple"]
    assert record["warnings"] == [f"Tests that ran on the base, and do not run now: {T}::test_triple."]
