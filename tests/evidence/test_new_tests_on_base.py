"""The work's new tests are run on the base's code, at the cost of one run of the gate."""

from dataclasses import replace

import pytest

from tests.evidence.projects import PYTEST

FEATURE = {
    "calc.py": ("def double", "ON = True\n\n\ndef double"),
    "tests/test_on.py": "import calc\n\n\ndef test_on():\n    assert calc.ON\n",
}
TYPE_CHECK = "test ! -e tests/test_on.py || grep -q ON calc.py || exit 2"


@pytest.mark.parametrize(("first_step", "last_line"), [("true", "1 failed"), (TYPE_CHECK, "[exited 2]")])
def test_only_they_are_run_and_a_gate_that_ends_before_them_is_not_run_again(app, first_step, last_line):
    project = replace(PYTEST.green, gate=f"{first_step}\n{PYTEST.gate}")

    (record,) = project.night(app, {"feature": FEATURE}).values()

    _, _base, claim, on_base = app.cli("logs", "1", "--gates").stdout.split("==>")
    assert record["evidence"] == "tested" and "3 passed" in claim
    assert last_line in on_base and "passed" not in on_base
