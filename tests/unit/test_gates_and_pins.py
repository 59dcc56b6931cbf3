"""Whatever a person would read as a gate or as pins is honoured, or refused by name."""

import time
from dataclasses import replace

import pytest

from dispatcher.domain.evidence import all_of
from dispatcher.domain.item import Item, Status, Task
from dispatcher.errors import UsageError
from dispatcher.task_files import parse_task, with_body, write_body

GATES = [
    "**Gate:** `make test`",
    "**Gate**: `make test`",
    "**Gate: make test**",
    "__Gate:__ make test",
    "*Gate:* `make test`",
    "**Gate** `make test`",
    "Gate: make test",
    "gate: make test",
    "GATE : ``make test``",
    "Gate:\xa0`make test`",
    "Gate \u2014 `make test` must pass.",
    "Gate: run `make test`",
    "Gate: `$ make test`",
    "Gate: $ make test",
    "Gate command: **`make test`**",
    'gate = "make test"',
    "Gate (required): `make test`",
    "Some prose.\nGate: `make test`\nMore prose, about `Pager`.",
    "**Owner:** `ann`\n**Gate:** `make test`\n**Due:** `soon`",
    "Gate: `make test`\n\n```python\nexample()\n```",
    "Gate: `make test`\n---",
    "Gate:\nmake test",
    "Gate:\n\n    make test",
    "Gate: run this:\n```sh\nmake test\n```",
    "- Gate: `make test`\n- Owner: `ann`",
    "- [ ] **Gate:** `make test`",
    "1. Checks\n   - Gate:\n     - `make test`",
    "- Gate:\n  ```\n  make test\n  ```",
    "- Gate:\n```\nmake test\n```",
    "> **Gate:** `make test`",
    "> ## Gate\n> ```\n> make test\n> ```",
    "## Gate: make test",
    "## Gate: `make test`\nIt covers `Pager`.",
    "## Gate: the unit tests\n```\nmake test\n```",
    "\x1b[32m## Gate\x1b[0m\n`make test`",
    "##Gate\n`make test`",
    "Gate\n----\nmake test",
    "### Gates\n- `make test`",
    "## 4. Gate\n`make test`",
    "## \u2705 Gate \U0001f6a6\n`make test`",
    "## :lock: **Gate** (must pass)\n`make test`",
    "## Quality gate\n- [ ] `make test` passes",
    "## Gate\nGate: `make test`",
    "## Gate\nThis must pass:\n\n`make test`\n\nIt will\nshow failures",
    "## Gate\nRun it from `web/`:\n```console\n$ make test\n```",
    "## Gate\n`make test`\n\n**Notes:** see `Pager`.",
    "## Gate\n`make test`\n\n## Gate\n`make test`",
    "## Gate\n<!-- For example:\n`make lint` -->\n`make test`",
    "## Gate\n| Check | Command |\n|---|---|\n| unit | `make test` |",
    "| Field | Value |\n|---|---|\n| Owner | `ann` |\n| **Gate** | `make test` |",
    "| Story | Gate |\n|---|---|\n| One | `make test` |",
    "| Gate | Command |\n|---|---|\n| unit | make test |",
    "<b>Gate:</b> <code>make test</code>",
    "<details><summary>Gate</summary>\n\n```\nmake test\n```\n\n</details>",
    "```gate\nmake test\n```",
]
PINS = [
    "## Pins\n- `a.txt` (do not touch)\n- tests/** - the suite",
    "## Pins\n- a.txt must stay as it is\n- `tests/**`: the suite",
    "## Pinned files\n- `a.txt`, `tests/**`",
    "## 5. \U0001f4cc Pinned paths:\n1. `a.txt` and `tests/**`.",
    "## Pins\n- **a.txt**\n- tests/\\*\\*",
    '## Pins\n- [a.txt](a.txt)\n- "tests/**"',
    "## Pins\nLeave these:\n\n- Data:\n  - `a.txt`\n    - It is the reference\n- Tests:\n  - `tests/**`",
    "## Pins\n- `a.txt`, which is the\n  reference\n- Do not touch `tests/**`",
    "## Pins\n```\n# data\na.txt  # the reference\ntests/**\n```",
    "## Pins\n| Why | Path |\n|---|---|\n| reference | a.txt |\n| suite | `tests/**` |",
    "## Pins\na.txt\ntests/**",
    "## Pins\n- a.txt\n\n## Why\nSee b.txt.\n\n## Pins\n- tests/**",
    "## Pins: a.txt, tests/**",
    "## Do not touch\n- a.txt\n- The public API\n- tests/**",
    "Pins: a.txt, tests/**",
    "Pins: a.txt tests/**",
    "Pins: a.txt,\ntests/**",
    "Pin: `a.txt`\nPin: `tests/**`",
    "**Pins:** `a.txt`; `tests/**`\nThen see b.txt.",
    "**Pinned:**\n- a.txt\n- tests/**\n\nThen see b.txt.",
    "- Pins:\n  - a.txt\n  - tests/**\n- See b.txt",
    "> Pins: `a.txt`, `tests/**`",
    "| Field | Value |\n|---|---|\n| Pins | `a.txt`, `tests/**` |",
    "## Files\n- `b.txt`\n- `a.txt` (do not touch)\n- tests/** - pinned",
]
PROSE = [
    "The gate is slow, and the pins are bent.",
    "Gates open at nine.",
    "Gateway: `nginx`",
    "## Gate driver design\nIt uses `Mosfet`.",
    "## Pinning strategy\n- `requests`",
    "- `gate`: the option that is read",
    "```yaml\ngate: make test\n```",
    "<!-- Gate: `make test` -->",
    "Do not change: behaviour",
    "| Pin | Function |\n|---|---|\n| GPIO4 | reset |",
    "Gate: none\nPins: n/a",
    "### Gate\n\n_No response_\n\n### Pins\n\n_No response_",
]


def filed(body):
    return parse_task(f"# Title\n\n{body}\n")


def tracked(body):
    return with_body(Item(id="1", title="Title", status=Status.READY, created_at=0), body)


@pytest.mark.parametrize("body", GATES)
def test_a_gate_is_honoured_however_it_is_written(body):
    assert (filed(body).gate, filed(body).pins) == ("make test", ())
    assert filed(body.replace("\n", "\r\n")) == filed(body)


@pytest.mark.parametrize("body", PINS)
def test_pins_are_honoured_however_they_are_written(body):
    assert filed(body).pins == tracked(body).pins == ("a.txt", "tests/**")


@pytest.mark.parametrize(
    "pin", ["Makefile", "*.py", "**/*.lock", "**/data/**", "__init__.py", ".github/", "!a.py", "*", "[ab].c"]
)
@pytest.mark.parametrize("form", ["Pins: {}", "**Pins:** {}", "## Pins\n- {}", "## Pins\n- `{}` (why)"])
def test_a_pattern_is_not_mistaken_for_markup(form, pin):
    assert filed(form.format(pin)).pins == (pin,)


@pytest.mark.parametrize(
    "body",
    [
        "## Gates\n- `a`\n- `b`",
        "Gate: `a`\n\n## Two\n### Gate\n```\nb\n```",
        "- Gate: `a`\n\n`b`",
        "## Gate\n`a`\n\n### Lint\nIt is quick.\n\n`b`",
    ],
)
def test_several_gates_must_all_pass(body):
    assert filed(body).gate == all_of(["a", "b"])


def test_the_lines_of_a_gate_are_kept_and_its_prompts_are_not():
    assert filed("## Gate\n```\n$ cd web\n$ make \\\n  test\n```").gate == "cd web\nmake \\\n  test"


def test_a_gate_or_pins_among_the_criteria_are_not_criteria():
    task = filed("## Criteria\n- One\n- Gate: `false`\n\n**Pins:** a.txt")
    assert task == Task(title="Title", criteria=("One",), gate="false", pins=("a.txt",))


@pytest.mark.parametrize("body", PROSE)
def test_prose_is_neither_a_gate_nor_pins(body):
    for task in (filed(body), item := tracked(body)):
        assert (task.gate, task.pins) == (None, ())
    assert (item.skip, item.warnings) == (None, ())


@pytest.mark.parametrize(
    ("body", "line"),
    [
        ("Gate: all tests must pass", 3),
        ("Gate: make sure it works", 3),
        ("Gate: test manually", 3),
        ("Gate: npm test exits 0", 3),
        ("Gate: just ask somebody senior", 3),
        ("## Gate\nAll tests must pass.", 3),
        ("## Gate\nmake test\nmytool check", 5),
        ("## Gate\n- `make test`\n- The linter is happy", 5),
        ("## Gate\n- `Pager` exists", 4),
        ("Gate: `make test` and `make lint`", 3),
        ("Gate: `make test` (and then the linter)", 3),
        ("Gate: `make test`\nand also `make lint`", 4),
        ("Gate: `make test` (about a minute)", 3),
        ("## Gates\n- `a`\n- Never: `b`", 5),
        ("## Gate\n`make test`\n\nIt will\nmake failures visible", 7),
        ("## Gate\n**Notes**", 3),
        ("It fails at the\ngate: nobody knows why.", 4),
        ("| Flight | Gate |\n|---|---|\n| 12 | B4 |", 5),
        ("Gate: do not run `make deploy`", 3),
        ("Gate: `make\ntest`", 3),
        ("- Gate:\n- `make test`", 3),
        ("## Gate\n```\nmake test\n```\nAlso run `make lint` afterwards.", 7),
        ("## Gate\n```\nmake test\n```\n```\n3 passed\n```", 7),
        ("## Gate\n```\n$ make test\n3 passed\n```", 4),
        ("## Gate\n```python\nassert True\n```", 4),
        ("Gate: `a`\n\n## Gate\n```\nb\nc\n```", 6),
        ("The gate is `make test`.", 3),
        ("Fix it. Gate: make test", 3),
        ("**Smoke gate:** `mytool`", 3),
        ("## Gate / verification\nRun:\n\n`mytool`", 3),
        ("| Gate | `mytool` |", 3),
        ("\tGate: `mytool`", 3),
        ("## Gate\n```\n# to come\n```", 4),
        ("Use `make test` as the gate.", 3),
        ("## Gate for this task\n```\nmake test\n```", 3),
        ("```\nnever closed\n\n## Gate\n`make test`", 3),
        ("Pins: all of the tests", 3),
        ("Pins: everything", 3),
        ("## Pins\n- the tests", 4),
        ("## Pins\n- `a.txt`\n- the tests", 5),
        ("## Pins\n- `tests/` except `tests/new.py`", 4),
        ("## Pins\n- `tests/` but not the new ones", 4),
        ("## Pins\n- `a.txt` (and b.txt)", 4),
        ("## Pins\n- docs/User Guide.md", 4),
        ("## Pins\n- tests\\a.py", 4),
        ("## Pins\nLeave the tests alone.", 3),
        ("Fix it. Pins: `a.txt`", 3),
        ("`a.txt` is pinned.", 3),
    ],
)
def test_what_cannot_be_read_with_certainty_is_refused_with_its_line(body, line):
    with pytest.raises(UsageError, match=rf'^line {line} \(".+"\): .+\. [A-Z]'):
        filed(body)


@pytest.mark.parametrize(
    "text", ["**Gate:** `false`", "## Gate\n`false`", "Pins: a.txt", "```gate\nfalse\n```"]
)
def test_a_gate_or_pins_are_not_taken_for_the_title(text):
    with pytest.raises(UsageError, match="line 2 is the title"):
        parse_task(f"\n{text}")


@pytest.mark.parametrize("title", ["Gate: fix the latch", "Pin requests", "Pins: wrong order", "Gate"])
def test_a_title_may_be_about_gates_or_pins(title):
    assert parse_task(f"# {title}") == Task(title=title)


@pytest.mark.parametrize(
    "body", [*GATES[:-1], "> ```gate\n> make test\n> ```", "```gate\na\n```\nGate: `make b`"]
)
def test_an_item_is_skipped_while_its_description_has_a_command_that_would_not_be_run(body):
    item = tracked(body)
    assert item.gate in (None, "a") and "```gate" in item.skip and "```gate" in item.complaint.text


@pytest.mark.parametrize(
    "body",
    [
        "## Gate\nQA must sign it off.",
        "Gate: `B12`",
        "The gate is `make test`.",
        "## Pins\n- 4 and 5 are bent",
    ],
)
def test_an_item_runs_with_a_warning_if_what_is_not_enforced_may_be_prose(body):
    item = tracked(body)
    assert (item.skip, item.gate, item.pins, item.description, len(item.warnings)) == (
        None,
        None,
        (),
        body,
        1,
    )


@pytest.mark.parametrize("body", [*GATES, *PINS, *PROSE, "Gate: `a`\nWhy\n\n## Gates\n- `b`"])
def test_a_task_file_means_the_same_in_another_tracker(body):
    task = filed(f"Before.\n\n{body}\n\n## Later\nAfter.")
    flagged = replace(task, gate="make other", pins=(*task.pins, "a b.c"), criteria=("More",))
    for sent in (task,) if body.startswith("|") else (task, flagged):
        item = tracked(write_body(sent))
        assert (item.gate, item.pins, item.criteria) == (sent.gate, sent.pins, sent.criteria)
        assert (item.skip, item.warnings) == (None, ())


def test_a_gate_in_a_table_cannot_be_replaced_by_another_on_the_way_to_a_tracker():
    task = filed("| Story | Gate |\n|---|---|\n| One | `make test` |")
    with pytest.raises(UsageError, match="one place only"):
        write_body(replace(task, gate="make other"))


def test_a_marked_gate_is_run_whatever_the_sentence_beside_it_says():
    item = tracked("## Gate\nThis calls `pytest` for the pager:\n```gate\nmake paging\n```")
    assert (item.gate, item.skip) == ("make paging", None)


def test_a_gate_that_an_open_code_block_would_swallow_is_not_written():
    with pytest.raises(UsageError, match="Close any open code block"):
        write_body(Task(title="Title", description="```\nnever closed", gate="make test"))


@pytest.mark.parametrize("start", ["", "Gate: ", "## Gate\n", "Pins: ", "## Pins\n"])
def test_long_repetitive_text_is_read_in_about_linear_time(start):
    for piece in (" ", "`", "``a", "a", "a, ", "*", "[", "' ", "(", "gate: ", "a.b ", "A=", "-"):
        began = time.process_time()
        tracked(f"{start}{piece * (30_000 // len(piece))}x")
        assert time.process_time() - began < 1, piece
