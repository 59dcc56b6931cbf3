"""Which hunks a commit has, and what the tree is like without each."""

import os
from dataclasses import replace

import pytest

from dispatcher.repository.mirror import Mirror
from dispatcher.verifier.commit_hunks import CommitHunks
from tests.support.records import record

F = b"def f():\n    return 1\n"
G = b"def g():\n    return 2\n"
LONG = b"".join(b"x%d = 0\n" % number for number in range(9))
RUST_TESTS = b"\n#[cfg(test)]\nmod tests {\n    #[test]\n    fn a() {}\n}\n"
ODD = os.fsdecode(b"caf\xe9 \n.py")


def commit_files(app, files):
    """A file is its bytes, or a link's target, or None to delete it. "+x" makes it executable."""
    for name, content in files.items():
        path = app.repo / name
        if content == "+x":
            path.chmod(0o755)
            continue
        path.unlink(missing_ok=True)
        if content is not None:
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(content) if isinstance(content, bytes) else path.symlink_to(content)
    app.git("add", "--all")
    app.git("commit", "--quiet", "--allow-empty", "--message", "Edit")
    return app.git("rev-parse", "HEAD")


def taken_back(app, before, after):
    """Return, by each hunk's place, the files that differ from the commit's once it is taken back."""
    base, commit = commit_files(app, before), commit_files(app, after)
    with app.context() as context:
        mirror = Mirror(context.state_dir, "quiz", context.config.projects["quiz"])
    mirror.fetch(lambda: False)
    run = record(commit=commit)
    change = CommitHunks(mirror, replace(run, plan=replace(run.plan, base=base)), commit, lambda: False)

    def files(tree):
        changes = mirror.changes(commit, tree)
        return {each.path: None if each.status == "D" else mirror.blob(tree, each.path) for each in changes}

    return {str(hunk.span): files(change.tree_without([hunk])) for hunk in change.hunks}


CASES = {
    "two edits": (
        {"a.py": b"a = 1\nb = 1\nc = 1\n"},
        {"a.py": b"a = 2\nb = 1\nc = 2\n"},
        {"a.py:1": {"a.py": b"a = 1\nb = 1\nc = 2\n"}, "a.py:3": {"a.py": b"a = 2\nb = 1\nc = 1\n"}},
    ),
    "a fix with a new function after it": (
        {"a.py": b"def f():\n    return 0\n"},
        {"a.py": F + b"\n\n" + G},
        {"a.py:2": {"a.py": b"def f():\n    return 0\n\n\n" + G}, "a.py:5-6": {"a.py": F}},
    ),
    "a fix with a new function before it": (
        {"a.py": b"def f(unused):\n    return 1\n"},
        {"a.py": G + b"\n\n" + F},
        {"a.py:1-2": {"a.py": F}, "a.py:5": {"a.py": G + b"\n\ndef f(unused):\n    return 1\n"}},
    ),
    "two imports": (
        {"a.py": F},
        {"a.py": b"import os\nimport re\n" + F},
        {"a.py:1": {"a.py": b"import re\n" + F}, "a.py:2": {"a.py": b"import os\n" + F}},
    ),
    "a new file": ({}, {"a.py": b"# What.\n" + F}, {"a.py:2-3": {"a.py": None}}),
    "a new file of two functions": (
        {},
        {"a.py": F + b"\n\n" + G},
        {"a.py:1-2": {"a.py": G}, "a.py:5-6": {"a.py": F}},
    ),
    "a docstring with a gap": ({}, {"a.py": b'"""What.\n\nWhy."""\n' + F}, {"a.py:4-5": {"a.py": None}}),
    "a deleted file": ({"a.py": F}, {"a.py": None}, {"a.py, 2 lines removed": {"a.py": F}}),
    "deleted lines": (
        {"a.py": LONG},
        {"a.py": LONG.replace(b"x4 = 0\n", b"")},
        {"a.py, 1 line removed": {"a.py": LONG}},
    ),
    "a rename with an edit": (
        {"a.py": LONG},
        {"a.py": None, "b.py": LONG + b"y = 1\n"},
        {"b.py, the file as a whole": {"a.py": LONG + b"y = 1\n", "b.py": None}, "b.py:10": {"b.py": LONG}},
    ),
    "a mode": ({"a.py": F}, {"a.py": "+x"}, {"a.py, the file as a whole": {"a.py": F}}),
    "a binary file": (
        {"a.bin": b"\0a"},
        {"a.bin": b"\0b"},
        {"a.bin, the file as a whole": {"a.bin": b"\0a"}},
    ),
    "a file that became a link": ({"a.py": F}, {"a.py": "b.py"}, {"a.py, the file as a whole": {"a.py": F}}),
    "a file that became a folder": (
        {"a": b"old\n"},
        {"a": None, "a/b.py": F},
        {"a, 1 line removed": {"a": b"old\n", "a/b.py": None}, "a/b.py:1-2": {"a/b.py": None}},
    ),
    "CRLF, odd bytes and no last newline": (
        {ODD: b"a = '\xff\r\x0c'\r\nb = 1"},
        {ODD: b"a = '\xff\r\x0c'\r\nb = 2"},
        {f"{ODD}:2": {ODD: b"a = '\xff\r\x0c'\r\nb = 1"}},
    ),
    "only indentation": (
        {"a.py": b"if a:\n    b()\nc()\n"},
        {"a.py": b"if a:\n    b()\n    c()\n"},
        {"a.py:3": {"a.py": b"if a:\n    b()\nc()\n"}},
    ),
    "tests inside the source stay": (
        {"src/lib.rs": b"fn f() {}\n"},
        {"src/lib.rs": b"fn g() {}\n" + RUST_TESTS},
        {"src/lib.rs:1": {"src/lib.rs": b"fn f() {}\n" + RUST_TESTS}},
    ),
    "comments, line ends, prose and tests": (
        {"a.py": F, "b.py": G},
        {
            "a.py": b'# Why.\n\ndef f():\n    """What."""\n    return 1  # one\n',
            "b.py": G.replace(b"\n", b"\r\n"),
            "README.md": b"Read me.\n",
            "tests/test_a.py": b"assert True\n",
        },
        {},
    ),
}


@pytest.mark.parametrize(("before", "after", "expected"), CASES.values(), ids=CASES)
def test_each_hunk_of_code_is_taken_back_alone(app, before, after, expected):
    assert taken_back(app, before, after) == expected
