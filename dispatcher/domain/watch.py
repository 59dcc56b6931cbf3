"""The finish watch: tells an agent that is working from one that sits on finished work.

It is a reducer. After each iteration the worker does:

    watch = watch.after(step)
    if watch.needs_verdict:
        watch = watch.told(green=...)
    watch, move = watch.decide()

"Green and unchanged for a while" would be simpler, and wrong: most gates are green before any work
starts, and agents read for long stretches. So only repetition, a pass that the agent has seen for
itself, or a very long quiet counts as idle.
"""

from dataclasses import dataclass, replace
from enum import Enum, auto

from dispatcher.domain.outcome import FailureMode


@dataclass(frozen=True)
class Rules:
    spin_iterations: int = 3
    max_nudges: int = 2
    patience: int = 30
    max_research_iterations: int = 100

    @property
    def loop_iterations(self) -> int:
        return self.spin_iterations * (self.max_nudges + 1)


@dataclass(frozen=True)
class Check:
    """One `run_checks`. The two trees differ when the gate itself rewrote something."""

    before: str
    after: str
    passed: bool


@dataclass(frozen=True)
class Step:
    """One iteration: the tree that it left, and what it did."""

    tree: str
    actions: frozenset[str] = frozenset()
    checks: tuple[Check, ...] = ()
    ended_turn: bool = False


class Prompt(Enum):
    """A message that the engine is due."""

    NUDGE = auto()  # green and changed: claim it, or say what remains
    REMINDER = auto()  # it stopped on a red or untouched tree
    RESEARCH_WARNING = auto()


Move = Prompt | FailureMode | None


@dataclass(frozen=True)
class Lull:
    """Everything counted since the last progress, which starts a new lull."""

    iterations: int = 0
    actions: frozenset[str] = frozenset()
    idle: int = 0
    repeats_in_a_row: int = 0
    nudges: int = 0


@dataclass(frozen=True)
class Watch:
    rules: Rules
    base: str
    tree: str
    seen: frozenset[str]
    lull: Lull = Lull()
    ended_turn: bool = False
    progressed: bool = False
    green: frozenset[str] = frozenset()  # trees that the verifier passed
    red: frozenset[str] = frozenset()  # and refused
    seen_passing: frozenset[str] = frozenset()  # trees on which the engine saw `run_checks` pass
    nudged_about: frozenset[str] = frozenset()
    stop_nudges: int = 0  # nudges for ending a turn, which progress does not give back
    reminded: bool = False
    warned: bool = False

    @classmethod
    def start(cls, rules: Rules, base: str, tree: str) -> "Watch":
        """`tree` differs from `base` when the run takes over earlier work."""
        return cls(rules, base, tree, seen=frozenset({base, tree}))

    def after(self, step: Step) -> "Watch":
        seen, progress = set(self.seen), False
        for check in step.checks:
            progress |= check.before not in seen
            seen |= {check.before, check.after}
        progress |= step.tree not in seen
        return replace(
            self,
            tree=step.tree,
            seen=frozenset(seen | {step.tree}),
            lull=Lull() if progress else self._lull_after(step),
            ended_turn=step.ended_turn,
            progressed=self.progressed or progress,
            seen_passing=self.seen_passing | {check.after for check in step.checks if check.passed},
        )

    def _lull_after(self, step: Step) -> Lull:
        lull = self.lull
        repeated = step.actions <= lull.actions
        knows_it_passes = step.tree in self.seen_passing and step.tree not in self.nudged_about
        out_of_patience = lull.iterations + 1 > self.rules.patience
        return replace(
            lull,
            iterations=lull.iterations + 1,
            actions=lull.actions | step.actions,
            idle=lull.idle + (repeated or knows_it_passes or out_of_patience),
            repeats_in_a_row=lull.repeats_in_a_row + 1 if repeated and step.tree not in self.green else 0,
        )

    @property
    def needs_verdict(self) -> bool:
        """The verifier is asked once for each tree, and never about the base."""
        return self._stalled and self.tree not in self.green | self.red | {self.base}

    def told(self, *, green: bool) -> "Watch":
        """Take in the verifier's word on the present tree."""
        return replace(self, green=self.green | {self.tree}) if green else self.refused(self.tree)

    def refused(self, tree: str) -> "Watch":
        """A flaky gate can refuse a claim on a tree that it has passed. The later word stands."""
        return replace(self, red=self.red | {tree}, green=self.green - {tree})

    def decide(self) -> tuple["Watch", Move]:
        if self.tree in self.green:
            return self._nudge() if self._stalled else (self, None)
        if self.ended_turn:
            if self.reminded:
                return self, FailureMode.STOPPED_WITHOUT_FINISH
            return replace(self, reminded=True), Prompt.REMINDER
        if self.lull.repeats_in_a_row >= self.rules.loop_iterations:
            return self, FailureMode.LOOP
        if not self.progressed:
            if self.lull.iterations >= self.rules.max_research_iterations:
                return self, FailureMode.LOOP
            if not self.warned and self.lull.iterations >= self.rules.max_research_iterations // 2:
                return replace(self, warned=True), Prompt.RESEARCH_WARNING
        return self, None

    @property
    def _stalled(self) -> bool:
        return self.ended_turn or self.lull.idle >= self.rules.spin_iterations

    def _nudge(self) -> tuple["Watch", Move]:
        if self.lull.nudges + self.stop_nudges >= self.rules.max_nudges:
            return self, FailureMode.FINISH_DISCIPLINE
        nudged = replace(
            self,
            lull=replace(self.lull, idle=0, nudges=self.lull.nudges + (not self.ended_turn)),
            stop_nudges=self.stop_nudges + self.ended_turn,
            nudged_about=self.nudged_about | {self.tree},
        )
        return nudged, Prompt.NUDGE
