"""Replays recorded agent runs through the finish watch: which good runs it would end, and what it would save.

    make benchmark OF=watch_replay ARGS="FILE..."

Each line of a file is one run, in one of two formats.

- Steps `W` (changed the tree), `R<n>` (changed nothing; equal numbers are the same command) and `G<n>` (the
  same, and a test run that passed). The run solved its task, and its results are not known.
- `solved` or `unsolved`, and then `action:tree:result:failed` for each step. Equal numbers are the same
  action, tree or output. Tree 0 is the base, and `failed` is 0 or 1.

The gate is taken as always green and the agent ignores every message, which is the worst case for a watch.
"""

import re
import sys
from dataclasses import dataclass, replace
from pathlib import Path

from dispatcher.domain.finish_watch import Check, FinishWatch, Step, WatchRules
from dispatcher.domain.outcome import FailureMode
from engines.contract import ActionResult

MOST_ENDED = 0.01  # of the solved runs
LEAST_SAVED = 0.05  # of the unsolved runs' steps
BASE = "0"


@dataclass(frozen=True)
class Run:
    solved: bool
    steps: list

    @property
    def last_edit(self):
        trees = [BASE, *(step.tree for step in self.steps)]
        return max((n for n in range(1, len(trees)) if trees[n] != trees[n - 1]), default=0)

    def without_results(self):
        steps = [
            replace(step, actions=frozenset((name, None) for name, _ in step.actions)) for step in self.steps
        ]
        return Run(self.solved, steps)


def read_run(line):
    first, *tokens = line.lower().split()
    if first in ("solved", "unsolved"):
        return Run(first == "solved", [step_with_result(token) for token in tokens])
    steps, tree = [], BASE
    for number, token in enumerate([first, *tokens], 1):
        if not re.fullmatch(r"w|[rg]\d+", token):
            raise ValueError(token)
        tree = str(number) if token == "w" else tree
        checks = (Check(tree, passed=True),) if token.startswith("g") else ()
        steps.append(Step(tree, frozenset({(token[1:], None)}), checks))
    return Run(True, steps)


def step_with_result(token):
    if not re.fullmatch(r"(\d+:){3}[01]", token):
        raise ValueError(token)
    action, tree, result, failed = token.split(":")
    return Step(tree, frozenset({(action, ActionResult(result, failed == "1"))}))


def ends_at(run, rules):
    """Return the iteration at which the watch ends the run, or None if it does not."""
    watch = FinishWatch.start(rules, BASE, BASE)
    for number, step in enumerate(run.steps, 1):
        watch = watch.after(step)
        if watch.needs_verdict:
            watch = watch.with_verdict(green=True)
        watch, move = watch.decide()
        if isinstance(move, FailureMode):
            return number
    return None


def report(label, runs, rules):
    """Print the figures, and return whether they meet the targets."""
    solved = [(run, ends_at(run, rules)) for run in runs if run.solved]
    ended = sum(end is not None for _, end in solved)
    early = sum(end is not None and end < run.last_edit for run, end in solved)
    line = f"  {label:<16} ends {ended} of {len(solved)} solved runs, {early} before their last edit"
    is_met = not early and ended <= MOST_ENDED * len(solved)
    if unsolved := [run for run in runs if not run.solved]:
        steps = sum(len(run.steps) for run in unsolved)
        saved = sum(len(run.steps) - (ends_at(run, rules) or len(run.steps)) for run in unsolved)
        line += f"; saves {saved} of the {len(unsolved)} unsolved runs' {steps} steps ({saved / steps:.1%})"
        is_met &= saved >= LEAST_SAVED * steps
    print(line)
    return is_met


def main(paths):
    rules, is_met = WatchRules(), True
    for path in paths:
        try:
            runs = [read_run(line) for line in path.read_text("utf-8-sig").splitlines() if line.strip()]
        except ValueError as error:
            sys.exit(f"{path} is not a file of runs: it has the step {error}")
        if not runs:
            sys.exit(f"{path} has no runs")
        print(path.name)
        is_met &= report("the default", runs, rules)
        report("without results", [run.without_results() for run in runs], rules)
        report("patience = 0", runs, WatchRules(patience=0))

    bound = rules.loop_iterations + 2
    repeaters = ["W" + " R1" * 99, "W" + " G1" * 99, "unsolved 1:1:1:0" + " 2:1:2:1" * 99]
    ends = [ends_at(read_run(line), rules) for line in repeaters]
    print(f"repeating a read, a passing test or a failure ends at iterations {ends} (bound: {bound})")
    if not (is_met and all(end and end <= bound for end in ends)):
        sys.exit("the watch missed its target")


if __name__ == "__main__":
    files = [Path(name) for name in sys.argv[1:]]
    if not files or not all(file.is_file() for file in files):
        sys.exit(__doc__)
    main(files)
