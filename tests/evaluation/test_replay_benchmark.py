from tests.benchmarks.replay import main
from tests.support.app import commit, needs, repository

TEST = """\
from unittest import TestCase
from calc import two
class Test(TestCase):
    def test_two(self):
        {}
"""


@needs("bwrap")
def test_a_history_is_replayed_and_a_commit_that_is_red_by_itself_is_no_false_refusal(tmp_path, capsys):
    repo = repository(
        tmp_path / "repo", {"calc.py": "two = 2\n", "test_calc.py": TEST.format("assert two == 2")}
    )
    commit(repo, {"README.md": "Sums\n"})
    commit(repo, {"test_calc.py": TEST.format("assert two")})
    commit(repo, {"calc.py": "two = 0\n"})

    main([str(repo), "--gate", "python3 -B -m unittest", "--set", "env.PATH='/usr/bin:/bin'"])

    assert capsys.readouterr().out.splitlines()[-8:] == [
        "commits: 3, of which red when run plainly: 1",
        "false refusals: 0",
        "done: 2, with an outcome for each test: 2",
        "evidence: unproven 2",
        "runs of the gate for an item, with that on its base: 2.0, at most 2",
        "warnings: changed_assertions 1",
        "warned, of those that touch no CI file and remove no test: 1 of 2 (50.0%)",
        "    and of those that also change code or tests: 1 of 1 (100.0%)",
    ]
