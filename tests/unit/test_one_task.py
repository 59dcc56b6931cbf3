import pytest

from dispatcher.errors import UsageError
from dispatcher.intake.task_file import read_one_task


@pytest.mark.parametrize(
    ("name", "text", "kind"),
    [
        ("todo.txt", "x 2026-03-02 2026-03-01 Old chore\n(A) Fix paging +p @night", "a todo.txt list"),
        ("list", "#+TITLE: Mine\r\n* Work\r\n** TODO Fix paging\r\n", "an org file"),
        ("a.md", "- [ ] 1. Fix paging\n  A note\n- [ ] 2. Show the count", "a list of several"),
        ("a.md", "# To do\n\n- [ ] Fix paging\n- [x] Show the count", "a list of several"),
        ("a.md", "---\ntags: [daily]\n---\n- [ ] Fix paging\n- [ ] Show the count", "a list of several"),
        ("a.csv", "Title,Status\nFix paging,open\nShow the count,done", "a table of tasks"),
        ("a", '{"name": "widgets",\n "version": "1"}', "JSON"),
        ("a", "import os\nimport sys\nprint(os.name)", "source code"),
        ("a.py", "# A comment\nx = 1", "a Python file"),
    ],
)
def test_a_list_or_a_text_that_is_no_task_is_refused_by_name(tmp_path, name, text, kind):
    (tmp_path / name).write_bytes(text.encode())
    with pytest.raises(UsageError, match=f"{name}: this looks like {kind}.*`dispatcher capture`"):
        read_one_task(tmp_path / name)


@pytest.mark.parametrize(
    "text",
    [
        "# Fix paging\n- [ ] Count the rows\n- [ ] Show the count",
        "Fix paging\n\n- [ ] Count the rows\n- [ ] Show the count",
        "Fix paging\n\nimport os\nimport sys\nprint(os.name)",
        "Fix paging\n==========\n* TODO is shown twice",
        "Fix paging\n\n## Criteria\n* One\n* Two\n\n**Gate:** `make`",
        "---\ntitle: Fix paging\n---\n- [ ] Count the rows\n- [ ] Show the count",
    ],
)
def test_whatever_is_below_a_title_belongs_to_that_task(tmp_path, text):
    (tmp_path / "task.md").write_text(text)
    assert read_one_task(tmp_path / "task.md").title == "Fix paging"
