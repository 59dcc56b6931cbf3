import pytest

from dispatcher.config import Project
from dispatcher.domain.patterns import matcher
from dispatcher.verifier.diff_warnings import out_of_scope

IS_TEST = matcher(Project().tests, "tests")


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
