"""What `review` costs when every result edits one changelog, as ratios to `list` within one run.

python -m tests.benchmarks.inbox [--results N]...
"""

import argparse
from statistics import median

from tests.benchmarks.overhead import shop_of, timed
from tests.support.app import DISPATCHER, commit
from tests.support.results import CHANGELOG, Work, add_results, changelog, git_processes, with_line

ROUNDS = 5


def measure(count):
    """Half of the results add a line at the top, and conflict. The others each add one elsewhere."""
    with shop_of(50) as app:
        app.project["repo"] = "repo"
        text = changelog(2 * count + 100)
        commit(app.repo, {CHANGELOG: text})
        app.git("remote", "remove", "origin")
        edits = (with_line(text, n % 2 * 2 * n, f"- Change {n}") for n in range(count))
        add_results(app, [Work({CHANGELOG: edit, f"new/{n}.py": "pass\n"}) for n, edit in enumerate(edits)])
        app.cli("review", "1")  # a worker would have fetched the branches, and compiled the modules

        def delete_cache():
            (app.state / "mirrors/quiz.git/inbox-cache").unlink(missing_ok=True)

        def move_base():
            text = (app.repo / CHANGELOG).read_text()
            commit(app.repo, {CHANGELOG: with_line(text, 0, f"- Other change {len(text)}")})

        for name, arguments, prepare in (
            ("first review", ["review"], delete_cache),
            ("second review", ["review"], lambda: None),
            ("review after the base moved", ["review"], move_base),
            ("review ITEM", ["review", "1"], lambda: None),
            ("first review ITEM", ["review", "1"], delete_cache),
        ):
            prepare()
            _, processes = git_processes(app, *arguments)
            rounds = []
            for _ in range(ROUNDS):
                prepare()
                rounds.append([timed(DISPATCHER, *each, cwd=app.root) for each in (arguments, ["list"])])
            ours, listed = map(median, zip(*rounds, strict=True))
            print(
                f"{f'{name}, {count} results':<46}{ours * 1000:8.0f} ms {ours / listed:6.2f}x "
                f"list ({listed * 1000:.0f} ms), {processes} git processes",
                flush=True,
            )


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=int, action="append")
    for count in parser.parse_args(arguments).results or (30, 300):
        measure(count)


if __name__ == "__main__":
    main()
