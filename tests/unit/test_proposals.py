"""Reading a pasted list, a proposal, a schedule, and the output of a gate that has failed."""

import subprocess
import sys
from datetime import datetime

import pytest

from dispatcher.errors import UsageError
from dispatcher.task_files import parse_proposal
from dispatcher.trackers.builtin.schedule import next_due
from dispatcher.verifier.faulty_tests import missing_program, unparsable_test
from tests.support.app import needs

GATE = "```gate\nmake check\n```"


@pytest.mark.parametrize(
    ("arguments", "text", "is_broken"),
    [
        (["tests/test_a.py"], "def test_a(:", True),
        (["-m", "pytest", "tests/test_a.py"], "def test_a(:", True),
        (["-m", "unittest", "tests/test_a.py"], "if 1:\npass", True),
        (["-m", "pytest", "tests/test_a.py"], "def test_a(): eval('1 +')", False),
        (["tests/test_a.py"], "raise SyntaxError('from the parser under test')", False),
    ],
)
def test_only_a_syntax_error_in_the_test_itself_is_found(tmp_path, arguments, text, is_broken):
    (tmp_path / "tests").mkdir()
    (tmp_path / "tests" / "test_a.py").write_text(text)
    ran = subprocess.run(
        [sys.executable, *arguments], cwd=tmp_path, capture_output=True, text=True, check=False
    )

    assert ran.returncode and bool(unparsable_test(["tests/test_a.py"], ran.stdout + ran.stderr)) is is_broken


@needs("node")
@pytest.mark.parametrize(
    ("text", "is_broken"),
    [
        ("function (", True),
        ("let a; let a", True),
        ('import { added } from "./code.mjs"', False),
        ('JSON.parse("{")', False),
    ],
)
def test_a_syntax_error_from_node_counts_only_if_the_test_does_not_parse(tmp_path, text, is_broken):
    (tmp_path / "code.mjs").write_text("export const old = 1")
    (tmp_path / "a.test.mjs").write_text(text)
    ran = subprocess.run(["node", "a.test.mjs"], cwd=tmp_path, capture_output=True, text=True, check=False)

    assert "SyntaxError" in ran.stderr and bool(unparsable_test(["a.test.mjs"], ran.stderr)) is is_broken


@pytest.mark.parametrize(
    "text",
    [
        "No gate: it is prose.",
        "**Gate:** none, since it is prose.",
        "## Gate\n\nNone. It is prose.",
        "## Gate\nNo gate: it is prose.",
        "## Gate\nnone\n\n## Why\nNo test can read prose.",
    ],
)
def test_a_reason_for_having_no_gate_is_found_however_it_is_put(text):
    (item,) = parse_proposal(f"\ufeff# Explain paging\r\n\r\n{text}").items
    assert item.task.gate is None and "prose" in item.no_gate_reason


@pytest.mark.parametrize(
    ("text", "is_refactor"),
    [
        ("Refactor: nothing that a user sees changes.", True),
        ("It is long.\n**Refactor:** it is only split.", True),
        ("## Refactor\nIt is only split.", True),
        ("- Kind: `refactor`", True),
        ("Refactor: no", False),
        ("Refactor the pager, and add a count.", False),
        ("```\nRefactor: an example\n```", False),
    ],
)
def test_a_refactor_is_declared_on_a_line_below_the_title(text, is_refactor):
    (item,) = parse_proposal(f"# Refactor: the pager\n\n{text}\n\n{GATE}").items
    assert item.is_refactor is is_refactor


def test_items_follow_each_other_unless_they_say_otherwise_and_the_last_follows_all():
    afters = "", "**After:** none\n", "After: items 1 and 2\n", "", "After: 1\n"
    parts = (f"## Item {n}: Part {n}\n{after}\n{GATE}\n" for n, after in enumerate(afters, 1))
    proposal = parse_proposal(
        "# The whole\n\n```\n# Item 9: only an example\n```\n## Out of scope\n- Speed\n" + "".join(parts)
    )
    assert [item.after for item in proposal.items] == [(), (), (0, 1), (2,), (0, 1, 2, 3)]
    assert (proposal.title, proposal.items[1].task.title, proposal.items[1].task.scope_out) == (
        "The whole",
        "Part 2",
        ("Speed",),
    )


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (f"# Item 1: A\nAfter: 2\n{GATE}\n# Item 2: B\n{GATE}", "line 2: an item can come only after"),
        (f"# All\n{GATE}\n# Item 1: A\n{GATE}\n# Item 2: B\n{GATE}", "above its first item"),
        (f"# Item 1: A\n{GATE}\n" * 11, "the most is 10"),
        ("# No tests pass on Windows\nMake them.", "has no gate"),
    ],
)
def test_a_malformed_proposal_is_refused_with_the_cause(text, said):
    with pytest.raises(UsageError, match=said):
        parse_proposal(text)


@pytest.mark.parametrize(
    ("gate", "code", "output"),
    [
        ("pytest", 127, "sh: 1: eval: pytest: not found"),
        ("./run", 126, "sh: 1: eval: ./run: Permission denied"),
        ("sh t.sh", 1, "t.sh: line 2: jq: command not found"),
        ("python3 -m pytest", 1, "/usr/bin/python3: No module named pytest"),
        ("python -m unittest tests.test_x", 1, "ModuleNotFoundError: No module named 'tests.test_x'"),
        ("python tests/test_x.py", 2, "python: can't open file 'tests/test_x.py': [Errno 2] No such file"),
        ("sh tests/x.sh", 2, "sh: 0: cannot open tests/x.sh: No such file"),
        ("pytest tests/test_x.py", 4, "ERROR: file or directory not found: tests/test_x.py"),
        ("pytest -k paging", 5, "====== no tests ran in 0.01s ======"),
        ("npm run accept", 1, 'npm error Missing script: "accept"'),
        ("make accept", 2, "make: *** No rule to make target 'accept'.  Stop."),
        ("make", 2, "make: cmocka: No such file or directory"),
        ("uv run jest", 2, "error: Failed to spawn: `jest`"),
    ],
)
def test_a_gate_that_never_ran_its_tests_is_told_from_one_that_failed(gate, code, output):
    assert missing_program(gate, code, f"$ {gate}\n{output}\n")


@pytest.mark.parametrize(
    ("gate", "output"),
    [
        ("pytest tests/test_x.py", "E   ModuleNotFoundError: No module named 'shop.paging'"),
        ("node --test test/x.js", "Error: Cannot find module '../paging'"),
        ("sh tests/x.sh", "tests/x.sh: 2: ./bin/new-tool: not found"),
        ("grep -q 42 NEWS.md", "grep: NEWS.md: No such file or directory"),
        ("pytest", "AssertionError: assert 'ok' == 'user 7: not found'"),
    ],
)
def test_a_test_may_fail_for_want_of_what_the_work_will_add(gate, output):
    assert missing_program(gate, 1, f"$ {gate}\n{output}\n") is None


@pytest.mark.parametrize(
    ("every", "due"),
    [
        ("nightly", "2026-03-05 12:00"),
        ("Every Monday", "2026-03-09 12:00"),
        ("@monthly", "2026-04-01 12:00"),
        ("@yearly", "2027-01-01 12:00"),
        ("@annually", "2027-01-01 12:00"),
        ("@midnight", "2026-03-05 00:00"),
        ("0 18 * * fri", "2026-03-06 18:00"),
        ("2 days", "2026-03-05 09:00"),
    ],
)
def test_a_chore_is_next_due_after_now_however_many_times_were_missed(every, due):
    last_due, now = datetime(2026, 2, 23, 9).timestamp(), datetime(2026, 3, 4, 15).timestamp()
    assert next_due(every, last_due, now) == datetime.fromisoformat(due).timestamp()
