import pytest

from dispatcher.verifier.breakage import broken_texts


@pytest.mark.parametrize(
    ("path", "line", "broken"),
    [
        ("a.py", "return x * 3", ["return not x * 3", "return x + 3", "return x * 4"]),
        ("a.js", "return helper(x)", ["return !helper(x)"]),
        ("a.rs", "if a < b && ok {", ["if a >= b && ok {", "if a < b || ok {"]),
        ("a.py", 'name = "a + b"  # not 1', ['name = "a + bx"']),
        ("a.py", "from x import y1", None),
        ("a.py", "# 1 + 1", None),
        ("a.py", '"""Takes\nints and floats."""', None),
        ("a.go", "return helper(x)", None),
        ("a.sh", "call(x)", None),
    ],
)
def test_a_changed_line_is_broken_one_token_at_a_time(path, line, broken):
    assert list(broken_texts(path, "old", line, ["replace"])) == ([broken] if broken else [])


def test_each_hunk_is_broken_by_itself_and_other_lines_never():
    assert list(broken_texts("a.py", "a = 1\nb = 1\nc = 1", "a = 2\nb = 1\nc = 2", ["replace"])) == [
        ["a = 3\nb = 1\nc = 2"],
        ["a = 2\nb = 1\nc = 3"],
    ]
