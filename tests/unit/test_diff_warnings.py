import pytest

from dispatcher.config import Project
from dispatcher.domain.diff import FileDiff, FileStat, Line
from dispatcher.domain.finding import sentences
from dispatcher.domain.patterns import matcher
from dispatcher.verifier.diff_warnings import out_of_scope, weakened_tests

IS_TEST = matcher(Project().tests, "tests")


def diff(path, *lines, renamed_from=None):
    parsed = [Line("added" if line[0] == "+" else "removed", line[1:]) for line in lines]
    added = sum(line.kind == "added" for line in parsed)
    return FileDiff(FileStat(path, added, len(parsed) - added, renamed_from), parsed)


@pytest.mark.parametrize(
    ("diffs", "warning"),
    [
        ([diff("tests/a.py", "-def test_paging():", "-    page()")], "Deleted tests: test_paging."),
        ([diff("a.test.ts", "-it('pages twice', () => {")], "Deleted tests: pages twice."),
        ([diff("attic/a.py", renamed_from="tests/a.py")], "Deleted tests: tests/a.py."),
        ([diff("tests/a.py", "+@pytest.mark.skip(reason='later')")], "Skipped tests in tests/a.py."),
        ([diff("a_test.go", '+\tt.Skip("flaky")')], "Skipped tests in a_test.go."),
        ([diff("tests/a.c", "-RUN_TEST(x);", "+if (0) RUN_TEST(x);")], "Skipped tests in tests/a.c."),
        ([diff("tests/a.c", "+#if 0")], "Skipped tests in tests/a.c."),
        ([diff("tests/a.c", "+  TEST_IGNORE();")], "Skipped tests in tests/a.c."),
        ([diff("a.spec.js", "-it('x', f)", "+it.skip('x', f)")], "Skipped tests in a.spec.js."),
        ([diff("a.spec.js", "+describe.only('one', () => {")], "Skipped tests in a.spec.js."),
        (
            [diff("tests/a.py", "-  assert x == 2", "+  # assert x == 2")],
            "1 assertion removed or changed in tests/a.py.",
        ),
        (
            [diff("src/ATest.java", "-assertEquals(1, a);", "-assertTrue(b);")],
            "2 assertions removed or changed in src/ATest.java.",
        ),
        ([diff("tests/expected.json", "-1", "+2")], "Edited or moved test data: tests/expected.json."),
        ([diff("tests/a.py", "+def test_new():", "+    assert skip(1)"), diff("tests/new.json", "+1")], None),
        (
            [
                diff("tests/a.py", "-def test_x():", "-    assert x"),
                diff("tests/b.py", "+  def test_x(self):", "+    assert x"),
            ],
            None,
        ),
        ([diff("tests/a.py", "-def test_a():", "+# def test_a():")], "Deleted tests: test_a."),
        ([diff("tests/a.py", "-def test_a():", "+def test_b():", '-  """It should assert."""')], None),
        ([diff("src/a.py", "-assert x", "-def test_connection():")], None),
    ],
)
def test_a_weakened_test_is_named_and_a_new_or_moved_one_is_not(diffs, warning):
    assert sentences(weakened_tests(diffs, set(), IS_TEST)) == ([warning] if warning else [])


@pytest.mark.parametrize(
    ("wanted", "unwanted", "flagged"),
    [
        (["widgets/paging.py: stop a row earlier", "Makefile"], [], False),
        (["`paging.py`", "The Makefile and/or `Makefile`"], ["The page size"], False),
        (["widgets/**"], [], True),
        (["Whatever does the paging"], [], False),
        (
            ["the client and/or server"],
            ["Anything outside widgets/", "The names in widgets/paging.py"],
            False,
        ),
        ([], ["Do not touch widgets/paging.py."], True),
    ],
)
def test_a_stated_scope_counts_as_far_as_it_names_paths(wanted, unwanted, flagged):
    changed = ["widgets/paging.py", "Makefile", "tests/test_paging.py"]
    assert any(out_of_scope(changed, wanted, unwanted, IS_TEST)) is flagged
