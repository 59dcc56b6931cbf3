"""To see whether new tests test the change, only their files are run on the base's code."""

from tests.evidence.projects import PYTEST

FEATURE = {"feature.py": "ON = True\n"}
# The second passes only after the first, on any code.
IN_ORDER = "seen = []\n\n\ndef test_first():\n    seen.append(1)\n"
SECOND = "\n\ndef test_second():\n    assert seen\n"


def test_the_other_files_are_not_run_again_and_the_evidence_is_that_of_the_whole_gate(app):
    counter = f"def test_count():\n    with open('{app.root}/count', 'a') as file:\n        file.write('.')\n"
    project = PYTEST.green.having({"tests/test_count.py": counter, "tests/test_order.py": IN_ORDER})
    changes = {
        "import": {"tests/test_new.py": "import feature\n\n\ndef test_on():\n    assert feature.ON\n"},
        "assert": {
            "tests/test_new.py": "import os\n\n\ndef test_on():\n    assert os.path.exists('feature.py')\n"
        },
        "vacuous": {"tests/test_order.py": IN_ORDER + SECOND},
    }

    records = project.night(app, {name: FEATURE | change for name, change in changes.items()})

    assert [record["evidence"] for record in records.values()] == ["tested", "tested", "unproven"]
    # The base, each claim, and the base's tests on the one change that edits a file of them.
    assert len((app.root / "count").read_text()) == 1 + len(changes) + 1
