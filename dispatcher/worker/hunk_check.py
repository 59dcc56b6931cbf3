"""Working out a green result's unchecked lines, by running its gate with hunks taken back."""

from dataclasses import dataclass, field, replace

from dispatcher.attempt.executor import Executor
from dispatcher.context import Context
from dispatcher.domain.evidence import Receipt, digest
from dispatcher.domain.hunk_search import Reaction, find_unchecked, reaction_of
from dispatcher.domain.hunks import Hunk
from dispatcher.domain.record import RunRecord
from dispatcher.domain.unchecked import UncheckedLines
from dispatcher.errors import Impossible
from dispatcher.system.disk import remove_tree
from dispatcher.system.process import ShouldStop
from dispatcher.system.state_dir import acquire_cancellable
from dispatcher.verifier.commit_hunks import CommitHunks
from dispatcher.worker.verification import verify_outside_run

MOST_RUNS = 40
MOST_SECONDS = 30 * 60


@dataclass
class Trials:
    """The runs made for one commit so far. A check that was interrupted goes on from them."""

    reactions: dict[frozenset[Hunk], Reaction] = field(default_factory=dict)
    runs: int = 0
    seconds: float = 0


class HunkCheck:
    def __init__(
        self, context: Context, executor: Executor, record: RunRecord, trials: Trials, stop: ShouldStop
    ) -> None:
        assert record.ending and record.ending.commit
        self._context = context
        self._executor = executor
        self._record = record
        self._commit = record.ending.commit
        self._mirror = context.mirror_for(record)
        # Of its logs, checkout and processes. Each check has the same, and so clears up after a killed one.
        self._name = f"hunks-{digest(str(context.state_dir.root))[:8]}"
        self._trials = trials
        self._stop = stop
        self._flaky = context.ledger.flaky_tests.of(record.plan.project)
        self._last_reaction = Reaction.GREEN

    def run(self) -> UncheckedLines:
        """Work the lines out and store them. Raises `Impossible` if the commit itself fails its gate now."""
        state_dir = self._context.state_dir
        with acquire_cancellable(state_dir.lock("hunks", ""), self._stop):
            remove_tree(state_dir.logs(self._name))
            change = CommitHunks(self._mirror, self._record, self._commit, self._stop)
            lines = self._search(change) if change.hunks else UncheckedLines((), 0)
        self._context.ledger.unchecked.store(self._commit, lines)
        return lines

    def _search(self, change: CommitHunks) -> UncheckedLines:
        intact = self._verify_intact()
        trials = self._trials

        def take_back(hunks: frozenset[Hunk]) -> Reaction | None:
            if hunks not in trials.reactions and trials.runs < MOST_RUNS and trials.seconds < MOST_SECONDS:
                tree = change.tree_without(hunks)
                reaction = self._try(tree, intact)
                trials.reactions[hunks] = self._try(tree, intact) if reaction is Reaction.FLAKY else reaction
            return trials.reactions.get(hunks)

        lines = find_unchecked(change.hunks, take_back)
        if self._last_reaction is not Reaction.GREEN:  # an outage would have made every hunk look noticed
            self._verify_intact()
        return lines

    def _try(self, tree: str, intact: Receipt) -> Reaction:
        plan = self._record.plan
        is_base = tree == self._mirror.tree(plan.base)
        commit = plan.base if is_base else self._mirror.checkpoint(tree, plan.base, plan.run_id, "hunks")
        # A hunk that is taken back can leave a loop with no end.
        timeout = min(plan.criterion.timeout_seconds, 60 + 5 * intact.duration_seconds)
        receipt = self._verify(commit, timeout)
        self._trials.runs += 1
        self._trials.seconds += receipt.duration_seconds
        self._last_reaction = reaction_of(receipt, intact.tests, self._flaky)
        return self._last_reaction

    def _verify_intact(self) -> Receipt:
        """Return a passing receipt of the commit itself. It gets a second try, as a test may be flaky."""
        for _ in range(2):
            receipt = self._verify(self._commit, self._record.plan.criterion.timeout_seconds)
            if receipt.passed:
                return receipt
        raise Impossible(
            f"on {self._commit[:10]} itself {receipt.reason}, so a failure without a hunk would show nothing"
        )

    def _verify(self, commit: str, timeout: float) -> Receipt:
        """Run only `setup` and the gates. Pins and the like were for the claim."""
        plan = self._record.plan
        own = plan.criterion
        criterion = replace(own.of_gate(*own.gates), timeout_seconds=timeout)
        candidate = replace(plan.candidate(commit), criterion=criterion)
        return verify_outside_run(self._executor, self._mirror, self._name, candidate, self._stop)


def green_commit(record: RunRecord) -> str | None:
    """Return the commit of work that a run ended on, if the gate passed on it."""
    is_green = record.gates_green_at_exit and not record.plan.is_clarifying
    return record.ending.commit if record.ending and is_green else None
