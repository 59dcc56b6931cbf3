from dataclasses import replace

import pytest

from dispatcher.domain.item import Task
from dispatcher.errors import UsageError
from dispatcher.task_files import LARGEST_BYTES, parse_task, read_body, read_task, write_body

CLEAN = """\
# Fix paging in C#

It skips a row.

```sh
# Gate
not a section
```

## Acceptance criteria
- No gaps
- No repeats,
  even on the last page

## Background
Seen in March.

## Files to modify
- paging.py

## Out of scope
- The UI

## Gate
```
make paging
```

## Pins
- `tests/**`
"""
TASK = Task(
    title="Fix paging in C#",
    description="It skips a row.\n\n```sh\n# Gate\nnot a section\n```\n\n## Background\nSeen in March.",
    criteria=("No gaps", "No repeats,\neven on the last page"),
    files=("paging.py",),
    scope_out=("The UI",),
    gate="make paging",
    pins=("tests/**",),
)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        "\ufeff\n\n" + CLEAN + "\n\n",
        CLEAN.replace("## Acceptance criteria", "## ACCEPTANCE CRITERIA:\n"),
        CLEAN.replace("## Acceptance criteria", "**Acceptance criteria:**"),
        CLEAN.replace("- No ", "* [ ] No "),
        CLEAN.replace("- No ", "1. No "),
        CLEAN.replace("## Files to", "##\xa0Files\xa0to"),
        CLEAN.replace("# Fix paging in C#", "Fix paging in C#\n================"),
        CLEAN.replace("# Fix", "Fix"),
        CLEAN.replace("```\nmake paging\n```", "Run this:\n\n    make paging"),
        CLEAN.replace("```\nmake paging\n```", "`make paging`"),
    ],
)
def test_a_task_reads_the_same_however_it_was_saved(tmp_path, text):
    path = tmp_path / "task.md"
    path.write_bytes(text.encode())
    assert read_task(path) == TASK


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"\n \n", "empty"),
        (b"---\ngate: make\n---\n# Title", "front matter"),
        (b"# Title\n## Gate\nRun `make`, and then `make check`.", "one command"),
        (b"# Title\n## Gate\n", "one command"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (b"x" * (LARGEST_BYTES + 1), "over 256,000 bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_with_certainty_is_refused_by_name(tmp_path, data, cause):
    path = tmp_path / "task.md"
    path.write_bytes(data)
    with pytest.raises(UsageError, match=f"task.md.*{cause}"):
        read_task(path)


def test_a_title_alone_is_a_task():
    assert parse_task("#123 is broken") == Task(title="#123 is broken")


def test_a_body_for_another_tracker_reads_back_as_it_was():
    assert read_body(write_body(TASK).replace("\n", "\r\n")) == replace(TASK, title="")


def test_only_a_block_marked_gate_is_run_from_a_body_that_someone_else_wrote():
    body = "## Gate\n```\nrm the old one\n```"
    assert read_body(body) == Task(title="", description=body)


def test_deeply_nested_markup_is_only_text():
    for body in ("*a " * 600 + "b" + " a*" * 600, "> " * 600 + "b", "- " * 600 + "b"):
        assert read_body(body).description == body
