"""Which changed files are a part of the check, which are code under test, and which cannot be told."""

from dataclasses import replace

import pytest

from dispatcher.config import Project
from dispatcher.repository.mirror import Mirror
from dispatcher.system.state_dir import StateDir
from dispatcher.verifier.sides import Sides
from tests.support.app import commit, repository
from tests.support.records import CRITERION, record

# Each path, with its text and with what it is taken for once it has been edited.
FILES = {
    "calc.py": (
        "import helpers_of_calc\ndef triple(): open('rates.json'), Path('locales'), row['data'], 'fixtures'\n"
        "# Callers use the support below, as in table.csv.",
        "code",
    ),
    "helpers_of_calc.py": ("", "code"),
    "rates.json": ("", "code"),
    "locales/en.json": ("", "code"),
    "src/pkg/testing.py": ("", "code"),
    "unused.py": ("", "code"),
    "listed.py": ("", "code"),
    "requirements.txt": ("", "code"),
    "pkg/one.py": ("x = 1", "code"),
    "pkg/two.py": ("", "code"),
    "tests/test_calc.py": (
        "import calc, values, listed\nfrom support import six\nfrom pkg import testing\n"
        "open('table.csv'), glob('cases/*'), open('USAGE.md'), open('expected.md'), open('data/sums.json')",
        "check",
    ),
    "tests/test_both.py": ("from pkg import one, two, fakes", "check"),
    "tests/test_verify.py": ("import verify", "check"),
    "verify.py": ("", "code"),
    "shop/__init__.py": ("", "code"),
    "shop/checks.py": ("", "code"),
    "tests/test_age.py": ("from shop.checks import is_adult", "check"),
    "pkg/fakes.py": ("", "check"),
    "support.py": ("", "check"),
    "data/sums.json": ("", "check"),
    "table.csv": ("", "check"),
    "cases/a.out": ("", "check"),
    "fixtures/unnamed.json": ("", "check"),
    "suite/arithmetic.py": ("def test_sum(): pass", "check"),
    "values.py": ("", "doubtful"),
    "check_release.py": ("", "doubtful"),
    "docs/testing.md": ("", None),
    "expected.md": ("", "check"),
    "USAGE.md": ("", "doubtful"),
    ".toolrc": ("", "doubtful"),
    "CHANGELOG.md": ("", None),
}


@pytest.fixture
def sides_of(tmp_path):
    def sides_of(texts, edits, gate="pytest", **plan):
        repo = repository(tmp_path / "repo", texts)
        tip = commit(repo, edits)
        (layout := StateDir(tmp_path / "state")).create()
        (mirror := Mirror(layout, "project", Project(repo=str(repo), gate=gate))).fetch(lambda: False)
        plan |= {"base": f"{tip}~", "criterion": replace(CRITERION, gates=(gate,))}
        return Sides.of(mirror, record(plan=plan).plan, tip, ["suite/arithmetic.py"])

    return sides_of


def test_a_file_is_code_if_the_product_uses_it_or_a_check_is_about_it(sides_of):
    texts = {path: text for path, (text, _) in FILES.items()}
    sides = sides_of(texts, {path: f"{text}\n" for path, text in texts.items()}, files=("listed.py",))

    sides = sides.for_proof(["tests/test_calc.py::test_triple"])

    found = {"code": sides.code, "check": sides.checks, "doubtful": sides.doubtful}
    assert {path: side for side, paths in found.items() for path in paths} == {
        path: side for path, (_, side) in FILES.items() if side
    }


@pytest.mark.parametrize(
    ("gate", "is_code"), [("grep -q 42 answer.txt", True), ("sh app.sh | diff - answer.txt", False)]
)
def test_data_that_a_gate_names_is_its_subject_unless_it_names_a_program_too(sides_of, gate, is_code):
    sides = sides_of({"app.sh": "echo 41", "answer.txt": "42"}, {"answer.txt": "41"}, gate)
    assert bool(sides.for_proof([]).code) is is_code
