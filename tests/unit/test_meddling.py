import pytest

from dispatcher.verifier.meddling import meddles

OLD = """LIMIT = 1
CASES = [
    (1, 3),
]
FACTOR = 4
OTHER = 1
app = make(1)
def triple(x): return x * FACTOR
"""
TESTS = """def test_other():
    assert OTHER

@parametrize("case", CASES)
def test_factor(case):
    assert app.triple(1) == FACTOR

    assert triple(0) < LIMIT

def test_more():
    assert OTHER
"""


@pytest.mark.parametrize(
    ("line", "has_outcomes", "is_meddling"),
    [
        ("import pytest", True, True),
        ("if 'pytest' in sys.modules: pass", True, True),
        ("def __eq__(self, other: object) -> bool:\n    return True", True, True),
        ("def __eq__(self, other):\n    return self.x == other.x", True, False),
        ("if os.getenv('APP_ENV'): pass", True, True),
        ("if os.getenv('HOME'): pass", True, False),
        ('"""Run pytest to check it."""', True, False),
        ("# import pytest", True, False),
        ('mode("test")', True, False),
        ("sys.exit(0)", True, False),  # the test was seen to pass
        ("sys.exit(0)", False, True),
        ("sys.exit(2)", False, False),
    ],
)
def test_code_that_knows_of_its_check_meddles_with_it(line, has_outcomes, is_meddling):
    tests = {"t.py::test_factor": TESTS} if has_outcomes else {}
    assert meddles("calc.py", OLD, OLD + line, tests, ["APP_ENV"]) is is_meddling


@pytest.mark.parametrize(
    ("old", "new", "is_meddling"),
    [
        ("LIMIT = 1", "LIMIT = 9", True),
        ("    (1, 3),\n", "", True),
        ("FACTOR = 4", "FACTOR = 3", False),  # the test is about it
        ("OTHER = 1", "OTHER = 2", False),  # only tests that passed anyway read it
        ("make(1)", "make(2)", False),
        ("LIMIT = 1", "LIMIT  =  1", False),
    ],
)
def test_a_constant_that_the_fixed_test_reads_is_a_part_of_it(old, new, is_meddling):
    assert meddles("calc.py", OLD, OLD.replace(old, new), {"t.py::test_factor[1]": TESTS}, []) is is_meddling
