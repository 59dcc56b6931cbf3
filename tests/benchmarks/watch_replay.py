"""Replays recorded agent runs through the finish watch, and counts the good runs that it would have ended.

    make replay TRACES=FILE

Each line of the file is one run that solved its task. Its steps are `W` (changed the tree), `R<n>`
(changed nothing; equal numbers are the same command) and `G<n>` (the same, and a test run that passed).
The gate is taken as always green and the agent ignores nudges, which is the worst case for a watch.
"""

import re
import sys
from pathlib import Path

from dispatcher.domain.outcome import FailureMode
from dispatcher.domain.watch import Check, Rules, Step, Watch

ALLOWED_SHARE = 0.01


def ends_at(trace, rules):
    """The iteration at which the watch ends the run, if it does."""
    watch = Watch.start(rules, "base", "base")
    for number, token in enumerate(trace, 1):
        tree = f"tree {number}" if token == "W" else watch.tree
        checks = (Check(tree, tree, passed=True),) if token.startswith("G") else ()
        watch = watch.after(Step(tree, frozenset({token[1:]}), checks))
        if watch.needs_verdict:
            watch = watch.told(green=True)
        watch, move = watch.decide()
        if isinstance(move, FailureMode):
            return number
    return None


def main(path):
    traces = [
        line.upper().split() for line in path.read_text(encoding="utf-8-sig").splitlines() if line.strip()
    ]
    strange = [token for trace in traces for token in trace if not re.fullmatch(r"W|[RG]\d+", token)]
    if strange or not traces:
        sys.exit(
            f"{path} is not a traces file: it has {f'the step {strange[0]!r}' if strange else 'no runs'}"
        )

    rules = Rules()
    early = {r: sum(ends_at(trace, r) is not None for trace in traces) for r in (rules, Rules(patience=0))}
    for tried, count in early.items():
        share = count / len(traces)
        print(f"patience = {tried.patience:<2}  ends {count} of {len(traces)} good runs ({share:.1%})")
    bound = rules.loop_iterations + 2
    spinners = [ends_at(["W", *[action] * 1000], rules) for action in ("R1", "G1")]
    print(f"repeating a read ends at iteration {spinners[0]}, a test run at {spinners[1]} (bound: {bound})")
    if early[rules] > ALLOWED_SHARE * len(traces) or not all(end and end <= bound for end in spinners):
        sys.exit("the watch missed its target")


if __name__ == "__main__":
    if len(sys.argv) != 2 or not Path(sys.argv[1]).is_file():
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
