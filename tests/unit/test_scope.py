"""The paths that an item's prose names."""

import pytest

from dispatcher.verifier.scope import named_in


@pytest.mark.parametrize(
    ("line", "named", "other"),
    [
        ("Change `Makefile` only", "Makefile", "only"),
        ("Makefile: add a target", "Makefile", "target"),
        ("Edit src/pager.py.", "src/pager.py", "src/other.py"),
        ("Everything under docs/", "docs/a/b.md", "src/docs.py"),
        ("The tests in tests/*.py and/or pager.c", "lib/pager.c", "and/or"),
    ],
)
def test_a_word_that_looks_like_a_path_names_it(line, named, other):
    is_named = named_in([line])
    assert is_named(named) and not is_named(other)


@pytest.mark.parametrize("lines", [[], ["The public interface, e.g. its names"], ["Either and/or both"]])
def test_prose_with_no_path_sets_no_scope(lines):
    assert named_in(lines) is None
